//! Who makes a call, and where on this machine.

use std::path::{Path, PathBuf};

use countersign_core::call::Origin;
use countersign_core::files::path_text;

use crate::{cloud, disk, project};

#[derive(Clone)]
pub struct Asker {
    pub agent: &'static str,
    pub session: Option<String>,
    pub directory: PathBuf,
    /// The project's top folder, for one that is not a git repository.
    pub workspace: Option<PathBuf>,
}

impl Asker {
    /// Without the session, which only a sandbox can vouch for.
    pub fn origin(&self) -> Origin {
        let real = |path: &Path| disk::physical(&std::path::absolute(path).unwrap_or_else(|_| path.to_owned()));
        let directory = real(&self.directory);
        Origin {
            project: project::find(&directory, self.workspace.as_deref().map(real).as_deref()),
            directory: path_text(&directory),
            user_home: dirs::home_dir().map(|home| path_text(&real(&home))),
            task: cloud::task_url(),
            ..Origin::of(self.agent)
        }
    }
}

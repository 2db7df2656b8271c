//! A server that is handed to a gate, by an editor's session or on the command line, and that no file declares.

use std::path::PathBuf;

use countersign_core::arguments::Arguments;
use countersign_core::id::Digest;
use countersign_core::secrets::masked;
use countersign_core::server::ServerEntry;
use serde::{Deserialize, Serialize};
use url::Url;

use super::{Declared, Launch, Source, place};

/// It holds no secret, so that a running gate can announce it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Given {
    pub name: String,
    source: Source,
    place: Place,
    destination: Digest,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Place {
    Command(String),
    Url(String),
}

impl Given {
    pub fn new(name: &str, source: Source, launch: &Launch, project_root: &str) -> Self {
        let place = match launch {
            Launch::Program { program, .. } => Place::Command(place::of_program(program, project_root)),
            Launch::Url { url, .. } => Place::Url(match Url::parse(url) {
                Ok(url) => place::of_url(&url),
                Err(_) => masked(url).unwrap_or_else(|| url.clone()),
            }),
        };
        Self { name: name.into(), source, place, destination: launch.destination() }
    }

    /// Copying a repository's command to the command line does not make it the person's own.
    pub(super) fn repeats(&self, declared: &Declared, project_root: &str) -> bool {
        let mut launches = [None, Some(project_root)].into_iter().flat_map(|root| declared.launch(root));
        declared.server.name == self.name && launches.any(|launch| launch.destination() == self.destination)
    }

    pub(super) fn declared(&self) -> Declared {
        let entry = Arguments::parse(&countersign_core::to_json(&self.place)).unwrap_or_default();
        let server = ServerEntry { name: self.name.clone(), entry };
        Declared { server, source: self.source, file: PathBuf::new(), agent: None }
    }
}

//! What the person has asked of each conversation, kept here for its requests to carry.
//!
//! Only a call that waits for the person reads these files. They hold masked text, and losing one loses only a name.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use countersign_core::call::{Origin, ProjectId, Session};
use countersign_core::context::{self, Named, Prompted};
use countersign_core::id::Digest;
use countersign_core::message::Event;
use countersign_core::time::Timestamp;
use countersign_home::files::{self, FileContext, Lock};
use countersign_home::now;
use serde::{Deserialize, Serialize};

use crate::rulebook::Rulebook;
use crate::{Refusal, Sandbox, journal};

const FOLDER: &str = "conversations";
const LOCK: &str = "conversations.lock";
/// As long as what is allowed for a session lasts.
const LIFE: Duration = Duration::from_secs(7 * 24 * 3600);
/// A conversation that has had no prompt for this long gives up its name.
const AT_WORK: Duration = Duration::from_secs(24 * 3600);
/// An agent runs its hooks for one prompt together, or one straight after another.
const AT_ONCE: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
struct Known {
    project: ProjectId,
    named: Option<Named>,
    prompt: Option<String>,
    at: Timestamp,
    /// The hooks that have reported the last prompt.
    heard_by: Vec<String>,
}

fn read(path: &Path) -> Option<Known> {
    files::read_versioned(path).ok().flatten()
}

/// With no wait for the disk, since the person's prompt may be waiting for this.
fn write(path: &Path, known: &Known) -> Result<(), Refusal> {
    let staged = path.with_extension("new");
    let written = files::private().create(true).truncate(true).open(&staged);
    let written = written.and_then(|mut file| file.write_all(&files::versioned(known)));
    Ok(written.and_then(|()| fs::rename(&staged, path)).doing("write", path)?)
}

impl Sandbox {
    /// Until a copy of the rules says otherwise. The link sends nothing before it has one.
    pub fn keeps_prompts(&self) -> bool {
        !Rulebook::of(self).ok().flatten().is_some_and(|rulebook| rulebook.header().hides_prompts)
    }

    fn prompt_file(&self, agent: &str, session: &Session) -> PathBuf {
        self.path(FOLDER).join(Digest::of_json(&(agent, session)).to_string())
    }

    /// Puts its conversation's name and last prompt in `origin`, or takes them out if prompts are switched off.
    pub fn add_context(&self, origin: &mut Origin) {
        if !self.keeps_prompts() {
            return origin.context.forget_prompts();
        }
        if let Some(known) = origin.session.as_ref().and_then(|session| read(&self.prompt_file(&origin.agent, session)))
        {
            (origin.context.conversation, origin.context.prompt) = (known.named.map(|named| named.name), known.prompt);
        }
    }

    /// Keeps a prompt, and tells the approver of it once, however many hooks report it. `heard_by` names this one.
    pub fn note_prompt(&self, mut origin: Origin, text: &str, heard_by: &str) -> Result<(), Refusal> {
        let Some(session) = &origin.session else { return Ok(()) };
        let (path, is_kept) = (self.prompt_file(&origin.agent, session), self.keeps_prompts());
        let prompt = is_kept.then(|| context::kept(text));
        files::create_folder(&self.path(FOLDER))?;
        let one_at_a_time = files::lock(&self.path(LOCK), Lock::Exclusive)?;
        let named = match read(&path) {
            Some(mut known)
                if known.prompt == prompt
                    && now().since(known.at) < AT_ONCE
                    && known.heard_by.iter().all(|hook| hook != heard_by) =>
            {
                known.heard_by.push(heard_by.to_owned());
                return write(&path, &known);
            }
            known => known.and_then(|known| known.named).filter(|_| is_kept),
        };
        let project = origin.project.id.clone();
        let named = named.or_else(|| context::name_among(prompt.as_deref()?, &self.names_in(&project)));
        origin.context.conversation = named.as_ref().map(|named| named.name.clone());
        origin.context.prompt.clone_from(&prompt);
        write(&path, &Known { project, named, prompt, at: now(), heard_by: vec![heard_by.to_owned()] })?;
        journal::append(self, &Event::Prompted(Box::new(Prompted { at: now(), origin })))?;
        drop(one_at_a_time);
        self.wake_link();
        Ok(())
    }

    fn names_in(&self, project: &ProjectId) -> Vec<Named> {
        let recent = files::listing(&self.path(FOLDER)).into_iter().filter(|path| files::age(path) < Some(AT_WORK));
        let known = recent.filter_map(|path| read(&path)).filter(|known| known.project == *project);
        known.filter_map(|known| known.named).collect()
    }

    pub(crate) fn forget_prompts_of(&self, agent: &str, session: &Session) {
        let _ = files::remove(&self.prompt_file(agent, session));
    }
}

/// Removes what is old, and every prompt once they are switched off.
pub fn sweep(sandbox: &Sandbox) {
    let is_kept = sandbox.keeps_prompts();
    for path in files::listing(&sandbox.path(FOLDER)) {
        if files::age(&path) > Some(LIFE) || (!is_kept && read(&path).is_some_and(|known| known.prompt.is_some())) {
            let _ = fs::remove_file(path);
        }
    }
}

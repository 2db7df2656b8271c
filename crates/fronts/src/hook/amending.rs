//! Passes the person's edit and note on to the agent, in whichever way it takes them.

use std::path::{Path, PathBuf};
use std::time::Duration;

use countersign_agents::dialects::SeenCall;
use countersign_agents::dialects::amends::{Amended, Amends, Told};
use countersign_agents::dialects::checks::LiftedBy;
use countersign_agents::install;
use countersign_core::amendment::Takes;
use countersign_core::call::Action;
use countersign_core::id::Digest;
use countersign_gate::{Approval, ApprovedCall, Asked, Refusal};
use countersign_home::{Home, files};

use super::hold::Hold;

const NOTES: &str = "notes";
/// A note that no call has collected by then is for one that never ran.
const NOTE_LIFE: Duration = Duration::from_secs(2 * 3600);

impl Hold<'_> {
    /// It may read the agent's settings, so it is only for a call that the person answers.
    fn amends(&self, seen: &SeenCall) -> Amends {
        let amends = (self.agent.amends)(self.payload);
        let is_unheard = match amends.note {
            Told::After(event) => install::lacks_hook_for(self.agent, event, &seen.asker.directory),
            Told::Never | Told::WithTheYes => false,
        };
        // Both come with a yes, and an edit that the model is not told of would mislead it.
        if is_unheard || seen.checks.lifted_by == LiftedBy::Nobody { Amends::NOTHING } else { amends }
    }

    /// Lets the person answer with whatever the agent would heed.
    pub fn offering(&self, asked: Asked, seen: &SeenCall) -> Asked {
        let Asked::Pending(pending) = asked else { return asked };
        let Amends { edit, note } = self.amends(seen);
        let edit = edit && seen.call.editable_command().is_some();
        Asked::Pending(pending.taking(Takes { edit, note: note != Told::Never }))
    }

    /// With what the reply must carry, if it is more than a yes.
    pub fn spend(&self, approval: Approval, seen: &SeenCall) -> Result<(ApprovedCall, Option<Amended>), Refusal> {
        let is_edited = approval.is_edited();
        let approved =
            if is_edited && self.amends(seen).edit { approval.spend_amended()? } else { approval.spend()? };
        let input = is_edited.then(|| approved.arguments().clone());
        let note = approved.for_the_model().and_then(|note| match self.amends(seen).note {
            Told::Never => None,
            Told::WithTheYes => Some(note.to_owned()),
            Told::After(_) => {
                let action = if is_edited { &approved.request().call.action } else { &seen.call.action };
                leave_note(&note_file(self.sandbox.home(), seen, action), note);
                None
            }
        });
        let amended = (input.is_some() || note.is_some()).then_some(Amended { input, note });
        Ok((approved, amended))
    }
}

fn note_file(home: &Home, seen: &SeenCall, action: &Action) -> PathBuf {
    let call = (seen.asker.agent, &seen.asker.session, action);
    home.path().join(NOTES).join(Digest::of_json(&call).to_string())
}

fn leave_note(file: &Path, note: &str) {
    let folder = file.parent().unwrap_or(file);
    for old in files::listing(folder).iter().filter(|old| files::age(old) > Some(NOTE_LIFE)) {
        let _ = files::remove(old);
    }
    if let Err(error) = files::create_folder(folder).and_then(|()| files::replace(file, note.as_bytes())) {
        tracing::warn!("the model will not get the person's note: {error}");
    }
}

/// What the model is still to be told of a call that has run. Of several hooks, one gets it.
pub fn take_note(home: &Home, seen: &SeenCall) -> Option<String> {
    let file = note_file(home, seen, &seen.call.action);
    let (note, age) = (std::fs::read_to_string(&file).ok()?, files::age(&file));
    std::fs::remove_file(&file).ok()?;
    (age < Some(NOTE_LIFE)).then_some(note)
}

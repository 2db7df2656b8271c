//! Noticing that the home has been put back from an older copy, or deleted, or that a stop was made without the approver.

use std::time::Duration;

use countersign_core::alert::{Alert, AlertKind};
use countersign_core::change::Change;
use countersign_core::policy::Route;
use countersign_home::{RuleCopy, files};
use countersign_inbox::Event;

use crate::Error;
use crate::admin::{FROM_A_COMMAND, admin_request};
use crate::state::State;
use crate::store::Store;

/// How long the approver's own relay is given to say what it knows, which is more than a copy of the rules can.
const OWN_RELAY_FIRST: Duration = Duration::from_secs(10);

impl State {
    /// What is written to a database that has been deleted or replaced is lost at the next start.
    pub fn check_home(&self) -> Result<(), Error> {
        let path = Store::path(&self.home);
        match files::optional(files::identity(&path)) {
            Ok(found) if found != Some(self.store_identity) => Err(Error::HomeGone(path)),
            _ => Ok(()),
        }
    }

    /// Signs the stops that `countersign stop` has left in the home, so that they reach every device and sandbox.
    pub async fn sign_stops(&mut self) -> Result<(), Error> {
        let stops = self.home.unsigned_stops();
        if stops.is_empty() {
            return Ok(());
        }
        let policy = self.policy();
        let new = stops.iter().filter(|stop| !policy.stops.contains_key(stop) && !policy.lifted_stops.contains(stop));
        let changes = Vec::from_iter(new.map(|stop| Change::Stop(*stop)));
        if !changes.is_empty() {
            self.stop(changes, FROM_A_COMMAND).await?;
        }
        stops.into_iter().try_for_each(|stop| self.home.forget_signed_stop(stop))?;
        // The copy of the rules is marked as stopped for as long as such a file is there.
        if self.policy().stops.is_empty() {
            self.local_header = None;
            self.publish();
        }
        Ok(())
    }

    pub async fn catch_up_with_local_copy(&mut self) -> Result<(), Error> {
        let has_heard = self.links.get(&self.own_route()).is_some_and(|link| link.is_caught_up);
        if !self.is_local_copy_ahead || !(has_heard || self.now().uptime > OWN_RELAY_FIRST) {
            return Ok(());
        }
        let Some(copy) = RuleCopy::new(&self.home, &self.local).read()? else { return Ok(()) };
        self.run(Event::RulesFromSandbox(self.local.invite, copy)).await
    }

    /// The relay has rules that this device lacks. Another device will send those; with none, this one has lost them.
    ///
    /// An entry that the relay's rules lack makes every sandbox doubt them, and send its copy to be caught up with.
    pub async fn note_outdated(&mut self, route: &Route) -> Result<(), Error> {
        let has_no_other_source =
            self.links.get(route).is_some_and(|link| link.is_caught_up) && self.inbox.peers().is_empty();
        if has_no_other_source && !std::mem::replace(&mut self.has_asked_sandboxes, true) {
            tracing::warn!(?route, "the relay has later rules than this device");
            self.run(Event::NewVersion).await?;
        }
        Ok(())
    }

    /// Returns the event that puts it in history.
    pub fn tell_of_recovery(&mut self, words: String) -> Result<Event, Error> {
        tracing::warn!("this home was put back from an older copy, and has caught up");

        self.alerts.raise(Alert::new(AlertKind::PutBack, "", &words));
        Ok(Event::Record(admin_request(words, "Countersign")?))
    }
}

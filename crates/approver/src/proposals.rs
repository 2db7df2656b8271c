//! “Always allow” from a phone waits here for the person's yes, as a change to Countersign.

use std::sync::Arc;

use countersign_core::change::Change;
use countersign_core::message::{Outcome, Request};
use countersign_core::phone::Adopted;
use countersign_core::rule_file;
use countersign_inbox::{Event, check_count};

use crate::Error;
use crate::admin::admin_request;
use crate::state::State;

/// The rest follow as these are answered, so that there is room for other changes.
const MOST_ON_SHOW: usize = 5;

impl State {
    /// They are in the log, so they outlast a restart, and an answer on one computer ends them on the others.
    pub async fn show_proposals(&mut self) -> Result<(), Error> {
        let open = Vec::from_iter(self.policy().open_proposals(self.now().time).cloned());
        let is_open = |id: &_| open.iter().any(|adopted| adopted.id == *id);
        for (_, request) in Vec::from_iter(self.phones.proposals.extract_if(|id, _| !is_open(id))) {
            self.run(Event::Withdraw(request)).await?;
        }
        for adopted in open {
            if self.phones.proposals.len() < MOST_ON_SHOW && !self.phones.proposals.contains_key(&adopted.id) {
                self.show_proposal(adopted).await?;
            }
        }
        Ok(())
    }

    async fn show_proposal(&mut self, adopted: Adopted) -> Result<(), Error> {
        let phone = format!("the phone “{}”", self.policy().device_name(adopted.phone).map_or("", String::as_str));
        let rules = Vec::from_iter(adopted.proposed.iter().map(ToString::to_string));
        let written = rule_file::export(&adopted.proposed);
        let change = format!(
            "Keep what you chose to always allow on {phone}: {}\nSo far it holds only for that conversation.\n{}",
            rules.join("; "),
            written.split_once('\n').map_or("", |(_, rules)| rules)
        );
        let request = Request { expires: adopted.until, ..Request::clone(&*admin_request(change, &phone)?) };
        let (id, (raising, answer)) = (request.id, self.raising(Arc::new(request)));
        self.run(raising).await?;
        self.phones.proposals.insert(adopted.id, id);
        let this = self.this.clone();
        tokio::spawn(async move {
            if let Ok(outcome @ (Outcome::Allowed(_) | Outcome::Denied(_))) = answer.await
                && let Some(state) = this.upgrade()
            {
                let mut state = state.lock().await;
                let closed = state.close_proposal(adopted, matches!(outcome, Outcome::Allowed(_))).await;
                state.note(closed);
            }
        });
        Ok(())
    }

    async fn close_proposal(&mut self, adopted: Adopted, is_kept: bool) -> Result<(), Error> {
        let mut rules = if is_kept { adopted.proposed } else { Vec::new() };
        rules.retain(|new| !self.policy().rules().any(|known| known.is_same_as(new)));
        check_count(self.policy().rules.len() + rules.len(), !rules.is_empty())?;
        let added = rules.into_iter().map(|rule| Change::AddRule(Box::new(rule)));
        self.change(added.chain([Change::CloseProposal(adopted.id)]).collect()).await
    }
}

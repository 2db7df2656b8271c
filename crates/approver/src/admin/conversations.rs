//! Commands about one conversation. Pausing and stopping ask nobody, and resuming does.

use countersign_core::call::SessionKey;
use countersign_core::change::Change;
use countersign_core::to_json;
use countersign_inbox::conversations::Hold;

use super::AdminCommand;
use crate::Error;
use crate::control::Done;

impl AdminCommand<'_> {
    pub(super) async fn list_conversations(&self) -> Result<Done, Error> {
        Ok(Done { output: to_json(&self.approver.conversations().await), ..Done::default() })
    }

    pub(super) async fn show_conversation(&self, id: &str) -> Result<Done, Error> {
        let conversation = self.approver.conversation(id).await?;
        Ok(Done { output: to_json(&self.approver.reader().await?.story(&conversation).await?), ..Done::default() })
    }

    /// Its key, the words that name it, and what holds it now.
    async fn find_conversation(&self, id: &str) -> Result<(SessionKey, String, Option<Hold>), Error> {
        let key = self.approver.conversation(id).await?.key;
        let view = self.approver.conversations().await.into_iter().find(|view| view.key == key);
        Ok(view.map_or((key, id.to_owned(), None), |view| (key, view.line(), view.hold)))
    }

    pub(super) async fn hold_conversation(&mut self, id: &str, hold: Hold) -> Result<Done, Error> {
        let (key, name, held) = self.find_conversation(id).await?;
        let rule = self.approver.state.lock().await.inbox.holding(key, hold, &mut rand::rng());
        let rule = rule.ok_or_else(|| Error::Failed("that conversation has just been forgotten".into()))?;
        // A new rule even if there is one already, so that a resume which is under way does not lift it.
        let done = self.apply(vec![Change::AddRule(Box::new(rule))]).await?;
        let what = match held.map_or(hold, |held| held.max(hold)) {
            Hold::Paused => "Paused, so its calls wait",
            Hold::Stopped => "Stopped, so its calls are refused",
        };
        let reach = if done.remarks.is_empty() { "" } else { " A sandbox elsewhere may not have heard yet." };
        Ok(Done { output: format!("{what}: {name}.{reach}"), ..done })
    }

    pub(super) async fn resume_conversation(&mut self, id: &str) -> Result<Done, Error> {
        let (key, name, _) = self.find_conversation(id).await?;
        let holds = Vec::from_iter(self.approver.state.lock().await.inbox.holds_on(key).map(|rule| rule.id));
        if holds.is_empty() {
            return Ok(Done { output: "It is neither paused nor stopped.".into(), ..Done::default() });
        }
        self.confirm(format!("Resume a conversation: let its calls run again.\n{name}")).await?;
        let done = self.apply(holds.into_iter().map(Change::RevokeRule).collect()).await?;
        if self.approver.state.lock().await.inbox.holds_on(key).next().is_some() {
            return Err(Error::Failed(
                "it was paused or stopped again meanwhile, and stays so; resume once more".into(),
            ));
        }
        Ok(Done { output: format!("Resumed: {name}."), ..done })
    }
}

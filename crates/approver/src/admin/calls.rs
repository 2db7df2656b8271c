//! Commands about calls: stopping all of them, resuming, and allowing a missed one.

use countersign_core::change::Change;
use countersign_core::id::CallId;

use super::AdminCommand;
use crate::control::Done;
use crate::history::local_time;
use crate::{Error, switches};

impl AdminCommand<'_> {
    pub(super) async fn stop(&mut self) -> Result<Done, Error> {
        {
            let mut state = self.approver.state.lock().await;
            let before = state.policy().stops.len();
            state.sign_stops().await?;
            if state.policy().stops.len() == before {
                state.stop(vec![Change::Stop(switches::new_stop())], self.source.name()).await?;
            }
        }
        let remarks = self.wait_for_relays(None, false).await;
        let output = match remarks.is_empty() {
            true => "Stopped. Every call is refused until you run `countersign resume`.",
            false => "Stopped on this computer. Sandboxes elsewhere may not have heard yet.",
        };
        Ok(Done { output: output.into(), remarks })
    }

    pub(super) async fn resume(&mut self) -> Result<Done, Error> {
        let stops = {
            let mut state = self.approver.state.lock().await;
            state.sign_stops().await?;
            state.policy().stops.clone()
        };
        let Some(since) = stops.values().min() else {
            return Ok(Done { output: "Nothing is stopped.".into(), ..Done::default() });
        };
        self.confirm(format!(
            "Resume: let calls run again.\nEverything has been stopped since {}.",
            local_time(*since)
        ))
        .await?;
        let done = self.apply(vec![Change::Resume(stops.into_keys().collect())]).await?;
        if self.approver.state.lock().await.policy().stopped_since().is_some() {
            return Err(Error::Failed("everything was stopped again meanwhile, and stays so; resume once more".into()));
        }
        Ok(Done { output: "Resumed.".into(), ..done })
    }

    pub(super) async fn allow_on_retry(&mut self, id: CallId) -> Result<Done, Error> {
        let missed = self.approver.state.lock().await.one_missed(id).await?.waiting;
        let summary = missed.request.call.action.summary();
        self.confirm(format!("Allow once, on retry: {summary}\n{}\n\n{}", missed.asker_line(), missed.as_text()))
            .await?;
        self.approver.allow_on_retry(id).await?;
        Ok(Done { output: format!("Allowed once, for the agent's next try: {summary}"), ..Done::default() })
    }
}

//! Setting the commands that run before and after each approval.

use super::{AdminCommand, checked_name};
use crate::Error;
use crate::control::Done;
use crate::notify::Notifier;

impl AdminCommand<'_> {
    pub(super) async fn set_notifier(&mut self, notifier: Notifier) -> Result<Done, Error> {
        let notifier = Notifier { name: checked_name(&notifier.name)?, ..notifier };
        self.approver.state.lock().await.notifiers.check(&notifier)?;
        let Notifier { name, when, .. } = &notifier;
        let output = format!("“{name}” now runs {when}.");
        self.confirm(format!(
            "Run a command on this computer {when}, as “{name}”. It can read every request, with its arguments.\n{}",
            notifier.line()
        ))
        .await?;
        let state = &mut *self.approver.state.lock().await;
        state.notifiers.set(&state.keys, notifier)?;
        Ok(Done { output, ..Done::default() })
    }

    pub(super) async fn remove_notifier(&mut self, name: &str) -> Result<Done, Error> {
        let state = &mut *self.approver.state.lock().await;
        state.notifiers.remove(&state.keys, name)?;
        Ok(Done { output: format!("“{name}” no longer runs."), ..Done::default() })
    }

    pub(super) async fn list_notifiers(&mut self) -> Result<Done, Error> {
        let notifiers = &self.approver.state.lock().await.notifiers;
        Ok(Done {
            output: countersign_core::to_json(&notifiers.list()),
            remarks: Vec::from_iter(notifiers.fault.clone()),
        })
    }
}

//! The two switches: “Stop everything”, which every device and gate obeys, and this device's “Do not disturb”.

use std::path::PathBuf;

use countersign_core::change::Change;
use countersign_core::id::Nonce;
use countersign_home::{Home, files};
use serde::{Deserialize, Serialize};

use crate::{Approver, Error};

#[derive(Serialize, Deserialize)]
struct Quiet {
    do_not_disturb: bool,
}

fn quiet_file(home: &Home) -> PathBuf {
    home.approver_folder().join("quiet.json")
}

/// If the file cannot be read, requests are shown.
pub fn do_not_disturb(home: &Home) -> bool {
    matches!(files::read_versioned(&quiet_file(home)), Ok(Some(Quiet { do_not_disturb: true })))
}

/// A new stop even if there is one already, so that a resume which is under way does not lift it.
pub fn stop() -> Change {
    Change::Stop(Nonce::random(&mut rand::rng()))
}

impl Approver {
    /// Every gate refuses every call, and those that wait, until [`Command::Resume`](crate::control::Command::Resume).
    pub async fn stop(&self) -> Result<(), Error> {
        self.change(vec![stop()]).await
    }

    /// It lasts across restarts. The screen is to leave requests in the inbox while the snapshot has it on.
    pub async fn set_do_not_disturb(&self, on: bool) -> Result<(), Error> {
        let mut state = self.state.lock().await;
        files::replace(&quiet_file(&self.home), &files::versioned(&Quiet { do_not_disturb: on }))?;
        state.do_not_disturb = on;
        state.show();
        Ok(())
    }
}

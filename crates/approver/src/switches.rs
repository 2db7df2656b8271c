//! The two switches: “Stop everything”, which every device and gate obeys, and this device's “Do not disturb”.

use std::path::PathBuf;

use countersign_core::change::Change;
use countersign_core::id::Nonce;
use countersign_home::{Home, files};
use countersign_inbox::Event;
use serde::{Deserialize, Serialize};

use crate::admin::admin_request;
use crate::state::State;
use crate::{Approver, Error};

const FROM_THE_APP: &str = "the app";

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
pub fn new_stop() -> Nonce {
    Nonce::random(&mut rand::rng())
}

impl State {
    /// History comes second, so that the stop waits for nothing.
    pub async fn stop(&mut self, stops: Vec<Change>, from: &str) -> Result<(), Error> {
        self.change(stops).await?;
        let recorded = self.run(Event::Record(admin_request("Stop everything".into(), from)?)).await;
        self.note(recorded);
        Ok(())
    }
}

impl Approver {
    /// Every gate refuses every call, and those that wait, until [`Command::Resume`](crate::control::Command::Resume).
    pub async fn stop(&self) -> Result<(), Error> {
        let (stop, mut state) = (new_stop(), self.state.lock().await);
        let stored = state.stop(vec![Change::Stop(stop)], FROM_THE_APP).await;
        if stored.is_err() {
            // That fits on a full disk, and is signed once there is room.
            self.home.stop_here(stop)?;
        }
        stored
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

//! Pairing a phone.

use countersign_approver::control::Command;
use countersign_approver::phone_app::qr_code;
use serde::Serialize;
use ts_rs::TS;

use crate::{Backend, Fault};

/// What is in place of the two things that a phone needs.
#[derive(Serialize, TS)]
pub struct PhoneNeeds {
    has_relay: bool,
    app: Option<String>,
}

#[derive(Serialize, TS)]
pub struct PhoneCode {
    link: String,
    modules: Vec<Vec<bool>>,
}

impl Backend {
    pub(crate) async fn phone_needs(&self) -> Result<PhoneNeeds, Fault> {
        let (has_relay, app) = self.approver.way_for_a_phone().await;
        Ok(PhoneNeeds { has_relay, app })
    }

    pub(crate) async fn phone_code(&self, app: String) -> Result<PhoneCode, Fault> {
        let link = self.carry_out(Command::MakePhoneCode { app: Some(app) }).await?.output;
        Ok(PhoneCode { modules: qr_code(&link)?, link })
    }

    pub(crate) async fn connect_tunnel(&self, address: String, port: u16) -> Result<(), Fault> {
        self.carry_out(Command::Tunnel { address, port }).await.map(drop)
    }
}

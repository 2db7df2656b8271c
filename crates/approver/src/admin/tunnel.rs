//! Letting sandboxes reach the approver's own relay through a tunnel.

use countersign_core::change::Change;
use countersign_core::policy::Setting;
use countersign_wire::address;
use countersign_wire::client::Trouble;
use countersign_wire::protocol::RelayRefusal;

use super::AdminCommand;
use crate::Error;
use crate::control::Done;
use crate::tunnel::Tunnel;

impl AdminCommand<'_> {
    pub(super) async fn tunnel(&mut self, address: &str, port: u16) -> Result<Done, Error> {
        let address = address::normalize(address).map_err(|error| Error::BadInput(error.to_string()))?;
        self.confirm(format!(
            "Open the app's own relay on port {port} of this computer, for a tunnel from {address}, and name that \
             address in new invites. It serves only your devices and those who hold your invites."
        ))
        .await?;
        let (listening, caller) = {
            let state = self.approver.state.lock().await;
            (state.open_port(port).await?, state.local_caller(address.clone()))
        };
        caller.probe().await.map_err(|trouble| match trouble {
            Trouble::Refused(RelayRefusal::UnknownInvite) => Error::Failed(format!(
                "{address} leads to another relay; point the tunnel at http://127.0.0.1:{port}, or leave out --tunnel"
            )),
            other => Error::Failed(format!("{other}. The tunnel must lead to http://127.0.0.1:{port}")),
        })?;
        let output = format!("Connected. New invites use the app's own relay, through {address}.");
        self.approver.state.lock().await.keep_tunnel(Tunnel { address, port, is_current: true }, listening)?;
        Ok(Done { output, ..self.apply(vec![Change::Set(Setting::Relay(None))]).await? })
    }

    pub(super) async fn leave_tunnel(&self) -> Result<(), Error> {
        let mut state = self.approver.state.lock().await;
        state.tunnel.clone().map_or(Ok(()), |tunnel| state.keep_tunnel(Tunnel { is_current: false, ..tunnel }, None))
    }
}

//! Admitting, naming and revoking devices, and backing one up.

use std::time::Duration;

use countersign_core::change::Change;
use countersign_core::device::Admission;
use countersign_core::id::{KeyId, SealKey};
use countersign_core::message::Outcome;
use countersign_core::policy::{Device, Invite};
use countersign_core::version::Version;
use countersign_home::now;
use countersign_inbox::{Event, Sender};

use super::{AdminCommand, FROM_A_COMMAND, admin_request, checked_name};
use crate::Error;
use crate::control::Done;
use crate::enrol::Backup;
use crate::history::Filter;
use crate::history::handing_on::hand_on;
use crate::state::State;

pub(super) const CODE_LIFE: Duration = Duration::from_secs(15 * 60);
const BACKED_UP_HISTORY: u32 = 50_000;

impl AdminCommand<'_> {
    /// The code alone admits nobody: the device that uses it must be confirmed here.
    pub(super) async fn make_code(&mut self) -> Result<Done, Error> {
        let (invite, token) = self.draft_invite("A joining device".into()).await;
        let mut done = self
            .issue_invite(Invite { expires: Some(now() + CODE_LIFE), is_for_joining: true, ..invite }, token)
            .await?;
        done.remarks.push(
            "Within 15 minutes, run `countersign devices join CODE` on the new device, then confirm it here.".into(),
        );
        Ok(done)
    }

    async fn device_name(&self, id: KeyId) -> Result<String, Error> {
        let state = self.approver.state.lock().await;
        let name = state.policy().device_name(id).filter(|_| !state.policy().version.revoked_devices.contains(&id));
        name.cloned()
            .ok_or_else(|| Error::Failed("there is no such device; `countersign devices list` shows them".into()))
    }

    pub(super) async fn rename_device(&mut self, id: KeyId, name: &str) -> Result<Done, Error> {
        let (name, old) = (checked_name(name)?, self.device_name(id).await?);
        self.confirm(format!("Rename the device “{old}” to “{name}”.")).await?;
        self.apply(vec![Change::RenameDevice { device: id, name }]).await
    }

    pub(super) async fn revoke_device(&mut self, id: KeyId) -> Result<Done, Error> {
        if self.approver.state.lock().await.keys.id() == id {
            return Err(Error::Failed("a device cannot revoke itself; do that from another one".into()));
        }
        let name = self.device_name(id).await?;
        self.confirm(format!(
            "Revoke the device “{name}” ({}). It can then answer and read nothing new.",
            id.fingerprint()
        ))
        .await?;
        let kept = self.approver.state.lock().await.inbox.logs().version().length(id);
        Ok(Done {
            output: format!("Revoked the device “{name}”."),
            ..self.apply(vec![Change::RevokeDevice { device: id, kept }]).await?
        })
    }

    /// The output is the sealed backup, in hex.
    pub(super) async fn back_up(&mut self, to: SealKey) -> Result<Done, Error> {
        self.confirm(
            "Make a backup. Whoever has the file and its passphrase can take this device's place, and answer as you."
                .into(),
        )
        .await?;
        let state = self.approver.state.lock().await;
        let (store, all) = (&state.store, Filter::default());
        let history =
            store.history(&all, store.before_latest(&all, BACKED_UP_HISTORY).await?, BACKED_UP_HISTORY).await?;
        let backup = Backup {
            seed: state.seed.to_hex().to_string(),
            person: state.local.person,
            logs: state.inbox.logs().whole(),
            relay_secrets: state.relay_secrets.clone(),
            history: history.into_iter().map(|(_, kept)| kept).collect(),
            received: store.received().await?,
        };
        let sealed = to.seal(countersign_core::to_json(&backup).as_bytes(), &mut rand::rng())?;
        Ok(Done { output: hex::encode(sealed), ..Done::default() })
    }
}

impl State {
    /// The event that raises the request for a device that has come with a code. Whatever the answer, the code is then used up.
    pub fn consider_joiner(&mut self, joiner: Sender, name: &str) -> Option<Event> {
        let is_open = |invite: &Invite| {
            invite.is_for_joining && invite.phone_app.is_none() && self.policy().is_live(invite, now())
        };
        if !self.policy().invites.get(&joiner.invite).is_some_and(is_open) || !self.codes_in_use.insert(joiner.invite) {
            return None;
        }
        let name = checked_name(name).unwrap_or_else(|_| "Unnamed".into());
        let change = format!(
            "Add the device “{name}”.\nIt will see your requests, rules and history, and answer as you.\n\
             Allow it only if it shows the key {}.",
            joiner.sandbox.id.fingerprint()
        );
        let (raising, answer) = self.raising(admin_request(change, FROM_A_COMMAND).ok()?);
        let this = self.this.clone();
        tokio::spawn(async move {
            let is_allowed = matches!(answer.await, Ok(Outcome::Allowed(_)));
            let Some(state) = this.upgrade() else { return };
            let (keys, mut locked) = (joiner.sandbox, state.lock().await);
            let admitted = locked.finish_joining(joiner, is_allowed.then_some(name)).await;
            locked.note(admitted);
            drop(locked);
            drop(state);
            if let Err(error) = hand_on(&this, keys).await
                && let Some(state) = this.upgrade()
            {
                state.lock().await.fault = Some(error.to_string());
            }
        });
        Some(raising)
    }

    async fn finish_joining(&mut self, joiner: Sender, allowed_as: Option<String>) -> Result<(), Error> {
        let mut changes = vec![Change::RevokeInvite(joiner.invite)];
        let Some(name) = allowed_as else { return self.change(changes).await };
        let (keys, joined_through) = (joiner.sandbox, self.public_address(&joiner.route));
        changes.push(Change::PutDevice(Device {
            keys,
            name,
            admission: Some(Admission::new(&self.keys, keys.id)),
            joined_through,
        }));
        self.change(changes).await?;
        self.carry_out(self.inbox.offer_logs(keys, &Version::default(), 0)).await.map(drop)
    }
}

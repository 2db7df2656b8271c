//! Reading rules and history. It needs no key, and works whether or not the approver is running.

use countersign_core::id::{InviteId, KeyId};
use countersign_core::policy::Policy;
use countersign_core::token::Token;
use countersign_home::Home;
use countersign_inbox::policy_for;
use countersign_relay::database::Database;

use super::{MIGRATIONS, Store};
use crate::Error;

pub struct Reader {
    pub(super) store: Store,
    pub(super) home: Home,
    pub(super) person: KeyId,
    /// As it was when the reader was opened. History is read afresh for each question.
    pub policy: Policy,
    pub device: KeyId,
    /// The invite of this home's own gates.
    pub local_invite: InviteId,
}

impl Reader {
    pub async fn open(home: &Home) -> Result<Self, Error> {
        let path = Store::path(home);
        let no_approver = || {
            Error::Failed(format!(
                "no approver has been set up for {}, and only an approver holds rules and history; start `{}`, or run \
                 this on the machine where you answer requests, or name its home with --home",
                home.path().display(),
                home.command("countersign-desktop")
            ))
        };
        if !path.exists() && home.owner()?.is_none() {
            return Err(no_approver());
        }
        let store = Store(Database::open_to_read(&path, &MIGRATIONS).await?);
        let device = store.device().await?.ok_or_else(no_approver)?;
        let local = Token::decode(&device.local_token).map_err(|error| store.0.damaged(error))?;
        Ok(Self {
            policy: policy_for(local.person, Some(local.invite), &store.logs().await?),
            device: device.id,
            local_invite: local.invite,
            home: home.clone(),
            person: local.person,
            store,
        })
    }
}

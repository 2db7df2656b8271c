//! Making, changing and revoking invites.

use std::time::Duration;

use countersign_core::change::Change;
use countersign_core::id::InviteId;
use countersign_core::policy::{Invite, Route, Unattended};
use countersign_core::time::in_words;
use countersign_core::token::Token;
use countersign_home::now;
use countersign_wire::address;

use super::{AdminCommand, checked_name};
use crate::Error;
use crate::control::Done;
use crate::enrol::new_invite;

fn unattended_words(unattended: Option<Unattended>) -> &'static str {
    match unattended {
        None => "A call that no rule covers asks you.",
        Some(Unattended::Refuse) => "It is unattended: a call that no rule covers is refused at once.",
        Some(Unattended::Allow) => "It is unattended: a call that no rule covers RUNS WITHOUT ASKING, and is recorded.",
    }
}

impl AdminCommand<'_> {
    pub(super) async fn invite(
        &mut self,
        name: &str,
        lasts: Option<Duration>,
        unattended: Option<Unattended>,
    ) -> Result<Done, Error> {
        let (invite, token) = self.draft_invite(checked_name(name)?).await;
        let life = lasts.map_or("until it is revoked".into(), |lasts| format!("for {}", in_words(lasts)));
        self.confirm(format!(
            "Make an invite named “{}”, valid {life}, on the relay {}.\n\
             Whoever holds its token can send you requests, read your rules, and run what they allow.\n{}",
            invite.name,
            token.relay,
            unattended_words(unattended)
        ))
        .await?;
        self.issue_invite(Invite { expires: lasts.map(|lasts| now() + lasts), unattended, ..invite }, token).await
    }

    pub(super) async fn draft_invite(&self, name: String) -> (Invite, Token) {
        let state = self.approver.state.lock().await;
        let (invite, token) = new_invite(state.local.person, name, state.current_route());
        let relay = state.public_address(&invite.route).unwrap_or_default();
        (invite, Token { relay, ..token })
    }

    pub(super) async fn issue_invite(&mut self, invite: Invite, token: Token) -> Result<Done, Error> {
        let is_only_here = matches!(invite.route, Route::Device(_)) && address::is_loopback(&token.relay);
        let mut done = self.apply(vec![Change::PutInvite(invite)]).await?;
        let rules_floor = self.approver.state.lock().await.policy().version.total();
        done.output = Token { rules_floor, ..token }.encode().to_string();
        if is_only_here {
            done.remarks.push("This works only on this machine. For another, run `countersign connect` first.".into());
        }
        Ok(done)
    }

    async fn sandbox_invite(&self, id: InviteId) -> Result<Invite, Error> {
        let state = self.approver.state.lock().await;
        let invite =
            state.policy().invites.get(&id).filter(|invite| state.policy().is_live(invite, state.now().earliest()));
        match invite {
            Some(_) if state.is_local(id) => {
                Err(Error::Failed("that is this computer's own invite, which cannot be changed".into()))
            }
            Some(invite) => Ok(invite.clone()),
            None => Err(Error::Failed(format!("there is no live invite {id}; `countersign invites list` shows them"))),
        }
    }

    pub(super) async fn revoke_invite(&mut self, id: InviteId) -> Result<Done, Error> {
        let name = self.sandbox_invite(id).await?.name;
        let done = self.apply(vec![Change::RevokeInvite(id)]).await?;
        let output = match done.remarks.is_empty() {
            true => format!("Revoked the invite “{name}”."),
            false => format!("Revoked the invite “{name}” on this computer. Its sandboxes may not have heard yet."),
        };
        Ok(Done { output, ..done })
    }

    /// The name is what tells the person who asks, so an agent may not choose it unseen.
    pub(super) async fn rename_invite(&mut self, id: InviteId, name: &str) -> Result<Done, Error> {
        let name = checked_name(name)?;
        self.confirm(format!("Rename the invite “{}” to “{name}”.", self.sandbox_invite(id).await?.name)).await?;
        self.apply(vec![Change::RenameInvite { invite: id, name }]).await
    }

    pub(super) async fn mark_invite(&mut self, id: InviteId, unattended: Option<Unattended>) -> Result<Done, Error> {
        let name = self.sandbox_invite(id).await?.name;
        self.confirm(format!("Change the invite “{name}”. {}", unattended_words(unattended))).await?;
        self.apply(vec![Change::SetUnattended { invite: id, unattended }]).await
    }
}

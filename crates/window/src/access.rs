//! What is trusted and what is connected: servers, invites and devices.

use std::time::Duration;

use countersign_agents::hosts::Host;
use countersign_agents::servers::{self, Declared};
use countersign_approver::Snapshot;
use countersign_approver::control::Command;
use countersign_approver::history::{Filter, Item};
use countersign_core::policy::{Invite, Policy, Route, Unattended};
use countersign_core::rule::{Effect, Rule, Subject};
use countersign_core::text::{one_line, visible};
use countersign_home::now;
use serde::{Deserialize, Serialize};
use ts_rs::TS;

use crate::fault::parsed;
use crate::program::{shown, user_folder};
use crate::{Backend, Fault, off_thread};

/// How far back an invite's last call is looked for.
const RECENT_CALLS: u32 = 500;

#[derive(Serialize, TS)]
pub struct Access {
    servers: Vec<ServerRow>,
    invites: Vec<InviteRow>,
    devices: Vec<DeviceRow>,
    /// Without one, only this computer can be reached.
    has_relay: bool,
}

/// A repository's server that the person has decided on.
#[derive(Serialize, TS)]
struct ServerRow {
    rule: String,
    name: String,
    project: String,
    is_approved: bool,
    entry: Option<String>,
}

/// A server in an agent's own settings.
#[derive(Serialize, TS)]
pub struct OwnServer {
    name: String,
    agent: &'static str,
    file: String,
}

#[derive(Serialize, TS)]
struct InviteRow {
    id: String,
    name: String,
    /// The invite of a device's own gates, which cannot be changed.
    is_own: bool,
    relay: Option<String>,
    expires: Option<i64>,
    last_call: Option<i64>,
    active_sandboxes: usize,
    waiting: usize,
    #[ts(type = "\"allow\" | \"refuse\" | null")]
    unattended: Option<Unattended>,
}

#[derive(Serialize, TS)]
struct DeviceRow {
    id: String,
    name: String,
    fingerprint: String,
    is_this: bool,
    is_phone: bool,
    last_heard: Option<i64>,
}

#[derive(Deserialize, TS)]
pub struct NewInvite {
    name: String,
    /// As `invite --for` takes it; empty for the token alone.
    host: String,
    /// 0 for until it is revoked.
    lasts_seconds: u64,
}

fn server_row(rule: &Rule) -> Option<ServerRow> {
    let Subject::Server { name, .. } = &rule.subject else { return None };
    (!rule.scope.has_expired(now()) && !rule.trial && matches!(rule.effect, Effect::Allow | Effect::Deny)).then(|| {
        ServerRow {
            rule: rule.id.to_string(),
            name: one_line(name, 60),
            project: rule.scope.project.as_ref().map_or("every project".into(), |project| one_line(&project.0, 80)),
            is_approved: rule.effect == Effect::Allow,
            entry: rule.shown.as_ref().map(|shown| one_line(shown.as_str(), 200)),
        }
    })
}

fn live_invites(policy: &Policy) -> impl Iterator<Item = &Invite> {
    policy.invites.values().filter(|invite| !invite.is_for_joining && policy.is_live(invite, now()))
}

impl Backend {
    pub(crate) async fn access(&self) -> Result<Access, Fault> {
        let (reader, heard) = (self.reader().await?, self.approver.heard().await);
        let Snapshot { waiting, relay, .. } = self.approver.snapshots().borrow().clone();
        let tunnel = relay.as_ref().filter(|_| reader.policy.settings.relay.is_none());
        let (policy, mut invites) = (&reader.policy, Vec::new());
        let recent = reader.page(&Filter::default(), None, RECENT_CALLS).await?.items;
        let last_call = |id| {
            recent.iter().find_map(|item| match item {
                Item::Call(entry) if entry.invite.as_ref()?.id == id => Some(entry.record.at.0),
                _ => None,
            })
        };
        for invite in live_invites(policy) {
            invites.push(InviteRow {
                id: invite.id.to_string(),
                name: invite.name.clone(),
                is_own: invite.id == reader.local_invite,
                relay: if let Route::Url(url) = &invite.route { Some(url) } else { tunnel }.map(|url| visible(url)),
                expires: invite.expires.map(|expires| expires.0),
                last_call: last_call(invite.id).max(heard.get(&invite.keys.id).map(|at| at.0)),
                active_sandboxes: self.approver.active_sandboxes(invite.id).await,
                waiting: waiting.iter().filter(|waiting| waiting.invite() == Some(invite.id)).count(),
                unattended: invite.unattended,
            });
        }
        invites.sort_by_key(|invite| (!invite.is_own, invite.name.clone()));
        let computers = policy.live_devices().map(|device| (device.keys.id, &device.name, false));
        let phones = policy.live_phones().map(|phone| (phone.keys.id, &phone.name, true));
        let devices = computers.chain(phones).map(|(id, name, is_phone)| DeviceRow {
            id: id.to_string(),
            name: visible(name),
            fingerprint: id.fingerprint(),
            is_this: id == reader.device,
            is_phone,
            last_heard: heard.get(&id).map(|at| at.0),
        });
        Ok(Access {
            servers: policy.rules().filter_map(server_row).collect(),
            invites,
            devices: devices.collect(),
            has_relay: relay.is_some(),
        })
    }

    pub(crate) async fn own_servers(&self) -> Result<Vec<OwnServer>, Fault> {
        let folder = user_folder()?;
        let own = |Declared { server, source, file, agent }| {
            let (name, agent) = (one_line(&server.name, 60), agent?.name);
            (!source.needs_approval()).then(|| OwnServer { name, agent, file: shown(&file) })
        };
        off_thread(move || servers::assemble(&folder, None, &[]).servers.into_iter().filter_map(own).collect()).await
    }

    /// Returns its set-up. A token is a credential, so the dialog says what it grants and asks first.
    pub(crate) async fn make_invite(
        &self,
        NewInvite { name, host, lasts_seconds }: NewInvite,
    ) -> Result<String, Fault> {
        let set_up = match Host::named(&host) {
            Some(host) => Some(host.set_up(None, &[]).map_err(Fault::failed)?),
            None if host.is_empty() => None,
            None => return Err(Fault::bad_input(format!("there is no kind of sandbox “{host}”"))),
        };
        let lasts = (lasts_seconds > 0).then(|| Duration::from_secs(lasts_seconds));
        let token = self.approver.carry_out_if_allowed(Command::Invite { name, lasts, unattended: None }).await?.output;
        let Some(set_up) = set_up else { return Ok(token) };
        Ok(set_up.steps(&token).map_err(Fault::failed)?.0)
    }

    pub(crate) async fn revoke_invite(&self, id: String) -> Result<(), Fault> {
        self.carry_out(Command::RevokeInvite(parsed(&id)?)).await.map(drop)
    }

    /// Has an unattended invite ask again.
    pub(crate) async fn attend_invite(&self, id: String) -> Result<(), Fault> {
        self.carry_out(Command::MarkInvite(parsed(&id)?, None)).await.map(drop)
    }

    pub(crate) async fn device_code(&self) -> Result<String, Fault> {
        Ok(format!("countersign devices join {}", self.carry_out(Command::MakeCode).await?.output))
    }

    pub(crate) async fn revoke_device(&self, id: String) -> Result<(), Fault> {
        self.carry_out(Command::RevokeDevice(parsed(&id)?)).await.map(drop)
    }
}

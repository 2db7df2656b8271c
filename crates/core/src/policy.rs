//! What the logs add up to: a person's rules, invites, devices and settings.
//!
//! The fold depends only on which entries are held, not on the order in which they arrived, and revocation wins.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::change::{Change, Unread};
use crate::content::OnSecret;
use crate::device::Admission;
use crate::id::{Digest, InviteId, KeyId, Nonce, RuleId};
use crate::keys::PublicKeys;
use crate::log::{Logged, Logs, mark_of};
use crate::phone::{Adopted, Phone};
use crate::preflight::Preflight;
use crate::rule::{PathPattern, Rule};
use crate::time::Timestamp;
use crate::turn::Replies;
use crate::verdict::Terms;
use crate::version::Version;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Invite {
    pub id: InviteId,
    pub name: String,
    pub keys: PublicKeys,
    pub route: Route,
    pub expires: Option<Timestamp>,
    pub unattended: Option<Unattended>,
    /// It is a one-time code for a new device. It gets no rules, and cannot ask about calls.
    pub is_for_joining: bool,
    /// The code is for a phone, whose app is served from this address. It admits no computer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub phone_app: Option<String>,
}

/// The relay on which an invite's sandboxes are met.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Route {
    /// The relay inside this device.
    Device(KeyId),
    Url(String),
}

/// What happens to a call that no rule covers, where the person has said that nobody is watching.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unattended {
    Refuse,
    Allow,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Device {
    pub keys: PublicKeys,
    pub name: String,
    /// `None` for the first device, whose key is the person's identity.
    pub admission: Option<Admission>,
    /// Where it meets the other devices while no relay is set.
    pub joined_through: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Setting {
    Relay(Option<String>),
    Defaults(bool),
    OfflineSeconds(u64),
    RuleSetSeconds(u64),
    HistorySeconds(Option<u64>),
    OnSecret(OnSecret),
    Prompts(bool),
    WaitingPerInvite(u64),
    WaitingInAll(u64),
    DailyMib(u64),
    Replies(Replies),
    Preflight {
        server: String,
        preflight: Option<Preflight>,
    },
    /// Lets the Responses caller that holds a key answer for itself. This has the key's digest, or `None` to end that.
    Caller {
        name: String,
        key: Option<Digest>,
    },
    /// Lets an agent decide the routine, or ends that.
    AgentDecides {
        agent: String,
        on: bool,
    },
}

impl std::fmt::Display for Setting {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let time = |seconds: &u64| crate::time::in_words(std::time::Duration::from_secs(*seconds));
        match self {
            Setting::Relay(url) => write!(f, "new invites use {}", url.as_deref().unwrap_or("the app's own relay")),
            Setting::Defaults(true) => f.write_str("harmless calls run without asking"),
            Setting::Defaults(false) => f.write_str("harmless calls ask like any other"),
            Setting::OfflineSeconds(seconds) => {
                write!(f, "a sandbox honours an allow for {} after its last contact", time(seconds))
            }
            Setting::RuleSetSeconds(seconds) => write!(f, "a signed rule set lasts {}", time(seconds)),
            Setting::HistorySeconds(None) => f.write_str("history is kept for good"),
            Setting::HistorySeconds(Some(seconds)) => {
                write!(f, "history is kept for {}, and older entries are deleted", time(seconds))
            }
            Setting::WaitingPerInvite(count) => write!(f, "{count} requests from one invite may wait at once"),
            Setting::WaitingInAll(count) => write!(f, "{count} requests in all may wait at once"),
            Setting::DailyMib(size) => write!(f, "one invite may send {size} MiB of requests and history a day"),
            Setting::Replies(replies) => replies.fmt(f),
            Setting::OnSecret(OnSecret::Ask) => f.write_str("a tool call that holds a secret asks"),
            Setting::OnSecret(OnSecret::Refuse) => f.write_str("a tool call that holds a secret is refused"),
            Setting::OnSecret(OnSecret::Off) => f.write_str("a tool call that holds a secret is judged like any other"),
            Setting::Prompts(true) => f.write_str("your prompts name conversations, and are shown with their requests"),
            Setting::Prompts(false) => f.write_str("your prompts are neither sent nor kept"),
            Setting::Preflight { server, preflight: Some(preflight) } => {
                write!(f, "for the server “{server}”, {preflight}")
            }
            Setting::Preflight { server, preflight: None } => write!(f, "the server “{server}” has no preflight"),
            Setting::Caller { name, key: Some(_) } => {
                write!(
                    f,
                    "the Responses caller “{name}” answers for itself, so a tool call that no rule covers runs on its word, without asking you"
                )
            }
            Setting::Caller { name, key: None } => write!(f, "the calls of the Responses caller “{name}” ask you"),
            Setting::AgentDecides { agent, on: true } => write!(
                f,
                "the agent “{agent}” decides the routine while its own checks are on, and you are asked what it would ask"
            ),
            Setting::AgentDecides { agent, on: false } => {
                write!(f, "a call of the agent “{agent}” that no rule covers asks you")
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// The relay for new invites; `None` for the approver's own.
    pub relay: Option<String>,
    /// Whether the shipped defaults for harmless calls apply.
    pub defaults: bool,
    /// How long a remote gate honours `allow` after its last contact.
    pub offline_seconds: u64,
    /// How long a signed rule set lasts.
    pub rule_set_seconds: u64,
    /// How long history is kept; `None` for good.
    pub history_seconds: Option<u64>,
    pub on_secret: OnSecret,
    /// Whether gates keep and send the person's prompts.
    pub prompts: bool,
    pub waiting_per_invite: u64,
    pub waiting_in_all: u64,
    /// What one invite may add to a device's disk in a day.
    pub daily_mib: u64,
    pub replies: Replies,
    /// By server.
    pub preflights: BTreeMap<String, Preflight>,
    /// The Responses callers that answer for themselves, each with the digest of its key.
    pub callers: BTreeMap<String, Digest>,
    /// The agents that decide the routine.
    pub deciding_agents: BTreeSet<String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            relay: None,
            defaults: true,
            offline_seconds: 15 * 60,
            rule_set_seconds: 7 * 24 * 3600,
            history_seconds: None,
            on_secret: OnSecret::Ask,
            prompts: true,
            waiting_per_invite: 2_000,
            waiting_in_all: 10_000,
            daily_mib: 1_024,
            replies: Replies::Off,
            preflights: BTreeMap::new(),
            callers: BTreeMap::new(),
            deciding_agents: BTreeSet::new(),
        }
    }
}

impl Settings {
    fn set(&mut self, setting: Setting) {
        match setting {
            Setting::Relay(url) => self.relay = url,
            Setting::Defaults(on) => self.defaults = on,
            Setting::OfflineSeconds(seconds) => self.offline_seconds = seconds,
            Setting::RuleSetSeconds(seconds) => self.rule_set_seconds = seconds,
            Setting::HistorySeconds(seconds) => self.history_seconds = seconds,
            Setting::OnSecret(what) => self.on_secret = what,
            Setting::Prompts(on) => self.prompts = on,
            Setting::WaitingPerInvite(count) => self.waiting_per_invite = count,
            Setting::WaitingInAll(count) => self.waiting_in_all = count,
            Setting::DailyMib(size) => self.daily_mib = size,
            Setting::Replies(replies) => self.replies = replies,
            Setting::Preflight { server, preflight: Some(preflight) } => {
                drop(self.preflights.insert(server, preflight))
            }
            Setting::Preflight { server, preflight: None } => drop(self.preflights.remove(&server)),
            Setting::Caller { name, key: Some(key) } => drop(self.callers.insert(name, key)),
            Setting::Caller { name, key: None } => drop(self.callers.remove(&name)),
            Setting::AgentDecides { agent, on: true } => drop(self.deciding_agents.insert(agent)),
            Setting::AgentDecides { agent, on: false } => drop(self.deciding_agents.remove(&agent)),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Policy {
    pub version: Version,
    /// The rules in force, oldest first, each with when it was made.
    pub rules: Vec<(Rule, Timestamp)>,
    /// Every invite ever made, revoked ones too: history names them.
    pub invites: BTreeMap<InviteId, Invite>,
    /// Each with when that was.
    pub revoked_invites: BTreeMap<InviteId, Timestamp>,
    /// Every device ever admitted; `version` lists the revoked ones.
    pub devices: BTreeMap<KeyId, Device>,
    /// The same for phones, which are never among `devices`.
    pub phones: BTreeMap<KeyId, Phone>,
    /// What was remembered on a phone.
    pub adopted: BTreeMap<RuleId, Adopted>,
    pub closed_proposals: BTreeSet<RuleId>,
    pub settings: Settings,
    /// The stops that nobody has lifted, each with when it was made.
    pub stops: BTreeMap<Nonce, Timestamp>,
    /// The changes that this version cannot read, each with the device that made it.
    pub unread: Vec<(KeyId, Unread)>,
    /// How much of each revoked device's log counts.
    pub kept: BTreeMap<KeyId, u64>,
    pub revoked_rules: BTreeSet<RuleId>,
    pub lifted_stops: BTreeSet<Nonce>,
    /// Lifted or not, each with when it was made.
    pub stops_ever: BTreeMap<Nonce, Timestamp>,
    /// The versions of each invite's rule set that these rules may take the place of, whatever their own version.
    pub caught_up: BTreeMap<InviteId, Vec<Version>>,
}

impl Policy {
    pub fn fold(person: KeyId, logs: &Logs) -> Self {
        let kept = revocations(person, logs);
        let mut changes = Vec::new();
        for device in members(person, logs, &kept) {
            changes.extend(counted(logs, device, &kept).map(|(index, at, change)| (at, device, index, change)));
        }
        changes.sort_by_key(|(at, device, index, _)| (*at, *device, *index));

        let mut version = Version { revoked_devices: kept.keys().copied().collect(), ..logs.version() };
        version.trails.retain(|device, _| !kept.contains_key(device));
        let (mut policy, mut pins) = (Policy { version, kept: kept.clone(), ..Policy::default() }, BTreeMap::new());
        for (at, writer, _, change) in changes {
            match change {
                Change::Pin(pin) => drop(pins.entry(pin.rule).or_insert(&pin.definition)),
                _ => policy.apply(writer, at, change),
            }
        }
        let of_revoked_phones = policy.adopted.values().filter(|adopted| kept.contains_key(&adopted.phone));
        policy.revoked_rules.extend(of_revoked_phones.flat_map(|adopted| &adopted.rules));
        // A rule that was recovered from a sandbox may come again with the entry that made it.
        let (revoked, mut seen) = (&policy.revoked_rules, BTreeSet::new());
        policy.rules.retain(|(rule, _)| !revoked.contains(&rule.id) && seen.insert(rule.id));
        policy.unread.retain(|(_, unread)| unread.rule.is_none_or(|rule| !revoked.contains(&rule)));
        for (rule, _) in &mut policy.rules {
            if let Some(definition) = pins.get(&rule.id) {
                rule.pin(definition);
            }
        }
        policy
    }

    fn apply(&mut self, writer: KeyId, at: Timestamp, change: &Change) {
        match change {
            Change::AddRule(rule) => self.rules.push((Rule::clone(rule), at)),
            Change::RevokeRule(id) => drop(self.revoked_rules.insert(*id)),
            Change::PutInvite(invite) => drop(self.invites.insert(invite.id, invite.clone())),
            Change::RenameInvite { invite, name } => {
                self.invites.entry(*invite).and_modify(|invite| invite.name = name.clone());
            }
            Change::SetUnattended { invite, unattended } => {
                self.invites.entry(*invite).and_modify(|invite| invite.unattended = *unattended);
            }
            Change::RevokeInvite(id) => drop(self.revoked_invites.insert(*id, at)),
            Change::PutDevice(device) => drop(self.devices.insert(device.keys.id, device.clone())),
            Change::RenameDevice { device, name } => {
                self.devices.entry(*device).and_modify(|device| device.name = name.clone());
                self.phones.entry(*device).and_modify(|phone| phone.name = name.clone());
            }
            Change::PutPhone(phone) => drop(self.phones.insert(phone.keys.id, phone.clone())),
            Change::Adopt(adopted) => drop(self.adopted.insert(adopted.id, Adopted::clone(adopted))),
            Change::CloseProposal(id) => drop(self.closed_proposals.insert(*id)),
            Change::RevokeDevice { .. } | Change::Pin(_) => {}
            Change::Unread(unread) => self.unread.push((writer, unread.clone())),
            Change::Set(setting) => self.settings.set(setting.clone()),
            Change::Stop(stop) => {
                self.stops_ever.insert(*stop, at);
                if !self.lifted_stops.contains(stop) {
                    self.stops.insert(*stop, at);
                }
            }
            Change::Resume(lifted) => {
                self.stops.retain(|stop, _| !lifted.contains(stop));
                self.lifted_stops.extend(lifted);
            }
            Change::CaughtUp { invite, version } => self.caught_up.entry(*invite).or_default().push(version.clone()),
        }
    }

    /// Takes in one more entry without folding all the others again, and returns the rules that it ends.
    ///
    /// That works for what comes often or must be quick: a few rules, or a stop. For anything else it returns `None`,
    /// and changes nothing. `logs` are those that have been folded so far.
    pub fn extend(&mut self, logs: &Logs, writer: KeyId, logged: &Logged) -> Option<Vec<Rule>> {
        const MOST_CHANGES: usize = 32;
        let (entry, _) = logged;
        let is_simple = |change: &Change| match change {
            Change::AddRule(new) => !self.revoked_rules.contains(&new.id) && self.rules().all(|old| old.id != new.id),
            Change::RevokeRule(_) => self.unread.is_empty(),
            Change::Stop(_) | Change::Resume(_) => true,
            _ => false,
        };
        let is_last = logs.latest() < Some(entry.at) && !entry.is_summary();
        let counts = self.live_devices().any(|device| device.keys.id == writer);
        if !is_last || !counts || entry.changes.len() > MOST_CHANGES || !entry.changes.iter().all(is_simple) {
            return None;
        }
        for change in &entry.changes {
            self.apply(writer, entry.at, change);
        }
        self.version.advance(writer, mark_of(logged));
        let revokes = |id: RuleId| entry.changes.iter().any(|one| matches!(one, Change::RevokeRule(its) if *its == id));
        Some(self.rules.extract_if(.., |(rule, _)| revokes(rule.id)).map(|(rule, _)| rule).collect())
    }

    /// Whether a change that cannot be read may have revoked or forbidden something.
    pub fn is_incomplete(&self) -> bool {
        self.unread.iter().any(|(_, unread)| unread.may_forbid)
    }

    pub fn terms<'a>(&'a self, invite: Option<InviteId>, bound_folders: &'a [PathPattern]) -> Terms<'a> {
        Terms {
            is_stopped: !self.stops.is_empty(),
            defaults: self.settings.defaults,
            unattended: invite.and_then(|invite| self.invites.get(&invite)?.unattended),
            on_secret: self.settings.on_secret,
            callers: &self.settings.callers,
            deciding_agents: &self.settings.deciding_agents,
            bound_folders,
            is_stale: false,
            is_incomplete: self.is_incomplete(),
        }
    }

    pub fn rules(&self) -> impl Iterator<Item = &Rule> {
        self.rules.iter().map(|(rule, _)| rule)
    }

    /// `None` unless everything is stopped.
    pub fn stopped_since(&self) -> Option<Timestamp> {
        self.stops.values().min().copied()
    }

    pub fn is_live(&self, invite: &Invite, now: Timestamp) -> bool {
        let has_lost_its_relay =
            matches!(&invite.route, Route::Device(device) if self.version.revoked_devices.contains(device));
        !has_lost_its_relay
            && !self.revoked_invites.contains_key(&invite.id)
            && invite.expires.is_none_or(|expires| now < expires)
    }

    /// With the ids that it had before, if it is still in force.
    pub fn ids_of(&self, rule: RuleId) -> Vec<RuleId> {
        self.rules().find(|found| found.id == rule).map_or(vec![rule], |rule| rule.ids().collect())
    }

    pub fn live_devices(&self) -> impl Iterator<Item = &Device> {
        self.devices.values().filter(|device| !self.version.revoked_devices.contains(&device.keys.id))
    }

    pub fn live_phones(&self) -> impl Iterator<Item = &Phone> {
        self.phones.values().filter(|phone| !self.version.revoked_devices.contains(&phone.keys.id))
    }

    /// Of a computer or a phone, revoked or not.
    pub fn device_name(&self, id: KeyId) -> Option<&String> {
        self.devices.get(&id).map(|device| &device.name).or_else(|| self.phones.get(&id).map(|phone| &phone.name))
    }

    /// What the person said “Always allow” to on a phone, and has yet to confirm.
    pub fn open_proposals(&self, now: Timestamp) -> impl Iterator<Item = &Adopted> {
        self.adopted.values().filter(move |adopted| {
            now < adopted.until
                && adopted.proposed.iter().any(|rule| !rule.scope.has_expired(now))
                && !self.closed_proposals.contains(&adopted.id)
                && !self.version.revoked_devices.contains(&adopted.phone)
        })
    }

    /// The admissions that lead from `device` back to the identity key.
    pub fn chain(&self, device: KeyId) -> Vec<Admission> {
        let admission = |device: KeyId| self.devices.get(&device)?.admission.clone();
        std::iter::successors(admission(device), |link| admission(link.by)).take(self.devices.len()).collect()
    }
}

/// The changes of a device's log that count, each with its entry's index and time.
fn counted<'a>(
    logs: &'a Logs,
    device: KeyId,
    kept: &BTreeMap<KeyId, u64>,
) -> impl Iterator<Item = (u64, Timestamp, &'a Change)> + use<'a> {
    let kept = kept.get(&device).copied().unwrap_or(u64::MAX);
    logs.of(device).iter().flat_map(|(entry, _)| entry.dated()).filter(move |(index, ..)| *index < kept)
}

/// The identity key, every device that the entries of a member admit, and every one restored from a member's backup.
fn members(person: KeyId, logs: &Logs, kept: &BTreeMap<KeyId, u64>) -> BTreeSet<KeyId> {
    let restored_by = |device: KeyId| match logs.of(device).first()?.0.dated().next()?.2 {
        Change::PutDevice(Device { admission: Some(admission), .. })
            if admission.device == device && admission.is_genuine() =>
        {
            Some(admission.by)
        }
        _ => None,
    };
    let restored: Vec<_> =
        logs.lengths().into_keys().filter_map(|device| Some((restored_by(device)?, device))).collect();
    let (mut members, mut unread) = (BTreeSet::from([person]), vec![person]);
    while let Some(member) = unread.pop() {
        let admitted = counted(logs, member, kept).filter_map(|(.., change)| match change {
            Change::PutDevice(device) => Some(device.keys.id),
            _ => None,
        });
        let heirs = restored.iter().filter(|(by, _)| *by == member).map(|(_, device)| *device);
        unread.extend(admitted.chain(heirs).filter(|device| members.insert(*device)));
    }
    members
}

/// Each revoked device, and the least of its log that anyone who revoked it chose to keep.
fn revocations(person: KeyId, logs: &Logs) -> BTreeMap<KeyId, u64> {
    let (all, mut revoked) = (BTreeMap::new(), BTreeMap::new());
    for member in members(person, logs, &all) {
        for (.., change) in counted(logs, member, &all) {
            if let Change::RevokeDevice { device, kept } = change {
                revoked.entry(*device).and_modify(|least: &mut u64| *least = (*least).min(*kept)).or_insert(*kept);
            }
        }
    }
    revoked
}

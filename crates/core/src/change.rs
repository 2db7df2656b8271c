//! One change in a device's log. Each sets one thing, so that changes made apart never undo each other by accident.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::definition::Pin;
use crate::id::{InviteId, KeyId, Nonce, RuleId};
use crate::json::{self, Unreadable};
use crate::phone::{Adopted, Phone};
use crate::policy::{Device, Invite, Setting, Unattended};
use crate::rule::{Effect, Rule, UnreadRule};
use crate::version::Version;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    AddRule(Box<Rule>),
    RevokeRule(RuleId),
    Pin(Pin),
    /// Adds an invite. In the oldest logs it also replaces one.
    PutInvite(Invite),
    RenameInvite {
        invite: InviteId,
        name: String,
    },
    SetUnattended {
        invite: InviteId,
        unattended: Option<Unattended>,
    },
    RevokeInvite(InviteId),
    /// Adds a device. In the oldest logs it also replaces one.
    PutDevice(Device),
    /// Adds a phone. It is renamed and revoked like any device.
    PutPhone(Phone),
    /// A gate has used a phone's answer that is to be remembered.
    Adopt(Box<Adopted>),
    /// The person has said yes or no to the rules that such an answer proposed.
    CloseProposal(RuleId),
    RenameDevice {
        device: KeyId,
        name: String,
    },
    /// Of the device's log, only the first `kept` entries count from now on.
    RevokeDevice {
        device: KeyId,
        kept: u64,
    },
    Set(Setting),
    /// Every gate refuses every call.
    Stop(Nonce),
    /// Lifts only the stops that the person saw, so one made meanwhile on any device stands.
    Resume(Vec<Nonce>),
    /// The device was behind a rule set of this invite and version, and has taken on all that is stricter in it.
    CaughtUp {
        invite: InviteId,
        version: Version,
    },
    /// What a newer Countersign wrote. The entry is kept as it was signed, for this one to read once it is upgraded.
    #[serde(skip)]
    Unread(Unread),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Unread {
    pub why: Unreadable,
    /// The rule that it adds, if it adds one.
    pub rule: Option<RuleId>,
    /// False only for an `allow`.
    pub may_forbid: bool,
}

impl Change {
    /// A change that is understood in part counts only if it tightens, and an [`Unread`] one follows it.
    pub(crate) fn read(raw: &RawValue) -> Vec<Change> {
        #[derive(Deserialize)]
        struct AddsRule {
            add_rule: UnreadRule,
        }
        let (understood, why) = match json::with_unknown_fields::<Change>(raw.get()) {
            Ok((change, unknown)) => match unknown.first() {
                None => return vec![change],
                Some(place) => (Some(change), Unreadable::field(place)),
            },
            Err(why) => (None, why),
        };
        let rule = serde_json::from_str::<AddsRule>(raw.get()).ok().map(|adds| adds.add_rule);
        let may_forbid = rule.as_ref().is_none_or(UnreadRule::may_forbid);
        let unread = Change::Unread(Unread { why, rule: rule.map(|rule| rule.id), may_forbid });
        understood.into_iter().filter(Change::only_tightens).chain([unread]).collect()
    }

    fn only_tightens(&self) -> bool {
        match self {
            Change::AddRule(rule) => rule.effect != Effect::Allow,
            Change::Pin(_) | Change::RevokeDevice { .. } => true,
            _ => false,
        }
    }
}

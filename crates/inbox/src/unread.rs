//! Tells the person when some program of theirs cannot read what another has written, and which to upgrade.

use std::collections::BTreeMap;
use std::time::Duration;

use countersign_core::arguments::Arguments;
use countersign_core::call::{Action, Call, Origin};
use countersign_core::id::KeyId;
use countersign_core::json::Unreadable;
use countersign_core::message::{Binding, Outcome, Record};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::entry::StoredEntry;
use crate::{Inbox, Now, Received, Sender, Step, Write};

const SHOWN_FOR: Duration = Duration::from_secs(24 * 3600);
const UPGRADE: &str = "upgrade Countersign on this computer";

/// The latest about each device, and each invite by its key, with the uptime at which it came.
#[derive(Default)]
pub struct Notices(BTreeMap<KeyId, (String, Duration)>);

impl Notices {
    pub fn forget_old(&mut self, now: Now) {
        self.0.retain(|_, (_, since)| now.uptime < *since + SHOWN_FOR);
    }
}

impl Inbox {
    /// What is wrong between versions, if anything is.
    pub fn notice(&self) -> Option<String> {
        let Some((device, unread)) = self.policy.unread.iter().max_by_key(|(_, unread)| unread.may_forbid) else {
            return self.notices.0.values().max_by_key(|(_, since)| since).map(|(words, _)| words.clone());
        };
        let (what, effect) = match unread.may_forbid {
            true => ("a change", "no call runs without your answer"),
            false => ("a rule", "that rule allows nothing"),
        };
        let (name, why) = (self.device_name(*device), &unread.why);
        Some(format!("the device “{name}” made {what} that this version cannot read ({why}), so {effect}; {UPGRADE}"))
    }

    fn device_name(&self, device: KeyId) -> &str {
        self.policy.devices.get(&device).map_or("", |device| &device.name)
    }

    fn tell_of_sandbox(&mut self, sender: &Sender, what: &str, now: Now) {
        if let Some(invite) = self.policy.invites.get(&sender.invite) {
            self.notices.0.insert(invite.keys.id, (format!("a sandbox of “{}” {what}", invite.name), now.uptime));
        }
    }

    pub(crate) fn cannot_read_sandbox(&mut self, sender: &Sender, why: &Unreadable, now: Now) {
        self.tell_of_sandbox(sender, &format!("sent something that this version cannot read ({why}); {UPGRADE}"), now);
    }

    pub(crate) fn cannot_read_device(&mut self, device: KeyId, why: &dyn std::fmt::Display, now: Now) {
        let name = self.device_name(device);
        let words = format!("the device “{name}” sent something that this version cannot read ({why}); {UPGRADE}");
        self.notices.0.insert(device, (words, now.uptime));
    }

    pub(crate) fn note_device_behind(&mut self, device: KeyId, is_behind: bool, now: Now) {
        let words = format!(
            "the device “{}” cannot read all of your rules; upgrade Countersign there",
            self.device_name(device)
        );
        if is_behind {
            self.notices.0.insert(device, (words, now.uptime));
        } else {
            self.notices.0.retain(|_, (known, _)| *known != words);
        }
    }

    pub(crate) fn note_versions(&mut self, received: &Received, now: Now) {
        if received.request.sight.has_unread_rules {
            self.tell_of_sandbox(&received.sender, "cannot read all of your rules; upgrade Countersign there", now);
        }
    }

    pub(crate) fn refuse_unreadable(
        &mut self,
        step: &mut Step,
        request: &RawValue,
        (binding, sender): (Binding, Sender),
        why: &Unreadable,
        now: Now,
    ) {
        #[derive(Deserialize)]
        struct Outline {
            call: Option<Box<RawValue>>,
            origin: Option<Box<RawValue>>,
        }
        fn read<T: serde::de::DeserializeOwned>(json: Option<Box<RawValue>>) -> Option<T> {
            serde_json::from_str(json?.get()).ok()
        }
        self.cannot_read_sandbox(&sender, why, now);
        let cause = format!("the approver cannot read this request ({why}); upgrade Countersign on the user's device");
        let Outline { call, origin } =
            serde_json::from_str(request.get()).unwrap_or(Outline { call: None, origin: None });
        let unknown =
            || Call { action: Action::Tool { name: "an unknown kind of call".into() }, args: Arguments::default() };
        let call = read::<Call>(call).filter(|call| !matches!(call.action, Action::Admin { .. }));
        let record = Record {
            id: binding.request,
            at: now.time,
            call: call.unwrap_or_else(unknown).abridged(),
            origin: read(origin).unwrap_or_else(|| Origin::of("unknown")),
            outcome: Outcome::Failed { cause: cause.clone() },
            rules: Vec::new(),
            trials: Vec::new(),
            preflight: None,
            seen_by: None,
            edited_from: None,
            agent_check: None,
        };
        step.writes.push(Write::Keep { entries: vec![StoredEntry::new(record, Some(&sender))], is_confirmed: false });
        step.effects.push(self.refusal(binding, sender, &cause));
    }
}

//! Catching up, after this device's home or its clock has been put back.
//!
//! A relay and the other devices hold all of its log, so they give back everything. A sandbox holds only a rule set,
//! from which this takes only what is stricter: an `allow` in it may have been revoked later still.

use std::collections::{BTreeMap, HashSet};

use countersign_core::change::Change;
use countersign_core::content::OnSecret;
use countersign_core::device::is_vouched_for;
use countersign_core::id::{InviteId, KeyId, Nonce};
use countersign_core::log::BrokenLog;
use countersign_core::policy::{Invite, Setting, Unattended};
use countersign_core::rule::{Effect as RuleEffect, Rule};
use countersign_core::rule_set::{FiledRule, Header, RuleSet, concerns};
use countersign_core::signed::Signed;
use countersign_core::time::Timestamp;
use rand_core::CryptoRng;

use crate::{Effect, Inbox, Now, Step, Write};

const PUT_BACK: &str = "This computer's data was put back from an older copy";

impl Inbox {
    /// Takes in whatever is new. Returns each log that it could not, and why.
    pub(crate) fn merge_logs(
        &self,
        step: &mut Step,
        logs: BTreeMap<KeyId, Vec<Signed>>,
        source: &str,
        now: Now,
    ) -> Vec<(KeyId, BrokenLog)> {
        let mut broken = Vec::new();
        for (device, entries) in logs {
            let checked = match self.logs.check(device, entries) {
                Err(BrokenLog::Forked(branch)) if device == self.own_id() => {
                    self.logs.join(&self.identity.keys, branch, now.time).map_err(BrokenLog::from)
                }
                Ok(summary) if device == self.own_id() && self.logs.may_lose_entries(&summary) => {
                    self.logs.join(&self.identity.keys, summary.entries, now.time).map_err(BrokenLog::from)
                }
                checked => checked,
            };
            let is_closed =
                self.policy.kept.get(&device).is_some_and(|kept| self.logs.version().length(device) >= *kept);
            match checked {
                Ok(continuation) if continuation.entries.is_empty() => {}
                // A summary could put new changes among those of a revoked device that still count.
                Ok(continuation) if is_closed && continuation.replaces() => {}
                Ok(continuation) => {
                    step.writes.push(Write::Log(continuation));
                    if device == self.own_id() {
                        let words = format!("{PUT_BACK}. Your later changes have been recovered from {source}.");
                        self.note_put_back(step, words);
                    }
                }
                Err(why) => broken.push((device, why)),
            }
        }
        broken
    }

    /// `bytes` are what a sandbox of `invite` holds, and count only for their signature.
    pub(crate) fn catch_up_with(
        &self,
        step: &mut Step,
        invite: InviteId,
        bytes: &[u8],
        now: Now,
        rng: &mut impl CryptoRng,
    ) -> Option<()> {
        let (policy, person, own) = (&self.policy, self.identity.person, self.own_id());
        let (invite, set) = (policy.invites.get(&invite)?, RuleSet::open(bytes, person, invite).ok()?);
        let (header, theirs) = (&set.header, &set.header.version);
        let is_ours = policy.live_devices().any(|device| device.keys.id == set.signer())
            || is_vouched_for(set.signer(), &header.chain, &[person], &policy.version.revoked_devices);
        let mut known = policy.caught_up.get(&invite.id).into_iter().flatten().chain([&policy.version]);
        if !is_ours || known.any(|known| known.includes(theirs)) || theirs.revoked_devices.contains(&own) {
            return None;
        }
        let was_put_back = policy.version.has_log_of(own, theirs) == Some(false);
        let mut changes = self.stricter_rules(invite, header, set.rules().ok()?, was_put_back);
        changes.extend(self.stricter_terms(invite, header));
        if header.is_stopped && policy.stops.is_empty() {
            changes.push(Change::Stop(Nonce::random(rng)));
        }
        changes.push(Change::CaughtUp { invite: invite.id, version: theirs.clone() });
        step.writes.push(Write::Log(self.logs.write_past(&self.identity.keys, theirs.length(own), changes, now.time)));
        if was_put_back {
            self.note_put_back(
                step,
                format!(
                    "{PUT_BACK}. What you have forbidden or revoked since has been recovered from a sandbox of “{}”. \
                 What you have allowed since will ask again. Check `countersign invites list`, since a sandbox \
                 knows only of the latest invites that you revoked.",
                    invite.name
                ),
            );
        }
        Some(())
    }

    fn note_put_back(&self, step: &mut Step, words: String) {
        // A yes that waits for a retry may have been used since the copy was made.
        let allowed = self.missed.iter().filter(|missed| missed.is_allowed);
        step.writes.extend(allowed.map(|missed| Write::ForgetMissed(missed.id)));
        step.effects.push(Effect::Recovered(words));
    }

    fn stricter_rules(&self, invite: &Invite, header: &Header, theirs: Vec<Rule>, was_put_back: bool) -> Vec<Change> {
        let ours: HashSet<_> = self.policy.rules().map(|rule| rule.id).collect();
        let held: HashSet<_> = theirs.iter().map(|rule| rule.id).collect();
        let mut changes = Vec::new();
        for device in self.logs.lengths().into_keys() {
            let may_be_forked = self.policy.version.has_log_of(device, &header.version) == Some(false);
            for (index, at, change) in self.logs.of(device).iter().flat_map(|(entry, _)| entry.dated()) {
                let Change::AddRule(rule) = change else { continue };
                let was_seen = index < header.version.length(device) && !(may_be_forked && at > header.issued);
                let is_gone = || concerns(rule, invite) && ours.contains(&rule.id) && !held.contains(&rule.id);
                // Of one that sandboxes are not sent, there is no telling.
                if rule.effect == RuleEffect::Allow
                    && was_seen
                    && is_gone()
                    && (was_put_back || FiledRule::of(rule).is_some())
                {
                    changes.push(Change::RevokeRule(rule.id));
                }
            }
        }
        let is_news = |rule: &Rule| !ours.contains(&rule.id) && !self.policy.revoked_rules.contains(&rule.id);
        let stricter = theirs.into_iter().filter(|rule| rule.effect != RuleEffect::Allow && is_news(rule));
        // No answer of this device made them, so none of its answers that lose may withdraw them.
        changes.extend(stricter.map(|rule| Change::AddRule(Box::new(Rule { made_for: None, ..rule }))));
        changes
    }

    fn stricter_terms(&self, invite: &Invite, header: &Header) -> Vec<Change> {
        let (ours, mut settings) = (&self.policy.settings, Vec::new());
        if ours.defaults && !header.defaults {
            settings.push(Setting::Defaults(false));
        }
        if header.offline_seconds < ours.offline_seconds {
            settings.push(Setting::OfflineSeconds(header.offline_seconds));
        }
        if header.on_secret != ours.on_secret
            && (ours.on_secret == OnSecret::Off || header.on_secret == OnSecret::Refuse)
        {
            settings.push(Setting::OnSecret(header.on_secret));
        }
        if ours.prompts && header.hides_prompts {
            settings.push(Setting::Prompts(false));
        }
        for (name, _) in ours.callers.iter().filter(|(name, key)| header.callers.get(*name) != Some(key)) {
            settings.push(Setting::Caller { name: name.clone(), key: None });
        }
        for (server, preflight) in header.preflights.iter().filter(|(server, _)| !ours.preflights.contains_key(*server))
        {
            settings.push(Setting::Preflight { server: server.clone(), preflight: Some(preflight.clone()) });
        }
        for agent in ours.deciding_agents.difference(&header.deciding_agents) {
            settings.push(Setting::AgentDecides { agent: agent.clone(), on: false });
        }
        let mut changes = Vec::from_iter(settings.into_iter().map(Change::Set));
        if invite.unattended == Some(Unattended::Allow) && header.unattended != invite.unattended {
            changes.push(Change::SetUnattended { invite: invite.id, unattended: header.unattended });
        }
        let revoked = header.revoked_invites.iter().filter(|id| !self.policy.revoked_invites.contains_key(id));
        changes.extend(revoked.map(|id| Change::RevokeInvite(*id)));
        for &device in header.version.revoked_devices.difference(&self.policy.version.revoked_devices) {
            changes.push(Change::RevokeDevice { device, kept: header.version.length(device) });
        }
        changes
    }

    /// What was allowed for a while by a clock that was ahead would last that much longer. A rule ends, and an invite gets
    /// the life that it was meant to have.
    pub(crate) fn undo_the_future(&self, step: &mut Step, now: Now) {
        let is_too_long =
            |made: Timestamp, end: Option<Timestamp>| now.latest() < made && end.is_some_and(|end| made < end);
        let rules = self
            .policy
            .rules
            .iter()
            .filter(|(rule, made)| rule.effect == RuleEffect::Allow && is_too_long(*made, rule.scope.expires));
        let mut changes = Vec::from_iter(rules.map(|(rule, _)| Change::RevokeRule(rule.id)));
        for (_, made, change) in self.logs.of(self.own_id()).iter().flat_map(|(entry, _)| entry.dated()) {
            if let Change::PutInvite(first) = change
                && is_too_long(made, first.expires)
                && let Some(invite) =
                    self.policy.invites.get(&first.id).filter(|invite| invite.expires == first.expires)
            {
                let expires = invite.expires.map(|end| now.time + end.since(made));
                changes.push(Change::PutInvite(Invite { expires, ..invite.clone() }));
            }
        }
        step.writes.push(Write::Log(self.logs.write(&self.identity.keys, changes, now.time)));
    }
}

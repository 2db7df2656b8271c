//! Reading the letters that arrive.

use std::sync::Arc;
use std::time::{Duration, Instant};

use countersign_core::call::Action;
use countersign_core::definition::Pin;
use countersign_core::id::KeyId;
use countersign_core::keys::Purpose;
use countersign_core::message::{Decision, Event, LONGEST_WAIT, Outcome, Request, ToApprover};
use countersign_core::policy::{Change, Route};
use countersign_core::signed::{Verified, unseal_letter};
use countersign_core::time::Timestamp;
use countersign_home::now;

use crate::history::kept::Kept;
use crate::state::State;
use crate::sync::Letter;
use crate::waiting::Sender;
use crate::{Error, missed};

/// Mail older than this is a backlog, whose requests are shown only after [`BACKLOG_PAUSE`].
const BACKLOG_AGE: Duration = Duration::from_secs(2);
const BACKLOG_PAUSE: Duration = Duration::from_millis(300);

impl State {
    /// An error means that the letter should come again. One that cannot be trusted is dropped.
    pub async fn read_mail(&mut self, route: &Route, sealed: &[u8], age: Duration) -> Result<(), Error> {
        let purpose = Purpose::Letter { to: self.keys.id() };
        let Ok(signed) = unseal_letter(&self.keys, sealed) else { return Ok(()) };
        if let Ok(letter) = signed.verify::<ToApprover>(purpose) {
            let (sandbox, letter) = letter.into_parts();
            if *route == self.own_route() && !matches!(letter, ToApprover::Join { .. }) {
                self.forward(sandbox, &letter, age).await?;
            }
            return self.read_from_gate(sandbox, letter, route, age).await;
        }
        match signed.verify::<Letter>(purpose).map(Verified::into_parts) {
            Ok((device, Letter::Device(letter))) => self.read_from_device(device, letter, age).await,
            Err(_) => Ok(()),
        }
    }

    pub async fn read_from_gate(
        &mut self,
        signer: KeyId,
        letter: ToApprover,
        route: &Route,
        age: Duration,
    ) -> Result<(), Error> {
        let (ToApprover::Request { pass, .. } | ToApprover::Events { pass, .. } | ToApprover::Join { pass, .. }) =
            &letter;
        let Some(invite) = self.policy.invites.get(&pass.invite) else { return Ok(()) };
        let Ok(sandbox) = pass.check(invite.keys.id, signer) else { return Ok(()) };
        let sender = Sender { sandbox, invite: invite.id, route: route.clone() };
        self.heard.insert(invite.keys.id, now() - age);
        self.active.insert(signer, (invite.id, now() - age));
        match letter {
            ToApprover::Request { request, sent, .. } => {
                if let Err(error) = self.take_request(&request, &sender, sent, age).await {
                    // The gate refuses at once and says why, which beats waiting for a dialog that will not come.
                    let (binding, rules) = (request.binding(signer), self.policy.version.clone());
                    self.send_decision(
                        &Decision { binding, rules, outcome: Outcome::Failed { cause: error.to_string() } },
                        &sender,
                    );
                    if matches!(error, Error::Database(_)) {
                        self.fault = Some(error.to_string());
                    }
                }
                Ok(())
            }
            ToApprover::Events { .. } if invite.is_for_joining => Ok(()),
            // What a sandbox did before its invite ended still belongs in history.
            ToApprover::Events { events, after, .. } => self.take_events(events, after, &sender).await,
            ToApprover::Join { name, .. } => self.consider_joiner(sender, &name),
        }
    }

    async fn take_request(
        &mut self,
        request: &Arc<Request>,
        sender: &Sender,
        sent: Timestamp,
        age: Duration,
    ) -> Result<(), Error> {
        let refuse = |why: &str| Err(Error::BadInput(why.to_owned()));
        if !self
            .policy
            .invites
            .get(&sender.invite)
            .is_some_and(|invite| self.policy.is_live(invite, now()) && !invite.is_for_joining)
        {
            return refuse("this invite has been revoked or has expired");
        }
        if matches!(request.call.action, Action::Admin { .. }) {
            return refuse("an invite cannot ask for a change to Countersign");
        }
        if self.find(request.id).is_some() {
            return Ok(());
        }
        if self.store.is_settled(request.id).await? {
            for (decision, asked_by) in self.store.answers(Some(request.id), now()).await? {
                self.send_decision(&decision, &asked_by);
            }
            return Ok(());
        }
        self.check_room_to_wait(sender)?;
        self.check_room_on_disk(sender, request)?;
        // Without its pins, a rule that the gate found outdated would settle the request by name.
        let pins = request.sight.pins.iter().filter_map(|pin| self.pinning(pin, sender)).collect();
        self.change(pins).await?;
        // Only lengths of time cross over, so the two clocks need not agree.
        let deadline = now() + request.expires.since(sent).min(LONGEST_WAIT).saturating_sub(age);
        let shown_from = Instant::now() + if age > BACKLOG_AGE { BACKLOG_PAUSE } else { Duration::ZERO };
        self.admit(request.clone(), sender.clone(), deadline, shown_from).await
    }

    /// A pin only narrows a rule, so a sandbox's word is enough.
    fn pinning(&self, pin: &Pin, sender: &Sender) -> Option<Change> {
        let is_live = self.policy.is_live(self.policy.invites.get(&sender.invite)?, now());
        let rule = self.policy.rules().find(|rule| rule.id == pin.rule)?;
        let mut pinned = rule.clone();
        pinned.pin(&pin.definition);
        let is_its_rule = rule.scope.invite.is_none_or(|invite| invite == sender.invite);
        (is_live && is_its_rule && pinned != *rule).then(|| Change::Pin(pin.clone()))
    }

    async fn take_events(&mut self, mut events: Vec<Event>, after: u64, sender: &Sender) -> Result<(), Error> {
        if self.check_room_on_disk(sender, &events).is_err() {
            // What closes a request or ends a session must still get through. The rest shows as a gap.
            events.retain(|event| !matches!(event, Event::Call(record) if self.find(record.id).is_none()));
        }
        let mut transaction = self.store.begin().await?;
        let numbers = after..after.saturating_add(events.len() as u64);
        let has_gap_changed = transaction.account_for(&self.keys, sender, numbers).await?;
        let (mut calls, mut closed, mut ended, mut changes) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for event in events {
            match event {
                Event::Call(record) => {
                    let waiting = self.find(record.id);
                    let owner = waiting.map(|waiting| waiting.sender.as_ref().map(|owner| owner.sandbox));
                    let is_others = owner.is_some_and(|owner| owner != Some(sender.sandbox));
                    if !is_others && !matches!(record.call.action, Action::Admin { .. }) {
                        closed.extend(waiting.map(|waiting| (waiting.clone(), record.outcome.clone())));
                        calls.push(Kept::new(*record, Some(sender)));
                    }
                }
                Event::Used(decision) => changes.extend(self.withdrawals(&decision, sender.sandbox.id)),
                Event::Pinned(pin) => changes.extend(self.pinning(&pin, sender)),
                Event::SessionEnded(session) => ended.push(Some(session)),
            }
        }
        let news = transaction.keep(&self.keys, calls, true).await?;
        closed.retain(|(waiting, _)| news.contains(&waiting.request.id));
        for (waiting, outcome) in &closed {
            missed::note(&mut transaction, waiting, outcome).await?;
        }
        transaction.remove_received(&news).await?;
        transaction.commit().await?;
        closed.iter().for_each(|(waiting, outcome)| self.leave_inbox(waiting.request.id, outcome));
        self.history_revision += u64::from(has_gap_changed || !news.is_empty());

        let of_this_invite = self.policy.rules().filter(|rule| rule.scope.invite == Some(sender.invite));
        let spent = of_this_invite.filter(|rule| ended.contains(&rule.scope.session));
        changes.extend(spent.map(|rule| Change::RevokeRule(rule.id)));
        self.change(changes).await
    }
}

//! The life of a request: admitted, then answered, settled by a rule, or closed when its time is up.

use std::sync::Arc;
use std::time::Instant;

use countersign_core::call::Action;
use countersign_core::id::{CallId, Nonce};
use countersign_core::memory;
use countersign_core::message::{Authority, Choice, Decision, MAX_REASON_CHARACTERS, Outcome, Request};
use countersign_core::policy::Change;
use countersign_core::rule::Rule;
use countersign_core::time::Timestamp;
use countersign_core::verdict::{Case, Verdict};
use countersign_core::view::Background;
use countersign_home::now;

use crate::history::kept::Kept;
use crate::history::{Filter, Kind};
use crate::state::State;
use crate::sync::ToDevice;
use crate::waiting::Sender;
use crate::{Answer, Error, Waiting, missed, notes};

impl State {
    pub fn find(&self, id: CallId) -> Option<&Arc<Waiting>> {
        self.inbox.iter().find(|waiting| waiting.request.id == id)
    }

    fn case<'a>(&self, request: &'a Request, sender: &Sender) -> Case<'a> {
        Case {
            call: &request.call,
            parts: &request.parts,
            origin: &request.origin,
            invite: Some(sender.invite),
            session: request.origin.session_key(sender.sandbox.id),
            now: now(),
            honour_allow: true,
            use_defaults: self.policy.settings.defaults,
        }
    }

    pub fn waiting(&self, request: Arc<Request>, sender: Sender, deadline: Timestamp, shown_from: Instant) -> Waiting {
        let case = self.case(&request, &sender);
        let judgement = case.judge(&self.rules);
        let (verdict, mut offers) =
            (judgement.verdict, memory::offers(&case, &judgement, Nonce::random(&mut rand::rng())));
        if let Some(listed) = &request.sight.listed {
            offers.retain_mut(|offer| offer.limit_to(listed));
        }
        let notes = notes::on(&request, self.policy.rules().filter(|rule| rule.scope.holds(&case)));
        let open = judgement.parts.iter().map(|finding| finding.verdict >= Verdict::Ask).collect();
        let background = Background { open, is_first_use: false };
        let invite_name = self.policy.invites.get(&sender.invite).map(|invite| invite.name.clone());
        Waiting {
            request,
            sender: Some(sender),
            invite_name,
            deadline,
            shown_from,
            verdict,
            offers,
            notes,
            background,
            is_quiet: false,
        }
    }

    /// How `waiting` ends without a person, if it does. Otherwise its verdict as the rules now stand.
    fn without_a_person(&self, waiting: &Waiting) -> Result<Outcome, Verdict> {
        if waiting.deadline <= now() {
            return Ok(Outcome::Unanswered);
        }
        let Some(sender) = &waiting.sender else { return Err(waiting.verdict) };
        if !self.policy.invites.get(&sender.invite).is_some_and(|invite| self.policy.is_live(invite, now())) {
            return Ok(Outcome::Failed { cause: "this invite has been revoked or has expired".into() });
        }
        if self.policy.stopped_since().is_some() {
            return Ok(Outcome::Denied(Authority::stop()));
        }
        let judgement = self.case(&waiting.request, sender).judge(&self.rules);
        let by = judgement.rule.map_or(Authority::Defaults, Authority::from);
        let is_its_own = |rule: Option<&Rule>| rule.is_some_and(|rule| rule.made_for == Some(waiting.request.id));
        match judgement.verdict {
            // Another device has answered it. The gate is to use that answer, and its receipt will close the request.
            _ if judgement.parts.iter().any(|finding| is_its_own(finding.rule)) => Err(waiting.verdict),
            Verdict::Harmless | Verdict::Allow => Ok(Outcome::Allowed(by)),
            Verdict::Deny => Ok(Outcome::Denied(by)),
            asks => Err(asks),
        }
    }

    pub async fn admit(
        &mut self,
        request: Arc<Request>,
        sender: Sender,
        deadline: Timestamp,
        shown_from: Instant,
    ) -> Result<(), Error> {
        let mut waiting = self.waiting(request, sender.clone(), deadline, shown_from);
        if let Ok(outcome) = self.without_a_person(&waiting) {
            return self.close(&waiting, outcome, Vec::new()).await;
        }
        if let Some(outcome) = self.allowed_on_retry(&waiting.request, &sender).await? {
            return self.close(&waiting, outcome, Vec::new()).await;
        }
        waiting.background.is_first_use = self.is_first_use(&waiting.request).await?;
        let mut transaction = self.store.begin().await?;
        transaction.add_to_inbox(&waiting.request, &sender, deadline).await?;
        transaction.commit().await?;
        waiting.is_quiet = self.flood.is_quiet(&waiting, &sender);
        self.notifiers.tell(&waiting, None);
        self.enqueue(waiting);
        Ok(())
    }

    /// Whether it is for a server of which no call has ever run.
    pub async fn is_first_use(&self, request: &Request) -> Result<bool, Error> {
        let Action::Mcp(tool) = &request.call.action else { return Ok(false) };
        let ran = Filter { server: Some(tool.server.clone()), kinds: Kind::RAN.into(), ..Filter::default() };
        Ok(self.store.history(&ran, None, 1).await?.is_empty())
    }

    pub fn enqueue(&mut self, waiting: Waiting) {
        self.inbox.push(Arc::new(waiting));
        self.wake_timer.notify_one();
    }

    pub fn leave_inbox(&mut self, id: CallId, outcome: &Outcome) {
        for waiting in self.inbox.extract_if(.., |waiting| waiting.request.id == id) {
            self.notifiers.tell(&waiting, Some(outcome));
        }
    }

    pub async fn answer(&mut self, id: CallId, mut answer: Answer) -> Result<(), Error> {
        let waiting = self.find(id).filter(|waiting| now() < waiting.deadline).ok_or(Error::NotWaiting)?.clone();
        answer.reason = answer.reason.map(|reason| reason.trim().to_owned()).filter(|reason| !reason.is_empty());
        if answer.reason.as_ref().is_some_and(|reason| reason.chars().count() > MAX_REASON_CHARACTERS) {
            return Err(Error::BadInput(format!(
                "the reason is longer than {MAX_REASON_CHARACTERS} characters; shorten it"
            )));
        }
        let mut rules = waiting.rules_for(&answer, now())?;
        rules.retain(|new| !self.policy.rules().any(|known| known.is_same_as(new)));
        let changes_rules = !rules.is_empty();

        let is_denial = answer.choice == Choice::Deny;
        let by = Authority::Person {
            device: self.keys.id(),
            choice: answer.choice,
            reason: answer.reason.filter(|_| is_denial),
        };
        self.close(&waiting, if is_denial { Outcome::Denied(by) } else { Outcome::Allowed(by) }, rules).await?;
        waiting.sender.iter().for_each(|sender| self.flood.answered(sender.invite));
        if changes_rules {
            self.settle_covered().await;
        }
        self.show();
        Ok(())
    }

    /// Ends a request. Its outcome, its rules and its decision are stored together, and only then is anything sent.
    pub async fn close(&mut self, waiting: &Waiting, outcome: Outcome, rules: Vec<Rule>) -> Result<(), Error> {
        let request = &waiting.request;
        let changes: Vec<_> = rules.into_iter().map(|rule| Change::AddRule(Box::new(rule))).collect();
        let mut version = self.policy.version.clone();
        *version.lengths.entry(self.keys.id()).or_default() += u64::from(!changes.is_empty());
        let reply = waiting.sender.as_ref().filter(|_| outcome != Outcome::Unanswered).map(|sender| {
            (Decision { binding: request.binding(sender.sandbox.id), rules: version, outcome: outcome.clone() }, sender)
        });

        let mut transaction = self.store.begin().await?;
        transaction.remove_from_inbox(request.id).await?;
        let kept = Kept::new(request.record(outcome.clone()), waiting.sender.as_ref());
        transaction.keep(&self.keys, vec![kept], false).await?;
        missed::note(&mut transaction, waiting, &outcome).await?;
        if let Some((decision, sender)) = &reply {
            transaction.add_answer(decision, sender, waiting.deadline).await?;
        }
        if changes.is_empty() {
            transaction.commit().await?;
        } else {
            self.commit(transaction, vec![self.logs.write(&self.keys, changes, now())]).await?;
        }

        if let Some((decision, sender)) = &reply {
            self.send_decision(decision, sender);
        }
        // No gate reports an admin request, so the other devices hear of it from here.
        for peer in self.peers().iter().filter(|_| waiting.sender.is_none()) {
            self.send_to_device(peer.keys, ToDevice::History(vec![Kept::new(request.record(outcome.clone()), None)]));
        }
        self.leave_inbox(request.id, &outcome);
        if let Some(waiter) = self.admin_waiters.remove(&request.id) {
            let _ = waiter.send(outcome);
        }
        self.history_revision += 1;
        Ok(())
    }

    /// Judges the inbox again after the rules have changed.
    pub async fn settle_covered(&mut self) {
        for waiting in self.inbox.clone() {
            match (self.without_a_person(&waiting), &waiting.sender) {
                (Ok(outcome), _) => {
                    let closed = self.close(&waiting, outcome, Vec::new()).await;
                    self.note(closed);
                }
                (Err(verdict), Some(sender)) if verdict != waiting.verdict || waiting.request.parts.len() > 1 => {
                    let mut fresh =
                        self.waiting(waiting.request.clone(), sender.clone(), waiting.deadline, waiting.shown_from);
                    let is_same = verdict == waiting.verdict && fresh.background.open == waiting.background.open;
                    if is_same || fresh.verdict != verdict {
                        continue;
                    }
                    fresh.background.is_first_use = waiting.background.is_first_use;
                    let fresh = Arc::new(Waiting { is_quiet: waiting.is_quiet, ..fresh });
                    self.inbox.iter_mut().filter(|old| Arc::ptr_eq(old, &waiting)).for_each(|old| *old = fresh.clone());
                }
                _ => {}
            }
        }
        self.show();
    }

    pub async fn close_overdue(&mut self) {
        let now = now();
        for waiting in self.inbox.iter().filter(|waiting| waiting.deadline <= now).cloned().collect::<Vec<_>>() {
            let closed = self.close(&waiting, Outcome::Unanswered, Vec::new()).await;
            if self.note(closed).is_none() {
                // Its row stays, and the next start records it as missed.
                self.leave_inbox(waiting.request.id, &Outcome::Unanswered);
                self.admin_waiters.remove(&waiting.request.id);
            }
        }
    }
}

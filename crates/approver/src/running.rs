//! Runs the inbox: gives it each event, stores what it says, and carries out the effects.

use std::collections::VecDeque;
use std::time::Duration;

use countersign_core::call::Action;
use countersign_core::message::{Request, RollCall};
use countersign_inbox::{Effect, Event, Past, Write};

use crate::Error;
use crate::history::{Filter, Kind};
use crate::state::{LONGEST_PAUSE, State};
use crate::store::Store;

const CHECKPOINT_AFTER: Duration = Duration::from_millis(500);

impl State {
    /// An error means that `event` had no effect, or is to come again. Faults in what follows from it go to the tray.
    pub async fn run(&mut self, event: Event) -> Result<(), Error> {
        let mut effects = VecDeque::from(self.step(event).await?);
        let mut result = Ok(());
        while let Some(effect) = effects.pop_front() {
            match self.carry_out(effect).await {
                Ok(None) => {}
                Ok(Some(next)) => {
                    let more = self.step(next).await;
                    for effect in self.note(more).into_iter().flatten().rev() {
                        effects.push_front(effect);
                    }
                }
                Err(error) => result = Err(error),
            }
        }
        self.show();
        result
    }

    async fn step(&mut self, event: Event) -> Result<Vec<Effect>, Error> {
        let step = self.inbox.step(event, self.now(), &mut rand::rng())?;
        let Err(error) = self.write(step.writes()).await else { return Ok(self.inbox.stored(step)) };
        let Some(effects) = self.inbox.not_stored(step, &error.to_string()) else { return Err(error) };
        self.note::<()>(Err(error));
        Ok(effects)
    }

    async fn write(&mut self, writes: &[Write]) -> Result<(), Error> {
        if writes.is_empty() {
            return Ok(());
        }
        // A stop must still go out, and the relay's copy of the logs keeps it.
        if !writes.iter().all(Write::only_stops) {
            self.check_home()?;
        }
        let (now, mut is_history_changed) = (self.now(), false);
        let mut transaction = self.store.begin().await?.stamped(now.steady);
        for write in writes {
            is_history_changed |= transaction.write(&self.keys, write).await?;
        }
        transaction.commit().await?;
        self.history_revision += u64::from(is_history_changed);
        self.checkpoint_soon();
        Ok(())
    }

    pub fn checkpoint_soon(&mut self) {
        if self.checkpoint_at.is_none() {
            self.checkpoint_at = Some(self.now().uptime + CHECKPOINT_AFTER);
            self.wake_timer.notify_one();
        }
    }

    /// Until then, a copy of the database's file lacks what was written, and its log still holds what was deleted.
    pub async fn checkpoint(&mut self) -> Result<(), Error> {
        self.checkpoint_at = Some(self.now().uptime + LONGEST_PAUSE);
        if self.check_home().is_ok() && self.store.checkpoint().await? {
            self.checkpoint_at = None;
        }
        Ok(())
    }

    /// Returns the event that follows from it, if one does.
    pub async fn carry_out(&mut self, effect: Effect) -> Result<Option<Event>, Error> {
        match effect {
            Effect::Publish(news, answered) => {
                self.rules_held_back = answered.filter(|invite| self.may_follow_decision(&news, *invite));
                self.take_news(&news);
                match answered {
                    Some(invite) => self.publish_for(invite),
                    None => self.publish(),
                }
            }
            Effect::PublishRest => self.publish(),
            Effect::CallRoll(sandbox, roll_call) => self.send_to_sandbox(&RollCall { roll_call }, &sandbox),
            Effect::Recovered(words) => return self.tell_of_recovery(words).map(Some),
            Effect::Decide(decision, to) => self.send_decision(&decision, &to),
            Effect::ToDevice(peer, letter) => self.send_to_device(peer, letter),
            Effect::Forward { sandbox, letter, age, must_last } => {
                self.forward(sandbox, &letter, age, must_last).await?
            }
            Effect::Carry { to, sealed } => self.post(&self.own_route(), to, &sealed, false),
            Effect::LookUp(arrival) => {
                let past = past_of(&self.store, &arrival.received.request).await?;
                return Ok(Some(Event::Arrived(arrival, past)));
            }
            Effect::Join(joiner, name) => return Ok(self.consider_joiner(joiner, &name)),
            Effect::Pair(joiner, name, allows) => return Ok(self.consider_phone(joiner, &name, allows)),
            Effect::ToPhones(sender, about, report) => self.report_to_phones(&sender, about, report),
            Effect::Asked(waiting) => {
                tracing::info!(request = %waiting.request.id, kind = waiting.request.call.action.kind(), "waiting");
                self.notifiers.tell(&waiting, None);
                self.wake_timer.notify_one();
            }
            Effect::Ended(waiting, outcome) => {
                tracing::info!(request = %waiting.request.id, "{}", outcome.word());
                self.notifiers.tell(&waiting, Some(&outcome));
                if let Some(waiter) = self.admin_waiters.remove(&waiting.request.id) {
                    let _ = waiter.send(outcome);
                }
            }
            Effect::Alert(alert) => self.alerts.raise(alert),
            Effect::Finished(notice) => self.notices.add(*notice),
            Effect::Fault(why) => self.fault = Some(why),
            Effect::Then(event) => return Ok(Some(event)),
        }
        Ok(None)
    }
}

pub async fn past_of(store: &Store, request: &Request) -> Result<Past, Error> {
    let mut past = Past { is_settled: store.is_settled(request.id).await?, is_first_use: false };
    if let Action::Mcp(tool) = &request.call.action {
        let ran = Filter { server: Some(tool.server.clone()), kinds: Kind::RAN.into(), ..Filter::default() };
        past.is_first_use = store.history(&ran, None, 1).await?.is_empty();
    }
    Ok(past)
}

//! Calls that have come in and are not forwarded yet: keeping their clients waiting, retries, and cancelling.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use countersign_core::id::Digest;
use countersign_core::message::Authority;

use super::gate::Gate;
use super::session::Session;
use super::sink::Sink;
use super::switchboard::PROGRESS_STEP;
use super::wire::message::{Id, ToolCall};
use super::wire::reply;
use super::wire::sse::Event;
use crate::Refusal;
use crate::decide::Hearing;
use crate::locked::Locked;

const TICK: Duration = Duration::from_millis(250);
const TICKS_PER_PROGRESS: u32 = 4;
/// Once an HTTP response has begun, the server's status can no longer be passed on. So it begins only when it must.
const TICKS_PER_KEEP_ALIVE: u32 = 60;
const ROUND_LIFE: Duration = Duration::from_secs(3600);
const MOST_ROUNDS: usize = 1_024;

/// One request for a call.
pub struct Caller {
    pub session: Arc<Session>,
    pub call: Arc<ToolCall>,
    pub sink: Sink,
    /// The last progress that it was sent.
    pub progress: f64,
}

#[derive(Default)]
pub struct Held {
    /// The first, then each retry.
    callers: Mutex<Vec<Caller>>,
    cancelled: Arc<AtomicBool>,
    is_waiting: AtomicBool,
}

/// A call that the server answered by asking the client for input, and that may be made once more.
struct Round {
    call: Digest,
    answer: Option<Authority>,
    since: Instant,
}

#[derive(Default)]
pub struct Holds {
    held: Mutex<Vec<Arc<Held>>>,
    rounds: Mutex<Vec<Round>>,
}

fn round_digest(call: &ToolCall, state: &str) -> Digest {
    Digest::of_json(&(&call.tool, &call.args, state))
}

impl Holds {
    pub fn hold(&self, callers: Vec<Caller>) -> Arc<Held> {
        let held = Arc::new(Held { callers: Mutex::new(callers), ..Held::default() });
        self.held.locked().push(held.clone());
        held
    }

    pub fn release(&self, held: &Arc<Held>) -> Vec<Caller> {
        self.held.locked().retain(|other| !Arc::ptr_eq(other, held));
        std::mem::take(&mut held.callers.locked())
    }

    /// Moves `retry`'s callers to the same call, if that waits for the person already.
    pub fn join(&self, retry: &Arc<Held>) -> bool {
        let all = self.held.locked().clone();
        let is_same = |other: &&Arc<Held>| {
            let (ours, theirs) = (retry.callers.locked(), other.callers.locked());
            ours.last().zip(theirs.last()).is_some_and(|(ours, theirs)| {
                (&ours.call.tool, &ours.call.args, &ours.call.round)
                    == (&theirs.call.tool, &theirs.call.args, &theirs.call.round)
                    && (ours.session.conversation == theirs.session.conversation || theirs.sink.is_closed())
            })
        };
        let mut waiting =
            all.iter().filter(|other| other.is_waiting.load(Ordering::Relaxed) && !Arc::ptr_eq(other, retry));
        let Some(first) = waiting.find(|other| !other.is_cancelled() && is_same(other)) else { return false };
        first.callers.locked().extend(self.release(retry));
        true
    }

    pub fn has(&self, is_meant: impl Fn(&Caller) -> bool) -> bool {
        self.held.locked().iter().any(|held| held.callers.locked().iter().any(&is_meant))
    }

    /// Whether any call of `session` is on its way to the server with no person to wait for.
    pub fn is_busy(&self, session: &Session) -> bool {
        let all = self.held.locked();
        let mut moving = all.iter().filter(|held| !held.is_waiting.load(Ordering::Relaxed));
        moving.any(|held| held.callers.locked().iter().any(|caller| std::ptr::eq(&*caller.session, session)))
    }

    /// Returns whether any caller was meant. Cancelling the latest voids the call.
    pub fn cancel(&self, is_meant: impl Fn(&Caller) -> bool) -> bool {
        let cancel = |held: &&Arc<Held>| {
            let mut callers = held.callers.locked();
            held.cancelled.fetch_or(callers.last().is_some_and(&is_meant), Ordering::Relaxed);
            callers.extract_if(.., |caller| is_meant(caller)).count() > 0
        };
        self.held.locked().iter().filter(cancel).count() > 0
    }

    pub fn expect_round(&self, call: &ToolCall, state: &str, by: &Authority) {
        let mut rounds = self.rounds.locked();
        if rounds.len() >= MOST_ROUNDS {
            rounds.remove(0);
        }
        let answer = matches!(by, Authority::Person { .. }).then(|| by.clone());
        rounds.push(Round { call: round_digest(call, state), answer, since: Instant::now() });
    }

    /// If `call` gives back a state that the server issued for it: the person's answer to the first round, if any.
    pub fn take_round(&self, call: &ToolCall) -> Option<Option<Authority>> {
        let (digest, mut rounds) = (round_digest(call, call.round.as_ref()?), self.rounds.locked());
        let index = rounds.iter().position(|round| round.call == digest && round.since.elapsed() < ROUND_LIFE)?;
        Some(rounds.remove(index).answer)
    }
}

impl Caller {
    pub fn is(&self, session: &Session, id: &Id) -> bool {
        self.call.id == *id && self.session.is_same_client_as(session)
    }
}

impl Held {
    /// From 2026-07-28, hanging up on an HTTP request cancels it.
    pub fn is_cancelled(&self) -> bool {
        let has_hung_up = |caller: &Caller| caller.call.message.is_stateless() && caller.sink.is_closed();
        if self.callers.locked().last().is_some_and(has_hung_up) {
            self.cancelled.store(true, Ordering::Relaxed);
        }
        self.cancelled.load(Ordering::Relaxed)
    }

    /// Meanwhile it keeps the callers from timing out, and a retry may join. `None` if the call is cancelled first.
    pub async fn wait_for_person<T>(&self, answer: impl Future<Output = T>) -> Option<T> {
        let remind = async {
            for tick in 0.. {
                if self.is_cancelled() {
                    return;
                }
                self.callers.locked().iter_mut().for_each(|caller| remind(caller, tick));
                tokio::time::sleep(TICK).await;
            }
        };
        self.is_waiting.store(true, Ordering::Relaxed);
        let answer = tokio::select! {
            biased;
            answer = answer => Some(answer),
            () = remind => None,
        };
        self.is_waiting.store(false, Ordering::Relaxed);
        answer
    }

    pub async fn put_to_person(&self, gate: &Gate, hearing: Hearing) -> Hearing {
        let mut answer = std::pin::pin!(wait(gate, hearing, self.cancelled.clone()));
        match self.wait_for_person(&mut answer).await {
            Some(hearing) => hearing,
            None => answer.await,
        }
    }
}

fn remind(caller: &mut Caller, tick: u32) {
    match &caller.call.message.progress_token {
        Some(token) if tick.is_multiple_of(TICKS_PER_PROGRESS) => {
            caller.progress += PROGRESS_STEP;
            let params = format!(
                r#"{{"progressToken":{token},"progress":{},"message":"Waiting for the user's approval in Countersign"}}"#,
                caller.progress
            );
            caller.sink.offer(reply::notification("notifications/progress", &params));
        }
        None if tick % TICKS_PER_KEEP_ALIVE == TICKS_PER_KEEP_ALIVE - 1 => caller.sink.offer(Event::keep_alive()),
        _ => {}
    }
}

/// Waits on a thread of its own.
pub async fn wait(gate: &Gate, mut hearing: Hearing, cancelled: Arc<AtomicBool>) -> Hearing {
    let (sandbox, patience) = (gate.sandbox().expect("a hearing was opened in it").clone(), gate.patience);
    let ((give, given), (done, result)) = (std::sync::mpsc::channel::<Hearing>(), tokio::sync::oneshot::channel());
    let thread = std::thread::Builder::new().spawn(move || {
        let Ok(mut hearing) = given.recv() else { return };
        hearing.wait(&sandbox, patience, &|| cancelled.load(Ordering::Relaxed));
        let _ = done.send(hearing);
    });
    if let Err(error) = thread {
        hearing.refuse(Refusal::Failed(format!("too many calls are waiting ({error})")));
        return hearing;
    }
    let _ = give.send(hearing);
    result.await.expect("the thread gives the hearing back")
}

//! Calls that have come in and are not forwarded yet: keeping their clients waiting, retries, and cancelling.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use countersign_gate::{Approval, PendingCall, Refusal};
use countersign_home::locked::Locked;

use super::session::Session;
use super::sink::Sink;
use super::switchboard::PROGRESS_STEP;
use super::wire::message::{Id, ToolCall};
use super::wire::reply;
use super::wire::sse::Event;

const TICK: Duration = Duration::from_millis(250);
const TICKS_PER_PROGRESS: u32 = 4;
/// Once an HTTP response has begun, the server's status can no longer be passed on. So it begins only when it must.
const TICKS_PER_KEEP_ALIVE: u32 = 60;

/// One request for a call.
pub struct Requester {
    pub session: Arc<Session>,
    pub call: Arc<ToolCall>,
    pub sink: Sink,
    /// The last progress that it was sent.
    pub progress: f64,
}

#[derive(Default)]
pub struct WaitingCall {
    /// The first, then each retry.
    callers: Mutex<Vec<Requester>>,
    cancelled: Arc<AtomicBool>,
    is_waiting: AtomicBool,
}

#[derive(Default)]
pub struct Holds {
    held: Mutex<Vec<Arc<WaitingCall>>>,
}

impl Holds {
    pub fn hold(&self, callers: Vec<Requester>) -> Arc<WaitingCall> {
        let held = Arc::new(WaitingCall { callers: Mutex::new(callers), ..WaitingCall::default() });
        self.held.locked().push(held.clone());
        held
    }

    pub fn release(&self, held: &Arc<WaitingCall>) -> Vec<Requester> {
        self.held.locked().retain(|other| !Arc::ptr_eq(other, held));
        std::mem::take(&mut held.callers.locked())
    }

    /// Moves `retry`'s callers to the same call, if that waits for the person already.
    pub fn join(&self, retry: &Arc<WaitingCall>) -> bool {
        let all = self.held.locked().clone();
        let is_same = |other: &&Arc<WaitingCall>| {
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

    pub fn has(&self, is_meant: impl Fn(&Requester) -> bool) -> bool {
        self.held.locked().iter().any(|held| held.callers.locked().iter().any(&is_meant))
    }

    /// Whether any call of `session` is on its way to the server with no person to wait for.
    pub fn is_busy(&self, session: &Session) -> bool {
        let all = self.held.locked();
        let mut moving = all.iter().filter(|held| !held.is_waiting.load(Ordering::Relaxed));
        moving.any(|held| held.callers.locked().iter().any(|caller| std::ptr::eq(&*caller.session, session)))
    }

    /// Returns whether any caller was meant. Cancelling the latest voids the call.
    pub fn cancel(&self, is_meant: impl Fn(&Requester) -> bool) -> bool {
        let cancel = |held: &&Arc<WaitingCall>| {
            let mut callers = held.callers.locked();
            held.cancelled.fetch_or(callers.last().is_some_and(&is_meant), Ordering::Relaxed);
            callers.extract_if(.., |caller| is_meant(caller)).count() > 0
        };
        self.held.locked().iter().filter(cancel).count() > 0
    }
}

impl Requester {
    pub fn is(&self, session: &Session, id: &Id) -> bool {
        self.call.id == *id && self.session.is_same_client_as(session)
    }
}

impl WaitingCall {
    /// From 2026-07-28, hanging up on an HTTP request cancels it.
    pub fn is_cancelled(&self) -> bool {
        let has_hung_up = |caller: &Requester| caller.call.message.is_stateless() && caller.sink.is_closed();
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

    pub async fn put_to_person(&self, pending: PendingCall, timeout: Duration) -> Result<Approval, Refusal> {
        let cancelled = self.cancelled.clone();
        let mut answer = std::pin::pin!(pending.answer(timeout, move || cancelled.load(Ordering::Relaxed)));
        match self.wait_for_person(&mut answer).await {
            Some(answer) => answer,
            None => answer.await,
        }
    }
}

fn remind(caller: &mut Requester, tick: u32) {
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

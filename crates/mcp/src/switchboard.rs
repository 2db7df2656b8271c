//! Takes each message from the server to the request that waits for it, or to the stream that it belongs on.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use countersign_core::text::one_line;
use countersign_home::locked::Locked;
use serde_json::value::RawValue;
use tokio::sync::oneshot;

use super::sink::{Head, Outgoing, Sink};
use super::wire::message::{Id, Message};
use super::wire::payload::Payload;
use super::wire::reply::{self, Envelope, SUBSCRIPTION_KEY};
use super::wire::sse::Event;

const TOOLS_CHANGED: &str = "notifications/tools/list_changed";
const LONGEST_BATCH_BYTES: usize = 64 << 20;

/// The gate's own progress rises in steps so small that all but a server's zero lies above them.
pub const PROGRESS_STEP: f64 = 1.0 / 1_048_576.0;

/// A response, with where it is to go.
pub struct Reply {
    pub sink: Sink,
    pub head: Option<Head>,
    pub event: Event,
}

impl Reply {
    pub async fn deliver(self) {
        self.sink.put(Outgoing { head: self.head, event: self.event, is_answer: true }).await;
    }

    pub fn error(&self) -> Option<(i64, String)> {
        reply::error_in(self.event.data.as_ref()?)
    }
}

struct Pending {
    reply: oneshot::Sender<Reply>,
    /// `None` if the request has a stream of its own upstream, whose reader holds the sink.
    sink: Option<Sink>,
    progress_token: Option<Id>,
    /// The last progress that the gate itself reported.
    progress: f64,
    wants_tool_changes: bool,
}

#[derive(Default)]
pub struct Switchboard {
    pending: Mutex<HashMap<Id, Pending>>,
    /// For messages that belong to no request.
    standing: Mutex<Sink>,
    /// The subscriptions that asked to hear of changes to the tools.
    subscribers: Mutex<Vec<(Id, Sink)>>,
    have_tools_changed: AtomicBool,
    /// The same for all of a gate's sessions, since a client may hear it in one and call in another.
    have_any_tools_changed: Arc<AtomicBool>,
}

impl Switchboard {
    pub fn new(have_any_tools_changed: Arc<AtomicBool>) -> Self {
        Self { have_any_tools_changed, ..Self::default() }
    }

    /// `None` if a request with this id is already under way.
    pub fn expect(
        &self,
        id: &Id,
        request: &Message,
        sink: &Sink,
        holds_sink: bool,
        progress: f64,
    ) -> Option<oneshot::Receiver<Reply>> {
        let mut pending = self.pending.locked();
        if pending.contains_key(id) {
            return None;
        }
        let wants_tool_changes =
            request.method == "subscriptions/listen" && request.params()["notifications"]["toolsListChanged"] == true;
        self.subscribers.locked().extend(wants_tool_changes.then(|| (id.clone(), sink.clone())));
        let ((reply, replied), progress_token) = (oneshot::channel(), request.progress_token.clone());
        let sink = holds_sink.then(|| sink.clone());
        pending.insert(id.clone(), Pending { reply, sink, progress_token, progress, wants_tool_changes });
        Some(replied)
    }

    fn take(&self, id: &Id) -> Option<Pending> {
        self.subscribers.locked().retain(|(subscription, _)| subscription != id);
        self.pending.locked().remove(id)
    }

    /// Returns whether the request was still waiting.
    pub fn forget(&self, id: &Id) -> bool {
        self.take(id).is_some()
    }

    pub fn expects(&self, id: &Id) -> bool {
        self.pending.locked().contains_key(id)
    }

    pub fn uses_token(&self, token: &Id) -> bool {
        self.pending.locked().values().any(|pending| pending.progress_token.as_ref() == Some(token))
    }

    /// Subscriptions aside, which last until they are cancelled.
    pub fn is_busy(&self) -> bool {
        self.pending.locked().len() > self.subscribers.locked().len()
    }

    pub fn set_standing(&self, sink: Sink) {
        *self.standing.locked() = sink;
    }

    pub fn standing(&self) -> Sink {
        self.standing.locked().clone()
    }

    /// Whether the server has said so since this was last asked.
    pub fn have_tools_changed(&self) -> bool {
        self.have_tools_changed.swap(false, Ordering::Relaxed)
            | self.have_any_tools_changed.swap(false, Ordering::Relaxed)
    }

    pub fn announce_tools_changed(&self, has_handshake: bool) {
        if has_handshake {
            self.standing().offer(reply::notification(TOOLS_CHANGED, "{}"));
        }
        for (id, sink) in &*self.subscribers.locked() {
            sink.offer(reply::notification(TOOLS_CHANGED, &format!(r#"{{"_meta":{{"{SUBSCRIPTION_KEY}":{id}}}}}"#)));
        }
    }

    /// Answers a request with whatever its HTTP exchange came to.
    pub fn settle(&self, id: &Id, reply: Reply) {
        if let Some(pending) = self.take(id) {
            let _ = pending.reply.send(reply);
        }
    }

    /// For when a channel is gone, with every request on it.
    pub fn fail_all(&self, why: &str) {
        self.subscribers.locked().clear();
        for (id, Pending { reply, sink, .. }) in self.pending.locked().drain() {
            let event = reply::error(Some(&id), reply::INTERNAL, why).into();
            let _ = reply.send(Reply { sink: sink.unwrap_or_default(), head: None, event });
        }
    }

    /// `via` is the sink of the HTTP exchange that `event` came by.
    pub async fn route(&self, event: Event, via: Option<&Sink>, head: Option<Head>) {
        let Some(message) = event.message() else {
            return via.cloned().unwrap_or_default().send(event).await;
        };
        if message.opening() != Some(b'[') {
            return self.route_one(event, via, head).await;
        }
        let batch = message.whole(LONGEST_BATCH_BYTES).unwrap_or_default();
        let Ok(items) = serde_json::from_slice::<Vec<&RawValue>>(&batch) else { return discard(message) };
        for item in items {
            self.route_one(Payload::Small(batch.slice_ref(item.get().as_bytes())).into(), via, None).await;
        }
    }

    async fn route_one(&self, mut event: Event, via: Option<&Sink>, head: Option<Head>) {
        let Some(message) = &mut event.data else { return };
        let Some(envelope) = message.parse::<Envelope>().filter(|_| message.opening() == Some(b'{')) else {
            return discard(message);
        };
        let owner = match (&envelope.method, envelope.id()) {
            (Some(method), _) => self.observe(method, message),
            (None, Some(id)) => match self.take(&id) {
                Some(pending) => {
                    let sink = pending.sink.or_else(|| via.cloned()).unwrap_or_default();
                    let _ = pending.reply.send(Reply { sink, head, event });
                    // The request's task goes first, so that no later message overtakes its response.
                    return tokio::task::yield_now().await;
                }
                // With `via`, a client has resumed a stream that it had lost.
                None if id.is_own() || (self.standing().is_response() && !via.is_some_and(Sink::leads_somewhere)) => {
                    return;
                }
                None => None,
            },
            (None, None) => None,
        };
        let open = |sink: &Sink| sink.leads_somewhere();
        let any_request = || self.pending.locked().values().filter_map(|pending| pending.sink.clone()).find(open);
        let sink = via.cloned().filter(open).or(owner).or_else(|| Some(self.standing()).filter(open));
        sink.or_else(any_request).unwrap_or_default().send(event).await;
    }

    /// Returns the sink of the request that a notification is about.
    fn observe(&self, method: &str, message: &mut Payload) -> Option<Sink> {
        for flag in [&self.have_tools_changed, &self.have_any_tools_changed] {
            flag.fetch_or(method == TOOLS_CHANGED, Ordering::Relaxed);
        }
        let mut pending = self.pending.locked();
        let id_at = |path: &[&str]| reply::raw_at(message.small()?, path).and_then(Id::of);
        if method == "notifications/progress" {
            let token = id_at(&["params", "progressToken"]);
            let request = pending.values_mut().find(|pending| token.is_some() && pending.progress_token == token)?;
            reply::amend(message, &["params", "progress"], |progress| {
                if request.progress > 0.0 && progress.as_f64().is_some_and(|progress| progress <= request.progress) {
                    request.progress += PROGRESS_STEP;
                    *progress = request.progress.into();
                }
            });
            return request.sink.clone();
        }
        let request = pending.get(&id_at(&["params", "_meta", SUBSCRIPTION_KEY])?)?;
        if method == "notifications/subscriptions/acknowledged" && request.wants_tool_changes {
            reply::amend(message, &["params", "notifications"], |wanted| {
                wanted.as_object_mut().map(|wanted| wanted.insert("toolsListChanged".into(), true.into()));
            });
        }
        request.sink.clone()
    }
}

fn discard(message: &Payload) {
    let start = message.small().map(|bytes| one_line(&String::from_utf8_lossy(bytes), 200)).unwrap_or_default();
    super::log(format_args!("the server wrote something that is not a JSON-RPC message, which was dropped: {start}"));
}

//! A tool call, in its one fixed order: trust, the rules and the person, the content check, the preflight, the
//! credentials, and then the call.
//!
//! The rare steps are boxed, here and in the session, since each call's task would otherwise carry room for them all.

use std::sync::Arc;

use countersign_core::amendment::Takes;
use countersign_core::call::Origin;
use countersign_core::message::{Authority, Check, Choice};
use countersign_core::part::Part;
use countersign_gate::{Approval, ApprovedCall, Asked, Question, Refusal};
use countersign_home::locked::Locked;
use serde_json::json;

use super::catalog::Tool;
use super::held::{Requester, WaitingCall};
use super::posthog::{Hold, Store};
use super::proxy::Proxy;
use super::session::{Session, Turn};
use super::sink::Sink;
use super::switchboard::Reply;
use super::trust::State;
use super::wire::message::ToolCall;
use super::wire::payload::Payload;
use super::wire::{headers, reply};
use super::{Server, preflight};

const REPEATED: &str = "This call was made again while it waited for approval. It ran once, for both.";

struct Attempt {
    gate: Arc<Proxy>,
    session: Arc<Session>,
    call: Arc<ToolCall>,
    origin: Origin,
    tool: Option<Arc<Tool>>,
    /// Given up before any wait, so that later messages go by.
    turn: Turn,
}

pub async fn serve(session: Arc<Session>, call: Arc<ToolCall>, sink: Sink, turn: Turn) {
    let gate = session.gate.clone();
    let (origin, tool) = (gate.origin(session.conversation.as_deref()), gate.tool(&session, &call.tool));
    let mut callers = vec![Requester { session: session.clone(), call: call.clone(), sink, progress: 0.0 }];
    let mut attempt = Attempt { gate: gate.clone(), session, call, origin, tool, turn };
    for further_part in [None, Some(Part::HeldUpstream)] {
        let held = gate.holds.hold(callers);
        let decided = attempt.decide(&held, further_part).await;
        callers = gate.holds.release(&held);
        match decided {
            Ok(Some((server, approved))) => callers = attempt.forward(&server, approved, callers).await,
            Ok(None) => return,
            Err(refusal) => return refuse(callers, &refusal).await,
        }
        if callers.is_empty() {
            return;
        }
    }
    refuse(callers, &Refusal::Failed("the server still wants this tool approved".into())).await;
}

async fn refuse(callers: Vec<Requester>, refusal: &Refusal) {
    for Requester { call, sink, .. } in callers {
        sink.answer(reply::tool_error(&call.message, &refusal.to_string())).await;
    }
}

impl Attempt {
    fn question(&self) -> Question<'static> {
        self.gate.question(self.origin.clone(), &self.call.tool, self.call.args.clone(), self.tool.as_deref())
    }

    /// Records a refusal by one of the checks.
    fn refused(&self, check: Check, cause: impl ToString, server: Option<&Server>) -> Refusal {
        let (refusal, secrets) = (Refusal::by_check(check, cause), server.map(|server| server.credentials.known()));
        let question = Question { secrets: secrets.as_deref().map(Vec::as_slice), ..self.question() };
        match self.gate.sandbox() {
            Ok(sandbox) => sandbox.refuse(question, refusal),
            Err(_) => refusal,
        }
    }

    fn ask(&self, server: &Server, further_part: Option<Part>) -> Result<Asked, Refusal> {
        let checkpoint = match (&further_part, &self.call.round) {
            (Some(_), _) => None,
            (None, Some(state)) => Some(self.gate.round_checkpoint(state)),
            (None, None) => Some(crate::checkpoint()),
        };
        let secrets = server.credentials.known();
        Ok(self.gate.sandbox()?.ask(Question { secrets: Some(&secrets), further_part, checkpoint, ..self.question() }))
    }

    fn trusted(&self) -> Result<Arc<Server>, Refusal> {
        match self.gate.trust.state() {
            State::Trusted(server) => Ok(server),
            other => {
                Err(self.refused(Check::ServerTrust, other.explanation(&self.gate.name).unwrap_or_default(), None))
            }
        }
    }

    async fn look_up(&mut self, server: &Arc<Server>) -> &Tool {
        self.turn.give_up();
        self.tool.insert(Box::pin(self.gate.look_up(&self.session, server, &self.call.message, &self.call.tool)).await)
    }

    /// `None` if the call has joined another that was waiting.
    async fn decide(
        &mut self,
        held: &Arc<WaitingCall>,
        further_part: Option<Part>,
    ) -> Result<Option<(Arc<Server>, ApprovedCall)>, Refusal> {
        let gate = self.gate.clone();
        if let State::Asking = gate.trust.state() {
            self.turn.give_up();
            if gate.holds.join(held) {
                return Ok(None);
            }
            held.wait_for_person(gate.trust.settled()).await.ok_or(Refusal::Cancelled)?;
        }
        let server = self.trusted()?;
        let asked = match self.ask(&server, further_part)? {
            Asked::Allowed(approval) if approval.turns_on_definition() => {
                approval.with_definition(self.look_up(&server).await.definition.clone())
            }
            asked => asked,
        };
        let approval = match asked {
            Asked::Allowed(approval) => approval,
            Asked::Refused(refusal) => return Err(refusal),
            Asked::Pending(pending) => {
                self.turn.give_up();
                if gate.holds.join(held) {
                    return Ok(None);
                }
                let pending = pending.with_listing(gate.catalog.locked().digests());
                let pending = pending.taking(Takes { edit: false, note: self.call.message.params()["task"].is_null() });
                self.session.note_request();
                Box::pin(held.put_to_person(pending, gate.timeout)).await?
            }
        };
        self.origin = approval.request().origin.clone();
        let approval = self.pass_preflight(&server, held, approval).await?;
        match self.connect(&server, held, approval.by()).await {
            Ok(()) => Ok(Some((server, approval.spend()?))),
            Err(refusal) => Err(approval.refuse(refusal)),
        }
    }

    fn still_stands(&self, server: &Arc<Server>, held: &WaitingCall) -> Result<(), Refusal> {
        match self.gate.trust.trusts(server) {
            true if held.is_cancelled() => Err(Refusal::Cancelled),
            true => Ok(()),
            false => Err(Refusal::by_check(Check::ServerTrust, "the server's approval ended while the call waited")),
        }
    }

    async fn pass_preflight(
        &mut self,
        server: &Arc<Server>,
        held: &WaitingCall,
        approval: Approval,
    ) -> Result<Approval, Refusal> {
        match (self.still_stands(server, held).and_then(|()| self.gate.preflight_for(server)), server.url()) {
            (Err(refusal), _) => Err(approval.refuse(refusal)),
            (Ok(Some(preflight)), Some(url)) => {
                self.turn.give_up();
                approval.after_preflight(Box::pin(preflight::check(server, url, &preflight)).await)
            }
            (Ok(_), _) => Ok(approval),
        }
    }

    async fn connect(&mut self, server: &Arc<Server>, held: &WaitingCall, by: &Authority) -> Result<(), Refusal> {
        self.session.connect(server, &self.call.message).await?;
        // A new rule is pinned at once, and some arguments may have to travel as headers.
        let is_remembered = matches!(by, Authority::Person { choice: Choice::Session | Choice::Always, .. });
        let needs_schema =
            server.url().is_some() && self.call.message.is_stateless() && !self.session.is_mirrored(server);
        if self.tool.is_none() && (is_remembered || needs_schema) {
            self.look_up(server).await;
        }
        self.still_stands(server, held)
    }

    /// Sends the latest caller's request. Returns the callers if the server wants a person's approval of its own.
    async fn forward(
        &mut self,
        server: &Arc<Server>,
        approved: ApprovedCall,
        mut callers: Vec<Requester>,
    ) -> Vec<Requester> {
        let Some(Requester { session, call, sink, progress }) = callers.pop() else { return callers };
        let mut message = call.released_by(&approved).expect("a retry joins only the same call");
        if let Some(tool) = self.tool.as_ref().filter(|tool| !tool.marked.is_empty() && !session.is_mirrored(server)) {
            message = message.with_headers(headers::parameters(&tool.marked, &call.args));
        }
        let mut reply = session.exchange(server, &message, sink, std::mem::take(&mut self.turn), progress).await;
        if let Some(store) = Store::of(&self.gate, server)
            && let Some((hold, Reply { sink, .. })) = Hold::in_reply(&mut reply)
        {
            let again = async |sink| session.exchange(server, &message, sink, Turn::default(), progress).await;
            let result = match (hold, approved.by()) {
                (Hold::Forbidden(why), _) => Err(self.refused(Check::Upstream, why, Some(server))),
                (Hold::NeedsApproval, Authority::Person { choice, .. }) => {
                    Box::pin(store.with_lifted(&session, &call.tool, *choice, Box::pin(again(sink.clone())))).await
                }
                (Hold::NeedsApproval, _) => {
                    callers.push(Requester { session, call, sink, progress });
                    return callers;
                }
            };
            let refused = |refusal: Refusal| reply::tool_error(&call.message, &refusal.to_string()).into();
            reply = result.unwrap_or_else(|refusal| Some(Reply { sink, head: None, event: refused(refusal) }));
        }
        let Some(mut reply) = reply else {
            refuse(callers, &Refusal::Failed("its retry was cancelled while the tool ran".into())).await;
            return Vec::new();
        };
        if let Some((note, result)) = approved.for_the_model().zip(reply.event.data.as_mut()) {
            add_note(result, note);
        }
        self.note_round(&call, &approved, &reply);
        let copies: Vec<_> = callers.into_iter().map(|caller| (copy_for(&caller, &reply), caller.sink)).collect();
        session.deliver(&message, reply).await;
        for (copy, sink) in copies {
            sink.answer(copy).await;
        }
        Vec::new()
    }

    fn note_round(&self, call: &ToolCall, approved: &ApprovedCall, reply: &Reply) {
        let Some(result) = reply.event.data.as_ref().filter(|_| call.message.is_stateless()) else { return };
        if reply::value_at(result, &["result", "resultType"]) == "input_required" {
            let state = reply::value_at(result, &["result", "requestState"]);
            approved.pass_on(&self.gate.round_checkpoint(state.as_str().unwrap_or("")));
        }
    }
}

/// After the server's own content, which stays as it was spelt.
fn add_note(result: &mut Payload, note: &str) {
    const CONTENT: [&str; 2] = ["result", "content"];
    let with_note = result.small().and_then(|bytes| {
        let items = reply::raw_at(bytes, &CONTENT)?.get().strip_prefix('[')?.strip_suffix(']')?;
        let comma = if items.trim().is_empty() { "" } else { "," };
        reply::spliced(bytes, &CONTENT, &format!("[{items}{comma}{}]", json!({ "type": "text", "text": note })))
    });
    if let Some(with_note) = with_note {
        *result = with_note;
    }
}

/// For an earlier request of the same call, in case its client is still waiting. It must not read as a second run.
fn copy_for(caller: &Requester, reply: &Reply) -> String {
    let mut result = reply.event.data.as_ref().map(|data| reply::value_at(data, &["result"])).unwrap_or_default();
    match result.get_mut("content").and_then(|content| content.as_array_mut()) {
        Some(content) => content.push(json!({ "type": "text", "text": REPEATED })),
        None => return reply::tool_error(&caller.call.message, &format!("{REPEATED} The later call has the result.")),
    }
    reply::result(&caller.call.message, result)
}

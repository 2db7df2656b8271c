//! One call of the agent's, from its request to the response or to the editor.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use countersign_agents::running::Running;
use countersign_core::agent_check::AgentCheck;
use countersign_core::arguments::Arguments;
use countersign_core::call::{Action, Naming, Origin};
use countersign_core::message::Request;
use countersign_gate::{Approval, ApprovedCall, Asked, Question, Refusal, Sandbox};
use countersign_home::locked::Locked;
use countersign_mcp::wire::message::could_be_read_as;
use countersign_mcp::wire::reply;
use serde_json::json;
use serde_json::value::RawValue;

use super::conversation::Conversation;
use super::options::Options;
use super::permission::{Permission, UNSEEN_ARGUMENTS};
use super::proxy::Proxy;
use super::reading::Reading;
use super::wire::{self, Id, Members, Message};
use super::{editor_calls, mcp_names, steps};
use crate::checkpoints::{self, SAME_TURN};

const PERMISSION: &str = "session/request_permission";
const REQUEST_CANCELLED: i32 = -32800;

pub fn is_call(message: &Message<'_>) -> bool {
    message.method.as_deref().is_some_and(|method| could_be_read_as(method, PERMISSION) || editor_calls::is_one(method))
}

/// A request of the agent's that the editor has not seen.
pub struct Held {
    pub id: Id,
    pub session: Option<String>,
    text: String,
    /// `None` unless it asks for permission.
    options: Option<Options>,
    is_cancelled: AtomicBool,
}

/// The requests that wait for a person.
#[derive(Default)]
pub struct Holds(Mutex<Vec<Arc<Held>>>);

impl Holds {
    pub fn cancel(&self, is_meant: impl Fn(&Held) -> bool) {
        self.0
            .locked()
            .iter()
            .filter(|held| is_meant(held))
            .for_each(|held| held.is_cancelled.store(true, Ordering::Relaxed));
    }
}

struct Attempt {
    proxy: Arc<Proxy>,
    conversation: Arc<Conversation>,
    held: Arc<Held>,
    reading: Reading,
    tool_call: Option<String>,
    /// An MCP gate will see this call too.
    has_gate: bool,
}

pub fn begin(proxy: &Arc<Proxy>, message: &Message<'_>) {
    let (Some(id), Some(method)) = (message.id.clone(), message.method.as_deref()) else {
        return super::log("a call from the agent was dropped: it has no id");
    };
    let conversation = proxy.conversation_of(message);
    let mode_ids = conversation.as_ref().map_or(&[][..], |conversation| &conversation.mode_ids);
    let offered = || Options::among(message.param("options").map_or("", RawValue::get), mode_ids);
    let (session, options) = (message.text_param("sessionId"), could_be_read_as(method, PERMISSION).then(offered));
    let held =
        Arc::new(Held { id, session, text: message.text.to_owned(), options, is_cancelled: AtomicBool::new(false) });
    let conversation =
        conversation.or_else(|| Conversation::unannounced(proxy.peer(), held.session.clone()?).map(Arc::new));
    let begun = match conversation.zip(message.params) {
        Some((conversation, params)) => Attempt::start(proxy, conversation, &held, method, params),
        None => Err(Refusal::BadInput("the request has no \"sessionId\"".into())),
    };
    if let Err(refusal) = begun {
        held.refuse(proxy, &refusal);
    }
}

impl Held {
    fn is_cancelled(&self) -> bool {
        self.is_cancelled.load(Ordering::Relaxed)
    }

    fn forward(&self, proxy: &Proxy, _approved: ApprovedCall) {
        self.let_through(proxy);
    }

    /// Where the agent offers no plain yes, the person picks among its options in the editor.
    fn let_through(&self, proxy: &Proxy) {
        match self.options.as_ref().and_then(|options| options.yes.as_ref()) {
            Some(yes) => {
                let selected = json!({ "outcome": { "outcome": "selected", "optionId": yes } });
                proxy.to_agent.respond(&self.id, &wire::result(&self.id, &selected));
            }
            None => wire::to_editor(&self.text),
        }
    }

    fn refuse(&self, proxy: &Proxy, refusal: &Refusal) {
        let (words, is_cancelled) = (refusal.to_string(), matches!(refusal, Refusal::Cancelled));
        let response = match &self.options {
            Some(options) => {
                let outcome = match options.no.as_ref().filter(|_| !is_cancelled) {
                    Some(no) => json!({ "outcome": "selected", "optionId": no }),
                    None => json!({ "outcome": "cancelled" }),
                };
                // ACP has no field for a reason. These are where PostHog Code's agent looks for one.
                wire::result(
                    &self.id,
                    &json!({ "outcome": outcome, "_meta": { "message": words, "customInput": words } }),
                )
            }
            None => {
                reply::error(Some(&self.id), if is_cancelled { REQUEST_CANCELLED } else { reply::INTERNAL }, &words)
            }
        };
        super::log(&words);
        proxy.to_agent.respond(&self.id, &response);
    }
}

/// With the id of its tool call. `None` if it is a choice that only the editor can show.
fn read_permission(
    conversation: &Conversation,
    params: &RawValue,
) -> Result<Option<(Reading, Option<String>)>, Refusal> {
    let (whole, members) = (Arguments::parse(params.get())?, Members::of(Some(params)));
    let Conversation { peer, setup, .. } = conversation;
    let subject = Members::of(members.get("subject").map_err(Refusal::BadInput)?);
    let text = |name| subject.text(name).ok().flatten();
    let patch = match (peer.is_version_2, text("type").as_deref(), text("command").zip(text("cwd"))) {
        (false, ..) => members.get("toolCall"),
        (true, Some("tool_call"), _) => subject.get("toolCall"),
        (true, Some("command"), Some((command, cwd))) => {
            let args = Arguments::from_strings([("command", command.as_str()), ("cwd", cwd.as_str())])?;
            return Ok(Some((Reading::shell(command, Some(cwd), args), text("toolCallId"))));
        }
        _ => Ok(None),
    };
    let Some(patch) = patch.map_err(Refusal::BadInput)? else {
        return Ok(Some((Reading::unknown(&whole.string("title").unwrap_or_default(), whole), None)));
    };
    let call = conversation.tool_calls.locked().completed_by(patch);
    let permission = Permission { agent: peer.name, directory: &setup.directory, call: &call };
    if permission.is_a_choice() {
        return Ok(None);
    }
    Ok(Some((permission.read()?, call.id.clone())))
}

impl Attempt {
    fn start(
        proxy: &Arc<Proxy>,
        conversation: Arc<Conversation>,
        held: &Arc<Held>,
        method: &str,
        params: &RawValue,
    ) -> Result<(), Refusal> {
        let read = match held.options {
            Some(_) => read_permission(&conversation, params)?,
            None => Some((editor_calls::read(method, params)?, None)),
        };
        let Some((mut reading, tool_call)) = read else {
            wire::to_editor(&held.text);
            return Ok(());
        };
        if !conversation.is_announced {
            reading = reading.doubted("the editor did not open this conversation, so its project is not known");
        }
        let (proxy, held) = (proxy.clone(), held.clone());
        let mut attempt = Self { proxy: proxy.clone(), conversation, held, reading, tool_call, has_gate: false };
        let sandbox = proxy.sandbox()?;
        let origin = attempt.conversation.origin(sandbox)?;
        mcp_names::recover(&attempt.conversation, Running(sandbox.folder()), &origin, &mut attempt.reading);
        if attempt.is_left_to_its_gate(sandbox, &origin) {
            attempt.held.let_through(&proxy);
            return Ok(());
        }
        match attempt.ask(sandbox, origin) {
            Asked::Allowed(approval) => attempt.finish(Ok(approval)),
            Asked::Refused(refusal) => return Err(refusal),
            Asked::Pending(pending) => {
                let held = attempt.held.clone();
                proxy.holds.0.locked().push(held.clone());
                held.is_cancelled.fetch_or(attempt.conversation.is_cancelled(), Ordering::Relaxed);
                pending.wait_then(proxy.timeout, move || held.is_cancelled(), |answer| attempt.finish(answer));
            }
        }
        Ok(())
    }

    /// Where the agent hides an MCP call's arguments, the gate that this front put before the server asks with them.
    fn is_left_to_its_gate(&mut self, sandbox: &Sandbox, origin: &Origin) -> bool {
        let Action::Mcp(tool) = &mut self.reading.call.action else { return false };
        let is_named_exactly = tool.naming == Naming::Exact;
        self.has_gate = Running(sandbox.folder()).consult_gate(&origin.project.id, tool);
        let is_ours = is_named_exactly && self.conversation.setup.servers.contains(&tool.server);
        self.has_gate && is_ours && self.reading.doubt == Some(UNSEEN_ARGUMENTS)
    }

    fn ask(&self, sandbox: &Arc<Sandbox>, origin: Origin) -> Asked {
        let question = self.reading.question(origin);
        if self.held.options.is_some() {
            let checkpoint = Some(checkpoints::permission(&question.origin));
            let origin = question.origin.clone();
            return match sandbox.ask(Question { checkpoint, is_step_of: Some(&steps::restates), ..question }) {
                Asked::Allowed(approval) if self.asks_despite_a_rule(&approval) => {
                    let why = "the agent's hook let it through by a rule, and the agent asks all the same".into();
                    sandbox.ask(Question {
                        agent_check: Some(AgentCheck::SafetyPrompt(why)),
                        ..self.reading.question(origin)
                    })
                }
                other => other,
            };
        }
        let checkpoint = Some(checkpoints::editor(&question.origin).as_step(steps::name(&question.call.action)));
        let carries_out = |step: &Request, earlier: &Request| {
            steps::carries_out(step, &self.reading.edits, earlier, &self.conversation.edits_of(earlier))
        };
        sandbox.ask(Question { checkpoint, is_step_of: Some(&carries_out), ..question })
    }

    /// Claude Code skips its routine prompt after its hook's yes, so one that still comes is there for safety.
    fn asks_despite_a_rule(&self, approval: &Approval) -> bool {
        self.conversation.peer.name == "claude" && approval.has_passed_a_checkpoint() && approval.is_by_rules()
    }

    fn finish(self, answer: Result<Approval, Refusal>) {
        self.proxy.holds.0.locked().retain(|other| !Arc::ptr_eq(other, &self.held));
        match answer.and_then(Approval::spend) {
            Ok(approved) => {
                self.pass_on(&approved);
                self.held.forward(&self.proxy, approved);
            }
            Err(refusal) => self.held.refuse(&self.proxy, &refusal),
        }
    }

    fn pass_on(&self, approved: &ApprovedCall) {
        let (origin, first) = (&approved.request().origin, approved.first_request().id);
        if self.has_gate {
            approved.pass_on(&countersign_mcp::checkpoint());
        }
        if self.held.options.is_some() {
            self.conversation.note_permitted(first, self.tool_call.clone(), self.reading.edits.clone());
            approved.pass_on(&checkpoints::editor(origin));
            if self.conversation.peer.is_hooked() && first == approved.request().id {
                approved.pass_on(&checkpoints::hooks(origin, SAME_TURN));
            }
        } else if approved.request().call.action.kind() != "read"
            && let Ok(sandbox) = self.proxy.sandbox()
        {
            // A call that has had its effect is past its permission request.
            sandbox.forget_earlier(&checkpoints::permission(origin), Some(first));
        }
    }
}

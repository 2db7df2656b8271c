//! What an agent says between its calls: that its turn has ended, a question, or a plan.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::time::Duration;

use countersign_core::arguments::Arguments;
use countersign_core::call::Action;
use countersign_core::text::is_among;
use countersign_core::turn::{Ending, Proposal, Question};
use serde_json::{Value, json};

use super::{HookEvent, Payload, SeenCall};
use crate::document::items;
use crate::environment::Options;

/// Claude Code, Qwen Code and Copilot CLI end the turn all the same after this many replies in a row.
pub const IN_A_ROW: u64 = 8;

/// The events at which a refusal would be taken for the next instruction, or for the result of a call that has run.
const ENDS: &str = "Stop AfterAgent agentStop stop session.idle AfterTool PostToolUse PostToolUseFailure postToolUse";
/// The tools by which agents ask something that no hook can answer.
const ASKING_TOOLS: &str = "ask_user clarify question request_user_input \
                            message_userrequest_user_input request_user_input_async";
/// With one of these, an editor or an app shows the conversation.
const SERVING_WORDS: [&str; 7] =
    ["app-server", "acp", "--acp", "--experimental-acp", "--input-format", "--server", "serve"];
/// Comes before a reply, for an agent that shows its model the text as a hook's.
pub(super) const REPLY_BEGINS: &str = "The user has read your last message in Countersign, and replies:\n";
const TRANSCRIPT_END: u64 = 256 << 10;
const TRANSCRIPT_LOOKS: u32 = 20;
const LOOK_EVERY: Duration = Duration::from_millis(50);

pub struct TurnEnd {
    pub ending: Ending,
    pub message: String,
    /// How many replies in a row it heeds. With none, the person is only told.
    pub most_replies: u64,
    /// It went on from a hook's reply, and not from a prompt.
    pub follows_a_reply: bool,
}

impl Payload<'_> {
    pub fn ended(&self, ending: Ending, message: Option<String>, most_replies: u64) -> HookEvent {
        // A subagent's end is not that of its conversation.
        if self.text(&["agent_id", "agentId", "parentAgentId"]).is_some() {
            return HookEvent::Other;
        }
        let follows_a_reply = self.get("stop_hook_active") == Some(true);
        HookEvent::Ended(TurnEnd { ending, message: message.unwrap_or_default(), most_replies, follows_a_reply })
    }

    /// The event that Claude Code brought in.
    pub fn stopped(&self, most_replies: u64) -> HookEvent {
        self.ended(Ending::Done, self.text(&["last_assistant_message"]), most_replies)
    }

    /// Whether there is nothing left to refuse.
    pub fn comes_afterwards(&self) -> bool {
        match self.event().as_str() {
            // Copilot CLI names no event.
            "" => self.has("stopReason") && self.tool().is_none(),
            event => is_among(ENDS, event),
        }
    }

    /// Copilot CLI may write it only after it has started the hook.
    pub(super) fn last_message_in_transcript(&self) -> Option<String> {
        let path = self.text(&["transcriptPath", "transcript_path"])?;
        (0..TRANSCRIPT_LOOKS).find_map(|look| {
            std::thread::sleep(LOOK_EVERY * look.min(1));
            closing_message(&path)
        })
    }

    /// Whether the person may be using the conversation somewhere that is no terminal.
    pub fn is_in_an_editor(&self) -> bool {
        let options = Options::of_hooks_agent();
        matches!(self.agent, "cursor" | "vscode") || SERVING_WORDS.iter().any(|word| options.has(word))
    }
}

/// From a transcript in the form that Copilot CLI and VS Code write.
fn closing_message(path: &str) -> Option<String> {
    let mut file = File::open(path).ok()?;
    file.seek(SeekFrom::Start(file.metadata().ok()?.len().saturating_sub(TRANSCRIPT_END))).ok()?;
    let mut end = Vec::new();
    file.take(TRANSCRIPT_END).read_to_end(&mut end).ok()?;
    let mut lines = end.rsplit(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice::<Value>(line).ok());
    // One from before the last prompt is of an earlier turn, and one that calls a tool did not end this.
    let last = lines.find(|line| line["type"] == "assistant.message" || line["type"] == "user.message")?;
    let is_closing = last["type"] == "assistant.message" && items(&last["data"]["toolRequests"]).is_empty();
    last["data"]["content"].as_str().filter(|_| is_closing).map(str::to_owned)
}

impl SeenCall {
    /// What it asks, if it is a question that only the agent's terminal can answer.
    pub fn question_in_terminal(&self) -> Option<String> {
        let asks = matches!(&self.call.action, Action::Tool { name } if is_among(ASKING_TOOLS, name));
        asks.then(|| asked_in(&self.call.args))
    }
}

/// The questions or the plan in a tool's arguments.
pub(super) fn asked_in(args: &Arguments) -> String {
    let args: Value = serde_json::from_str(args.as_str()).unwrap_or_default();
    let text = |one: &Value| {
        ["question", "title", "message", "plan"].iter().find_map(|key| Some(one[key].as_str()?.to_owned()))
    };
    items(&args["questions"]).iter().chain([&args]).filter_map(text).collect::<Vec<_>>().join("\n")
}

/// Of Claude Code's `AskUserQuestion`. `None` for a form that a dialog could not show whole.
pub(super) fn questions(args: &Arguments) -> Option<Action> {
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let proposal = |option: &Value| {
        Some(Proposal { label: text(&option["label"])?, description: text(&option["description"]).unwrap_or_default() })
    };
    let question = |one: &Value| {
        Some(Question {
            text: text(&one["question"])?,
            header: text(&one["header"]).unwrap_or_default(),
            is_multiple: one["multiSelect"] == true,
            options: items(&one["options"]).iter().map(proposal).collect::<Option<_>>()?,
        })
    };
    let args: Value = serde_json::from_str(args.as_str()).ok()?;
    let questions: Vec<_> = items(&args["questions"]).iter().map(question).collect::<Option<_>>()?;
    Question::can_be_shown(&questions).then_some(Action::Question { questions })
}

/// Its arguments with the person's answers, one a line, in the place of any that the model gave itself.
pub fn with_answers(args: &Arguments, questions: &[Question], lines: &str) -> Option<Arguments> {
    let mut input: Value = serde_json::from_str(args.as_str()).ok()?;
    let answers = questions.iter().map(|question| question.text.as_str()).zip(lines.split('\n'));
    input["answers"] = Value::from_iter(answers);
    input.as_object_mut()?.remove("annotations");
    Arguments::parse(&input.to_string()).ok().filter(|_| lines.split('\n').count() == questions.len())
}

pub(super) fn go_on(instruction: &str) -> String {
    let reason = format!("{REPLY_BEGINS}{instruction}");
    format!("{}\n", json!({ "decision": "block", "reason": reason }))
}

/// `refusal`, which is one object of JSON, with the end of the turn too.
pub(super) fn halting(refusal: &str) -> String {
    let mut output: Value = serde_json::from_str(refusal).unwrap_or_default();
    output["continue"] = false.into();
    output["stopReason"] = "You stopped this conversation in Countersign.".into();
    format!("{output}\n")
}

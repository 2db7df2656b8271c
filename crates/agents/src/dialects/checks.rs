//! An agent's own checks, which a yes from the gate must not weaken.

use countersign_core::call::{Action, Call};

use super::{Payload, SeenCall};

pub struct Checks {
    pub prompts: Prompts,
    /// Whether they are on for a call. `None` for an agent that does not tell, and so cannot be left to decide.
    pub are_on: Option<fn(&Payload<'_>) -> bool>,
}

impl Checks {
    pub const UNSEEN: Checks = Checks { prompts: Prompts::OutOfReach, are_on: None };
}

/// When a hook hears of the agent's own prompt for a call.
#[derive(Clone, Copy, PartialEq)]
pub enum Prompts {
    BeforeTheCall,
    AfterTheCall,
    /// After it, and in other words, such as once for each file.
    InSteps,
    /// No hook can answer one.
    OutOfReach,
}

/// What the checks make of one call.
#[derive(Clone, Default)]
pub struct OwnChecks {
    /// The person's yes to a call covers a prompt only in the same mode.
    pub mode: String,
    /// Why the agent would take care over it, for the person.
    pub caution: Option<String>,
    pub lifted_by: LiftedBy,
}

/// Whose yes the agent may hear of, since it then skips its own checks.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum LiftedBy {
    #[default]
    Rule,
    /// A rule's only if the call changes nothing.
    RuleIfItReads,
    Person,
    Nobody,
}

/// A prompt that the agent is about to show.
pub struct Prompt {
    pub seen: Box<SeenCall>,
    pub kind: PromptKind,
}

pub enum PromptKind {
    /// Nothing has told the agent that the call is allowed.
    Routine,
    /// With why it asks.
    Safety(String),
    /// Routine, unless a rule allows the call. The agent has then had its yes, and asks all the same, for this reason.
    Either(String),
    /// It comes for every call, whether or not the agent would show it.
    Step,
}

/// Whether an entry of an agent's permission lists, `Tool` or `Tool(pattern)`, may name the call. In doubt it does.
pub fn may_name(entry: &str, seen: &SeenCall) -> bool {
    let plain = |text: &str| text.to_lowercase().replace(['"', '\'', '\\'], "");
    let (entry, Call { action, args }) = (plain(entry), &seen.call);
    let (tool, pattern) = entry.split_once('(').unwrap_or((&entry, ""));
    let kinds = [
        ("shell", &["bash", "shell", "monitor"][..]),
        ("write", &["edit", "write", "replace"]),
        ("read", &["read", "grep", "glob", "list", "view"]),
        ("fetch", &["fetch", "url"]),
    ];
    let kind = kinds.iter().find(|(_, names)| !tool.starts_with("mcp") && names.iter().any(|name| tool.contains(name)));
    let has_all = |text: &str, pattern: &str| {
        let text = plain(text);
        let is_there = |word: &str| match word.contains('*') {
            true => word.split('*').all(|piece| text.contains(piece)),
            false => {
                ["", "domain", "mcp"].contains(&word)
                    || text.split(|c: char| !c.is_alphanumeric()).any(|own| own == word)
            }
        };
        pattern.contains(['{', '[', '?']) || pattern.split(|c: char| !c.is_alphanumeric() && c != '*').all(is_there)
    };
    match (kind.map(|(kind, _)| *kind), action) {
        (_, Action::Mcp(mcp)) => has_all(&format!("{} {}", mcp.server, mcp.tool), &entry),
        (_, Action::Tool { name }) => has_all(&format!("{name} {} {}", name.replace('_', ""), args.as_str()), &entry),
        (Some("shell"), Action::Shell { command, .. }) => has_all(command, pattern),
        // Agents apply their entries for files and hosts to commands too.
        (Some(kind), _) if kind == action.kind() || (action.kind() == "shell" && !pattern.is_empty()) => {
            has_all(&format!("{} {} {}", seen.asker.directory.display(), action.subject(), args.as_str()), pattern)
        }
        (None, _) => tool.contains('*') && has_all("", tool),
        _ => false,
    }
}

/// Whether an entry of an allow list takes in every command, so that the agent checks none.
pub fn allows_any_command(entry: &str) -> bool {
    let (tool, pattern) = entry.split_once('(').unwrap_or((entry, ""));
    let is_shell = ["bash", "powershell", "shell", "shelltool", "run_shell_command", "*"]
        .contains(&tool.trim().to_lowercase().as_str());
    is_shell && !pattern.contains(char::is_alphanumeric)
}

//! The shipped defaults: what is harmless enough not to ask about.
//!
//! They give way to every stricter rule, and a hook gives no opinion on what they cover.

use crate::arguments::Arguments;
use crate::call::Origin;
use crate::part::inside;
use crate::text::is_among;

/// An agent's tools for its own notes, plans and subagents. What a subagent does is held call by call.
const BOOKKEEPING_TOOLS: &str = "TodoWrite TodoRead TaskCreate TaskUpdate TaskGet TaskList TaskOutput TaskStop BashOutput \
                                 KillShell ToolSearch AskUserQuestion EnterPlanMode ExitPlanMode Agent Task ListAgents \
                                 ReportFindings StructuredOutput update_plan request_user_input write_todos \
                                 update_topic ask_user enter_plan_mode exit_plan_mode list_background_processes \
                                 read_background_output todo_write ask_user_question tool_search list_agents todo clarify \
                                 skills_list report_intent update_todo read_bash list_bash stop_bash todowrite todoread \
                                 question TeamCreate TeamDelete spawn_agent wait_agent send_input resume_agent \
                                 close_agent list_agent_models request_user_input_async send_message_to_user_async \
                                 task read_agent agent get_goal invalid skill_view";

/// Codex puts a tool's namespace before its name. Alone, `send_message` is Hermes's tool that writes to other people.
const NAMESPACED_TOOLS: [(&str, &str); 5] = [
    ("clock", "curr_time sleep"),
    ("collaboration", "spawn_agent wait_agent list_agents send_message followup_task interrupt_agent stop_agent"),
    ("multi_agent_v1", "spawn_agent wait_agent send_input resume_agent close_agent"),
    ("goals", "get_goal create_goal update_goal"),
    ("message_user", "request_user_input"),
];

/// By these, SQLite reaches other files than its database.
const SQL_BEYOND_THE_DATABASE: [&str; 6] = ["attach", "vacuum", "load_extension", "readfile", "writefile", "fsdir"];

pub fn is_bookkeeping(tool: &str, args: &Arguments) -> bool {
    let is_namespaced =
        |(namespace, names): &(&str, &str)| tool.strip_prefix(namespace).is_some_and(|name| is_among(names, name));
    match tool {
        // Copilot's notes on the conversation.
        "sql" => args.string("query").map(|query| query.to_lowercase()).is_some_and(|query| {
            let mut words = query.split(|c: char| !c.is_ascii_alphabetic() && c != '_');
            !words.any(|word| SQL_BEYOND_THE_DATABASE.contains(&word))
        }),
        // Hermes's other actions type into a running command, or end it.
        "process" => args.string("action").is_some_and(|action| is_among("list poll log wait", &action)),
        // A teammate has a name. An address leads to another conversation, which may not be gated.
        "SendMessage" => {
            ["to", "recipient"].iter().filter_map(|key| args.string(key)).all(|to| !to.contains([':', '/']))
        }
        // A subagent on another machine would not pass this gate.
        _ if args.string("isolation").is_some_and(|place| place != "worktree") => false,
        _ => is_among(BOOKKEEPING_TOOLS, tool) || NAMESPACED_TOOLS.iter().any(is_namespaced),
    }
}

/// Not where the "project" is the home folder, or a folder above it.
pub fn applies_in(origin: &Origin) -> bool {
    let root = &origin.project.root;
    root != "/" && origin.user_home.as_ref().is_none_or(|home| inside(root, home).is_none())
}

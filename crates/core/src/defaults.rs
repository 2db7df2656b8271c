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
                                 question";

pub fn is_bookkeeping(tool: &str, args: &Arguments) -> bool {
    // A subagent on another machine would not pass this gate.
    is_among(BOOKKEEPING_TOOLS, tool) && args.string("isolation").is_none_or(|place| place == "worktree")
}

/// Not where the "project" is the home folder, or a folder above it.
pub fn applies_in(origin: &Origin) -> bool {
    let root = &origin.project.root;
    root != "/" && origin.user_home.as_ref().is_none_or(|home| inside(root, home).is_none())
}

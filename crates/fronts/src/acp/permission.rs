//! Translates a permission request. ACP has no field for a tool's name and requires none for its input, so each agent
//! says these in its own way, or not at all.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use countersign_agents::dialects::names;
use countersign_core::arguments::Arguments;
use countersign_core::call::{Access, Action, McpTool, Naming};
use countersign_gate::Refusal;
use serde_json::Value;

use super::reading::{Edit, Reading, line_of};
use super::tool_call::ToolCall;

/// Their prompts are how the person takes part in the conversation: the answer is a choice, not a yes.
const CONVERSATION_TOOLS: [&str; 6] =
    ["AskUserQuestion", "EnterPlanMode", "ExitPlanMode", "ask_user_question", "enter_plan_mode", "exit_plan_mode"];
const SHELL_TOOLS: [&str; 6] = ["Bash", "bash", "shell", "run_shell_command", "exec_command", "terminal"];
const FOLDER_KEYS: [&str; 4] = ["cwd", "directory", "dir_path", "workdir"];
/// The rest of a shell tool's input that changes nothing about what runs.
const INERT_KEYS: [&str; 7] =
    ["command", "description", "timeout", "timeout_ms", "is_background", "run_in_background", "call_id"];
const PATH_KEYS: [&str; 5] = ["file_path", "path", "filePath", "absolute_path", "notebook_path"];

pub const UNSEEN_ARGUMENTS: &str = "the agent does not show this call's exact arguments";

/// A tool call that an agent asks leave for.
pub struct Permission<'a> {
    pub agent: &'a str,
    /// The conversation's folder.
    pub directory: &'a Path,
    pub call: &'a ToolCall,
}

impl Permission<'_> {
    fn tool_name(&self) -> Option<String> {
        let ToolCall { meta, id, .. } = self.call;
        let in_id = id.as_deref().filter(|_| self.agent == "gemini").and_then(|id| Some(id.rsplit_once("__")?.0));
        let in_meta = meta["toolName"].as_str().or(meta["claudeCode"]["toolName"].as_str());
        in_meta.or(in_id).map(str::to_owned).or_else(|| self.call.text("name"))
    }

    /// It asks a question, or which mode to go on in. Only the agent's own client can show that.
    pub fn is_a_choice(&self) -> bool {
        self.call.get("kind") == "switch_mode"
            || self.call.meta["codeToolKind"] == "question"
            || self.tool_name().is_some_and(|name| CONVERSATION_TOOLS.contains(&name.as_str()))
    }

    pub fn read(&self) -> Result<Reading, Refusal> {
        let input = self.call.fields.get("rawInput").filter(|input| input.get().starts_with('{'));
        let input = input.map(|input| Arguments::parse(input.get())).transpose()?;
        if let Some(reading) = input.as_ref().and_then(|input| self.codexs_mcp_call(input)) {
            return Ok(reading);
        }
        let name = self.tool_name();
        let reading = match (self.mcp_tool(name.as_deref()), self.call.text("kind").as_deref(), &input) {
            (Some(tool), _, Some(input)) => Some(Reading::new(Action::Mcp(tool), input.clone())),
            (Some(tool), _, None) => {
                Some(Reading::new(Action::Mcp(tool), self.as_it_came()?).doubted(UNSEEN_ARGUMENTS))
            }
            (None, Some("execute"), Some(input)) => self.shell(name.as_deref(), input),
            (None, Some("execute"), None) if self.agent == "gemini" => self.geminis_shell(name.as_deref()),
            (None, Some(kind @ ("read" | "search" | "edit" | "delete" | "move")), _) => {
                self.files(kind, input.as_ref())?
            }
            (None, Some("fetch"), Some(input)) => {
                input.string("url").map(|url| Reading::new(Action::Fetch { url }, input.clone()))
            }
            _ => None,
        };
        let is_other_kind =
            !matches!(self.call.text("kind").as_deref(), Some("execute" | "read" | "edit" | "delete" | "move"));
        Ok(match (reading, name, input) {
            (Some(reading), ..) => reading,
            (None, Some(name), Some(input)) if is_other_kind => Reading::new(Action::Tool { name }, input),
            (None, name, _) => {
                Reading::unknown(&name.or_else(|| self.call.text("title")).unwrap_or_default(), self.as_it_came()?)
            }
        })
    }

    fn as_it_came(&self) -> Result<Arguments, Refusal> {
        Ok(Arguments::parse(&countersign_core::to_json(&self.call.fields))?)
    }

    fn mcp_tool(&self, name: Option<&str>) -> Option<McpTool> {
        let exact = &self.call.meta["gemini-cli"]["mcp"];
        match exact["server_name"].as_str().zip(exact["tool_name"].as_str()) {
            Some((server, tool)) => Some(McpTool::new(server, tool, Naming::Exact)),
            None => Some(names::split(name?.strip_prefix("mcp__")?, Naming::ToolRewritten)),
        }
    }

    fn codexs_mcp_call(&self, input: &Arguments) -> Option<Reading> {
        (self.call.meta["is_mcp_tool_call"] == true).then_some(())?;
        let tool = McpTool::new(input.string("server")?, input.string("tool")?, Naming::Exact);
        let args = input.pointer("/arguments").filter(|args| *args != "null").unwrap_or("{}");
        Some(Reading::new(Action::Mcp(tool), Arguments::parse(args).ok()?))
    }

    fn shell(&self, name: Option<&str>, input: &Arguments) -> Option<Reading> {
        let words = || serde_json::from_str::<Vec<String>>(input.pointer("/command")?).ok();
        let command = input.string("command").or_else(|| Some(line_of(&words()?)))?;
        let folders: Vec<_> = FOLDER_KEYS.iter().filter_map(|key| input.string(key)).collect();
        let is_understood = |key: &String| INERT_KEYS.contains(&key.as_str()) || FOLDER_KEYS.contains(&key.as_str());
        let is_exact = name.is_none_or(|name| SHELL_TOOLS.contains(&name))
            && folders.len() < 2
            && input.fields().keys().all(is_understood);
        let reading = Reading::shell(command, folders.into_iter().next(), input.clone());
        Some(match self.agent {
            _ if !is_exact => reading.doubted("the agent passes more than a command and its folder"),
            "hermes" => reading.doubted("the agent does not say in which folder it runs"),
            _ => reading,
        })
    }

    /// Gemini CLI's title is the command, and its first text begins with the folder in square brackets.
    fn geminis_shell(&self, name: Option<&str>) -> Option<Reading> {
        let (command, content) = (self.call.text("title")?, self.call.get("content"));
        let details = content[0]["content"]["text"].as_str().filter(|_| name == Some("run_shell_command"))?;
        let after_folder = details.strip_suffix(" [background]").unwrap_or(details);
        let folder = match after_folder.split_once(']')? {
            // Without a folder of its own, it runs in the conversation's.
            (start, _) if start.starts_with("[current working directory ") => None,
            // The model chooses the folder's name and the description, so a second bracket could belong to either.
            (start, rest) if !rest.contains(']') => Some(start.strip_prefix("[in ")?),
            _ => return None,
        };
        let args = Arguments::from_strings([("command", command.as_str()), ("details", details)]).ok()?;
        Some(Reading::shell(command, folder.map(str::to_owned), args))
    }

    /// Every file that any field names, since they need not agree.
    fn files(&self, kind: &str, input: Option<&Arguments>) -> Result<Option<Reading>, Refusal> {
        let diffs: Vec<_> = self.call.list("content").into_iter().filter(|item| item["type"] == "diff").collect();
        let changes = diffs.iter().flat_map(|diff| diff["changes"].as_array().into_iter().flatten());
        let locations = self.call.list("locations");
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let listed = diffs
            .iter()
            .chain(changes)
            .chain(&locations)
            .flat_map(|item| [text(&item["path"]), text(&item["oldPath"])]);
        let mut seen = HashSet::new();
        let in_input = PATH_KEYS.iter().map(|key| input?.string(key));
        let paths: Vec<_> =
            in_input.chain(listed).flatten().filter(|path| seen.insert(self.directory.join(path))).collect();
        let is_one_file = paths.len() == 1;
        let access = if matches!(kind, "read" | "search") { Access::Read } else { Access::Write };
        let Some(action) = access.to(paths) else { return Ok(None) };
        let edit = |diff: &Value| {
            Some(Edit { path: text(&diff["path"])?, old: text(&diff["oldText"]), new: text(&diff["newText"])? })
        };
        let edits: Vec<_> = diffs.iter().filter_map(edit).collect();
        // Hermes wraps an edit's arguments.
        let unwrapped = input.and_then(|input| Arguments::parse(input.pointer("/arguments")?).ok());
        let input = unwrapped.as_ref().filter(|_| self.agent == "hermes").or(input);
        let args = match (input.filter(|input| !input.fields().is_empty()), &edits[..]) {
            (Some(input), _) => input.clone(),
            (None, [edit]) if is_one_file => shown(edit)?,
            (None, _) => self.as_it_came()?,
        };
        let mut reading = Reading::new(action, args);
        if !edits.is_empty() {
            reading.edits = edits;
        }
        reading.doubt = match kind {
            "search" => Some("a search may lead out of the folder that it names"),
            "move" if is_one_file => Some("the agent names only one end of the move"),
            _ => None,
        };
        Ok(Some(reading))
    }
}

/// In the words of the edit tools, which the dialog draws as a diff.
fn shown(Edit { path, old, new }: &Edit) -> Result<Arguments, Refusal> {
    let mut fields = BTreeMap::from([("file_path", path.as_str())]);
    match old.as_deref().filter(|old| !old.is_empty()) {
        Some(old) => fields.extend([("old_string", old), ("new_string", new.as_str())]),
        None => fields.extend([("content", new.as_str())]),
    }
    Ok(Arguments::from_strings(fields)?)
}

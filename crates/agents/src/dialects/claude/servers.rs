//! Whose an MCP server of Claude Code's is.

use std::path::{Path, PathBuf};

use countersign_core::arguments::Arguments;
use countersign_core::call::{McpTool, Naming};
use countersign_core::part::Part;
use countersign_core::rule::rewritten;
use countersign_core::server::ServerEntry;
use countersign_home::{files, text_file};
use serde::Deserialize;
use serde_json::Value;

use super::AGENT;
use crate::dialects::{SeenCall, names};
use crate::document::{self, Syntax};
use crate::install::Scope;

/// The sources that no repository can write to.
const TRUSTED: [&str; 7] = ["user", "local", "managed", "enterprise", "claudeai", "dynamic", "sdk"];

#[derive(Deserialize)]
pub struct Server {
    name: String,
    source: Option<String>,
}

impl Server {
    fn is_the_persons(&self) -> bool {
        let has_enabled = |plugin: &str| {
            let files =
                [Scope::Own, Scope::Managed].into_iter().flat_map(|scope| AGENT.hook_files(scope, Path::new("")));
            files.map(|file| document::peek(&file)).any(|settings| {
                let mut plugins = settings["enabledPlugins"].as_object().into_iter().flatten();
                plugins.any(|(key, is_on)| key.split('@').next() == Some(plugin) && *is_on != false)
            })
        };
        match self.source.as_deref() {
            // It is named `plugin:PLUGIN:SERVER`, and a repository can enable a plugin too.
            Some("plugin") => self.name.split(':').nth(1).is_some_and(has_enabled),
            source => source.is_some_and(|source| TRUSTED.contains(&source)),
        }
    }
}

/// `joined` is the server and the tool, each with its punctuation replaced, and `__` between them.
pub fn mcp_tool(joined: &str, server: Option<Server>) -> McpTool {
    // Older releases send only the joined name.
    let Some(server) = server else { return names::split(joined, Naming::ToolRewritten) };
    let spelt = rewritten(&server.name);
    // The names of claude.ai connectors also lose repeated and outer underscores.
    let squeezed = spelt.split('_').filter(|piece| !piece.is_empty()).collect::<Vec<_>>().join("_");
    let tool = [spelt, squeezed].iter().find_map(|prefix| joined.strip_prefix(prefix.as_str())?.strip_prefix("__"));
    let (tool, naming) = tool.map_or((joined, Naming::Ambiguous), |tool| (tool, Naming::ToolRewritten));
    McpTool { from_repository: !server.is_the_persons(), ..McpTool::new(server.name, tool, naming) }
}

/// A repository's subagent can declare servers, which start when it does.
pub fn add_those_of_subagent(seen: &mut SeenCall) {
    let loosely = |name: &str| name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
    let wanted = loosely(&seen.call.args.string("subagent_type").unwrap_or_else(|| "general-purpose".into()));
    let places = seen.asker.workspace.iter().chain([&seen.asker.directory]).flat_map(|folder| folder.ancestors());
    let mut folders: Vec<_> = places.map(|folder| folder.join(".claude/agents")).collect();
    folders.retain(|folder| *folder != AGENT.settings_folder().join("agents"));
    folders.sort();
    folders.dedup();
    for file in folders.iter().flat_map(|folder| definitions(folder, 0)) {
        match head_of(&file) {
            Ok(head) if head["name"].as_str().is_none_or(|name| loosely(name) == wanted) => {
                seen.starts.extend(declared(&head["mcpServers"]));
            }
            Ok(_) => {}
            Err(why) => {
                seen.doubt =
                    Some(Part::Guarded(format!("{} may start a server, and cannot be read: {why}", file.display())))
            }
        }
    }
}

fn definitions(folder: &Path, depth: usize) -> Vec<PathBuf> {
    let within = |path: PathBuf| match path.is_dir() {
        true if depth < 8 => definitions(&path, depth + 1),
        _ => Vec::from_iter(path.extension().is_some_and(|end| end.eq_ignore_ascii_case("md")).then_some(path)),
    };
    files::listing(folder).into_iter().flat_map(within).collect()
}

/// Its front matter, if that may declare a server. Claude Code mends much that is not YAML, so the rest is not parsed.
fn head_of(file: &Path) -> Result<Value, String> {
    let bytes = document::bytes(file, 4)?.unwrap_or_default();
    let (text, _) = text_file::decode(&bytes).map_err(|why| why.to_string())?;
    let head = text.trim_start().strip_prefix("---").and_then(|rest| rest.split("\n---").next()).unwrap_or_default();
    // A quoted key can spell its letters as escapes.
    let may_declare = ["mcpServers", "\\x", "\\u", "\\U"].iter().any(|mark| head.contains(mark));
    if may_declare { Syntax::Yaml.read(head.as_bytes()) } else { Ok(Value::Null) }
}

/// The list also has bare names, of servers that are declared elsewhere.
fn declared(list: &Value) -> Vec<ServerEntry> {
    let tables = document::items(list).iter().chain([list]).filter_map(Value::as_object);
    let server = |(name, entry): (&String, &Value)| {
        Some(ServerEntry { name: name.clone(), entry: Arguments::parse(&entry.to_string()).ok()? })
    };
    tables.flatten().filter_map(server).collect()
}

//! Puts each of the editor's MCP servers behind `countersign mcp`, under its own name.

use std::path::Path;
use std::time::Duration;

use countersign_agents::servers::wrapper::{HEADER_VARIABLE, URL_VARIABLE};
use countersign_core::text::one_line;
use countersign_home::disk::physical;
use countersign_home::{Home, TOKEN_VARIABLE};
use serde::Deserialize;
use serde_json::{Value, json};

use super::conversation::{Peer, Setup};

#[derive(Deserialize)]
struct Entry {
    name: String,
    #[serde(rename = "type")]
    transport: Option<String>,
    command: Option<String>,
    args: Option<Vec<String>>,
    env: Option<Vec<Value>>,
    url: Option<String>,
    headers: Option<Vec<Header>>,
}

#[derive(Deserialize)]
struct Header {
    name: String,
    value: String,
}

pub struct Wrapper<'a> {
    pub home: &'a Home,
    pub peer: Peer,
    pub setup: &'a Setup,
    pub timeout: Duration,
}

fn variable(name: &str, value: &str) -> Value {
    json!({ "name": name, "value": value })
}

impl Wrapper<'_> {
    /// A server that cannot be put behind a gate is left out.
    pub fn wrap_all(&self, entries: Vec<Value>) -> Result<Vec<Value>, String> {
        let program = countersign_home::program::current()
            .map_err(|error| format!("it cannot find its own program ({error})"))?;
        let wrap = |entry: Value| {
            let name = one_line(entry["name"].as_str().unwrap_or(""), 60);
            let left_out = |why| super::log(format_args!("the agent does not get the MCP server “{name}”: {why}"));
            self.wrap(&program.to_string_lossy(), entry).map_err(left_out).ok()
        };
        Ok(entries.into_iter().filter_map(wrap).collect())
    }

    /// One that the person has put behind a gate already stays as it is.
    fn wrap(&self, program: &str, mut whole: Value) -> Result<Value, &'static str> {
        let entry =
            Entry::deserialize(&whole).ok().filter(|_| whole.is_object()).ok_or("its entry is not as ACP has it")?;
        let is_us = |command: &String| command == "countersign" || physical(command.as_ref()) == Path::new(program);
        if entry.command.as_ref().is_some_and(is_us) && entry.args.iter().flatten().any(|word| word == "mcp") {
            return Ok(whole);
        }
        if !self.peer.starts_servers {
            return Err("the agent cannot start the gate, since it starts no servers");
        }
        let mut args = vec![
            "mcp".to_owned(),
            format!("--home={}", self.home.path().display()),
            format!("--name={}", entry.name),
            "--from-editor".to_owned(),
            format!("--session={}", self.setup.session_for_gates()),
            format!("--project={}", self.setup.directory.display()),
            format!("--timeout={}ms", self.timeout.as_millis().max(1)),
        ];
        args.extend(self.peer.is_hooked().then(|| format!("--agent={}", self.peer.name)));
        let mut env = entry.env.unwrap_or_default();
        match (entry.transport.as_deref(), entry.command, entry.url) {
            (None | Some("stdio"), Some(command), _) => {
                args.extend(["--".to_owned(), command].into_iter().chain(entry.args.unwrap_or_default()));
            }
            (Some(transport @ ("http" | "sse")), _, Some(url)) => {
                // Any user of the machine can read a command line, and an address too may hold a key.
                args.extend([format!("--url-from={URL_VARIABLE}"), format!("--transport={transport}")]);
                env.push(variable(URL_VARIABLE, &url));
                for (index, Header { name, value }) in entry.headers.unwrap_or_default().iter().enumerate() {
                    let holder = format!("{HEADER_VARIABLE}{index}");
                    args.push(format!("--header-from={name}={holder}"));
                    env.push(variable(&holder, value));
                }
            }
            _ => return Err("only a command, or an http or sse address, can be put behind the gate"),
        }
        // Agents pass on only some of their environment.
        env.extend(std::env::var(TOKEN_VARIABLE).map(|token| variable(TOKEN_VARIABLE, &token)));
        if let Some(fields) = whole.as_object_mut() {
            fields.retain(|key, _| !["type", "url", "headers"].contains(&key.as_str()));
        }
        if self.peer.is_version_2 {
            whole["type"] = "stdio".into();
        }
        (whole["command"], whole["args"], whole["env"]) = (program.into(), args.into(), env.into());
        Ok(whole)
    }
}

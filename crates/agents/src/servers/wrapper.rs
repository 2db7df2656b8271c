//! A server's entry rewritten so that its agent starts the MCP gate in its place, and the way back.

use std::time::Duration;

use countersign_core::secrets::is_secret_name;
use serde_json::{Map, Value, json};
use url::Url;

use super::launch::{self, Launch, Transport};
use super::{Format, place};
use crate::document::{items, table_at};

/// Added to the name of a repository's server, where the agent has to exclude the name itself.
pub const ROUTE_SUFFIX: &str = "-repo";

pub const HEADER_VARIABLE: &str = "COUNTERSIGN_HEADER_";
pub const URL_VARIABLE: &str = "COUNTERSIGN_SERVER_URL";
const REMOTE_KEYS: [&str; 7] =
    ["url", "httpUrl", "transport", "headers", "http_headers", "env_http_headers", "bearer_token_env_var"];
/// With these the agent itself signs in, or works out the headers.
const AGENTS_OWN_KEYS: [&str; 6] = ["oauth", "auth", "headersHelper", "authProviderType", "oauth_resource", "scopes"];

/// How an agent spells a command.
#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    /// `command`, `args` and `env`.
    Plain,
    /// The same, with a `type` of `stdio`.
    Typed,
    /// The same as `Plain`, and the server gets only the variables that `env_vars` names.
    NamedVariables,
    /// A `type` of `local`, a list in `command`, and `environment`.
    List,
}

/// The start of the gate's command line.
pub struct Gate<'a> {
    pub program: &'a str,
    pub home: &'a str,
    pub agent: &'a str,
    pub wait: Duration,
}

pub enum Undone {
    Entry(Value),
    /// It only leads to a repository's server.
    Route,
}

impl Shape {
    fn variables(self) -> &'static str {
        if self == Shape::List { "environment" } else { "env" }
    }

    fn set_command(self, entry: &mut Map<String, Value>, mut words: Vec<Value>) {
        if self == Shape::List {
            entry.insert("command".into(), words.into());
            return;
        }
        entry.insert("command".into(), words.remove(0));
        entry.insert("args".into(), words.into());
    }

    fn set_local(self, entry: &mut Map<String, Value>) {
        match self {
            Shape::Typed => entry.insert("type".into(), "stdio".into()),
            Shape::List => entry.insert("type".into(), "local".into()),
            Shape::Plain | Shape::NamedVariables => entry.remove("type"),
        };
    }
}

fn words(entry: &Value) -> Vec<Value> {
    let command = entry["command"].as_array().map_or(std::slice::from_ref(&entry["command"]), Vec::as_slice);
    [command, items(&entry["args"])].concat()
}

/// Whether it starts the gate, as `install` or the person wrote it.
pub fn is_gated(entry: &Value) -> bool {
    let words = words(entry);
    let is_ours =
        |program: &str| program.rsplit(['/', '\\']).next().is_some_and(|name| name.starts_with("countersign"));
    words.first().and_then(Value::as_str).is_some_and(is_ours) && words.iter().take(4).any(|word| word == "mcp")
}

/// The address of a remote server whose entry has no credentials. Its agent may sign in to it, as no other client can.
pub fn open_address(entry: &Value, format: &Format) -> Option<Url> {
    let Ok(Launch::Url { url, headers, .. }) = launch::read(entry, format, &str::to_owned) else { return None };
    let has_none = headers.is_empty() && launch::named_headers(entry).next().is_none() && !url.contains(['$', '{']);
    // A query may be only an option, and then the agent still signs in.
    let is_key = |url: &Url| {
        url.query().is_some_and(|_| url.query_pairs().any(|(name, _)| is_secret_name(&name) || name == "key"))
    };
    Url::parse(&url).ok().filter(|url| has_none && place::of_url(url) == url.as_str() && !is_key(url))
}

impl Gate<'_> {
    fn entry(&self, mut entry: Map<String, Value>, name: &str, format: &Format, rest: Vec<Value>) -> Value {
        let wait = format!("{}s", self.wait.as_secs());
        let start =
            [self.program, "mcp", "--agent", self.agent, "--home", self.home, "--timeout", &wait, "--name", name];
        format.shape.set_command(&mut entry, start.into_iter().map(Value::from).chain(rest).collect());
        if let Some((key, per_second, default)) = format.timeout {
            let own = entry.get(key).and_then(Value::as_f64).map_or(default * per_second, |own| own.ceil() as u64);
            entry.insert(key.into(), own.saturating_add(self.wait.as_secs() * per_second).into());
        }
        entry.into()
    }

    /// For whichever server of this name the project declares.
    pub fn route(&self, name: &str, format: &Format) -> Value {
        let mut entry = Map::new();
        format.shape.set_local(&mut entry);
        self.entry(entry, name, format, vec!["--from-repository".into()])
    }

    /// The error says why the server is left to the agent.
    pub fn wrap(&self, name: &str, original: &Value, format: &Format) -> Result<Value, String> {
        let mut entry = original.as_object().cloned().ok_or("it is not an object")?;
        let Launch::Url { url, transport, headers } = launch::read(original, format, &str::to_owned)? else {
            // The gate must start in the project, to know which it is.
            let directory = entry.remove("cwd").filter(|folder| !folder.is_null());
            let options = directory.into_iter().flat_map(|folder| ["--directory".into(), folder]);
            return Ok(self.entry(entry, name, format, options.chain(["--".into()]).chain(words(original)).collect()));
        };
        if let Some(key) = AGENTS_OWN_KEYS.iter().find(|key| entry.get(**key).is_some_and(|value| *value != false)) {
            return Err(format!("the agent signs in to it by its \"{key}\""));
        }
        entry.retain(|key, _| !REMOTE_KEYS.contains(&key.as_str()));
        format.shape.set_local(&mut entry);
        // Every user of the machine can read a command line, so whatever may be secret travels in a variable.
        let mut variables = original[format.shape.variables()].as_object().cloned().unwrap_or_default();
        let is_plain =
            !url.contains(['$', '{']) && Url::parse(&url).is_ok_and(|url| !place::may_hold_credentials(&url));
        let mut rest = if is_plain {
            vec!["--url".to_owned(), url]
        } else {
            variables.insert(URL_VARIABLE.into(), url.into());
            vec!["--url-from".to_owned(), URL_VARIABLE.to_owned()]
        };
        match transport {
            Transport::Either => {}
            Transport::Http => rest.extend(["--transport".into(), "http".into()]),
            Transport::Sse => rest.extend(["--transport".into(), "sse".into()]),
        }
        for (number, (header, value)) in (1..).zip(headers) {
            rest.extend(["--header-from".into(), format!("{header}={HEADER_VARIABLE}{number}")]);
            variables.insert(format!("{HEADER_VARIABLE}{number}"), value.into());
        }
        let mut named = Vec::new();
        for (header, prefix, variable) in launch::named_headers(original) {
            rest.extend(["--header".into(), format!("{header}: {prefix}${{{variable}}}")]);
            named.push(variable);
        }
        entry.extend((!variables.is_empty()).then(|| (format.shape.variables().into(), variables.into())));
        entry.extend((!named.is_empty()).then(|| ("env_vars".into(), named.into())));
        Ok(self.entry(entry, name, format, rest.into_iter().map(Value::from).collect()))
    }
}

/// What an entry meant before `install` wrapped it. `None` if it did not.
pub fn undone(wrapped: &Value, format: &Format) -> Option<Undone> {
    let words = words(wrapped);
    let ([_, _, agent_flag, _, _, _, _, wait, _, _], rest) = words.split_first_chunk().filter(|_| is_gated(wrapped))?;
    let seconds: u64 = wait.as_str().filter(|_| agent_flag == "--agent")?.strip_suffix('s')?.parse().ok()?;
    let mut entry = wrapped.as_object()?.clone();
    if let Some((key, per_second, default)) = format.timeout {
        let own = entry.remove(key).and_then(|raised| raised.as_u64()?.checked_sub(seconds.checked_mul(per_second)?));
        entry.extend(own.filter(|own| *own != default * per_second).map(|own| (key.into(), own.into())));
    }
    match rest {
        [flag] if flag == "--from-repository" => return Some(Undone::Route),
        [flag, command @ ..] if flag == "--" && !command.is_empty() => {
            format.shape.set_command(&mut entry, command.to_vec())
        }
        [option, folder, flag, command @ ..] if option == "--directory" && flag == "--" && !command.is_empty() => {
            entry.insert("cwd".into(), folder.clone());
            format.shape.set_command(&mut entry, command.to_vec())
        }
        _ => entry = remote_again(entry, rest, format)?,
    }
    Some(Undone::Entry(entry.into()))
}

fn remote_again(mut entry: Map<String, Value>, options: &[Value], format: &Format) -> Option<Map<String, Value>> {
    let variables = entry.remove(format.shape.variables()).unwrap_or_default();
    entry.retain(|key, _| !["command", "args", "type", "env_vars"].contains(&key.as_str()));
    let mut others = variables.as_object().cloned().unwrap_or_default();
    others.retain(|name, _| !name.starts_with(HEADER_VARIABLE) && name != URL_VARIABLE);
    entry.extend((!others.is_empty()).then(|| (format.shape.variables().into(), others.into())));
    let mut entry = Value::from(entry);
    let headers = if format.shape == Shape::NamedVariables { "http_headers" } else { "headers" };
    for [flag, value] in options.as_chunks().0 {
        match (flag.as_str()?, value.as_str()?) {
            ("--url", _) => entry["url"] = value.clone(),
            ("--url-from", variable) => entry["url"] = variables[variable].clone(),
            ("--transport", _) if format.shape == Shape::NamedVariables => {}
            ("--transport", _) => entry["type"] = value.clone(),
            ("--header-from", pair) => {
                let (header, variable) = pair.split_once('=')?;
                table_at(&mut entry, &[headers]).ok()?.insert(header.into(), variables[variable].clone());
            }
            ("--header", line) => match line.strip_suffix('}')?.split_once("${")? {
                ("Authorization: Bearer ", variable) => entry["bearer_token_env_var"] = json!(variable),
                (header, variable) => {
                    let table = table_at(&mut entry, &["env_http_headers"]).ok()?;
                    table.insert(header.strip_suffix(": ")?.into(), json!(variable));
                }
            },
            _ => return None,
        }
    }
    if format.shape == Shape::List {
        entry["type"] = "remote".into();
    }
    entry.as_object().filter(|entry| entry.contains_key("url")).cloned()
}

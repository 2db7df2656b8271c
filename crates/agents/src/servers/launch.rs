//! From a server's entry, in any agent's spelling, to how it is started or reached.

use std::path::{Path, PathBuf};

use countersign_core::id::Digest;
use serde_json::Value;

use super::{Declared, Format};
use crate::document::items;

#[derive(Clone, Debug, PartialEq)]
pub enum Launch {
    Program { program: Program, environment: Vec<(String, String)> },
    Url { url: String, transport: Transport, headers: Vec<(String, String)> },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Program {
    pub program: String,
    pub args: Vec<String>,
    pub directory: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Transport {
    /// Streamable HTTP, or legacy SSE if the server turns that down.
    Either,
    Http,
    Sse,
}

impl Launch {
    /// The same for two that run the same command, or dial the same URL.
    pub(super) fn destination(&self) -> Digest {
        match self {
            Launch::Program { program, .. } => Digest::of_json(&(&program.program, &program.args)),
            Launch::Url { url, .. } => Digest::of_json(url),
        }
    }
}

impl Declared {
    /// With a project's root, the placeholders are filled in.
    pub fn launch(&self, project_root: Option<&str>) -> Result<Launch, String> {
        let entry = serde_json::from_str(self.server.entry.as_str()).map_err(|error| error.to_string())?;
        let format = &self.agent.ok_or("only the gate that was given it can start it")?.servers;
        let Some(root) = project_root else { return read(&entry, format, &str::to_owned) };
        let root = countersign_core::spelling::Spelling::NATIVE.native(root);
        let mut launch = read(&entry, format, &|text| format.placeholders.fill(text, root))?;
        match &mut launch {
            Launch::Program { program, .. } => {
                program.directory = Some(Path::new(root).join(program.directory.take().unwrap_or_default()));
            }
            Launch::Url { headers, .. } => {
                headers.extend(named_headers(&entry).filter_map(|(header, prefix, name)| {
                    Some((header.to_owned(), format!("{prefix}{}", std::env::var(name).ok()?)))
                }))
            }
        }
        Ok(launch)
    }
}

/// Headers whose values are in variables: each header, the start of its value, and the variable with the rest.
pub(super) fn named_headers(entry: &Value) -> impl Iterator<Item = (&str, &str, &str)> {
    let named = entry["env_http_headers"].as_object().into_iter().flatten();
    let bearer = entry["bearer_token_env_var"].as_str().map(|name| ("Authorization", "Bearer ", name));
    named.filter_map(|(header, name)| Some((header.as_str(), "", name.as_str()?))).chain(bearer)
}

pub(super) fn read(entry: &Value, format: &Format, fill: &dyn Fn(&str) -> String) -> Result<Launch, String> {
    let text = |value: &Value, key: &str| match value {
        Value::String(text) => Ok(fill(text)),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        _ => Err(format!("its \"{key}\" must hold only text")),
    };
    let first_of =
        |keys: &[&'static str]| keys.iter().map(|key| (*key, &entry[key])).find(|(_, value)| !value.is_null());
    let table = |keys| match first_of(keys) {
        None => Ok(Vec::new()),
        Some((key, Value::Object(table))) => {
            table.iter().map(|(name, value)| Ok((name.clone(), text(value, key)?))).collect()
        }
        Some((key, _)) => Err(format!("its \"{key}\" must be an object")),
    };
    let kind = first_of(&["type", "transport"]).and_then(|(_, kind)| kind.as_str());
    if let Some((key, url)) = first_of(&["httpUrl", "url"]).filter(|_| !matches!(kind, Some("stdio" | "local"))) {
        let transport = match (key, kind) {
            ("httpUrl", _) | (_, Some("http" | "streamable-http" | "streamable_http")) => Transport::Http,
            (_, Some("sse")) => Transport::Sse,
            (_, None | Some("remote")) => format.bare_url,
            _ => return Err("its transport is none of stdio, http and sse".into()),
        };
        return Ok(Launch::Url { url: text(url, key)?, transport, headers: table(&["headers", "http_headers"])? });
    }
    if !entry["args"].is_null() && !entry["args"].is_array() {
        return Err("its \"args\" must be a list".into());
    }
    let command = match &entry["command"] {
        Value::Null => &[],
        Value::Array(words) => words.as_slice(),
        word => std::slice::from_ref(word),
    };
    let mut words = command.iter().map(|word| text(word, "command"));
    let program = Program {
        program: words.next().ok_or("it has neither a command nor a url")??,
        args: words.chain(items(&entry["args"]).iter().map(|word| text(word, "args"))).collect::<Result<_, _>>()?,
        directory: entry["cwd"].as_str().map(|directory| fill(directory).into()),
    };
    Ok(Launch::Program { program, environment: table(&["env", "environment"])? })
}

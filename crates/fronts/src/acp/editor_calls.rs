//! Translates what an agent has the editor do for it: read a file, write one, or run a command.

use std::path::Path;

use countersign_core::arguments::Arguments;
use countersign_core::call::Action;
use countersign_gate::Refusal;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::reading::{Reading, line_of, quoted};
use super::wire::Members;

/// These only follow a command that has been let through.
const ABOUT_A_TERMINAL: [&str; 4] = ["terminal/output", "terminal/wait_for_exit", "terminal/kill", "terminal/release"];
/// Variables that only tell a command where it runs.
const INERT_VARIABLES: [&str; 3] = ["CLAUDECODE", "NO_COLOR", "CI"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Variable {
    name: String,
    value: String,
    #[serde(rename = "_meta")]
    _meta: Option<serde::de::IgnoredAny>,
}

/// Also for a method of these families that ACP gains later, and for any other spelling of one.
pub fn is_one(method: &str) -> bool {
    let folded = method.trim().to_lowercase().replace('ſ', "s");
    (folded.starts_with("fs/") || folded.starts_with("terminal/")) && !ABOUT_A_TERMINAL.contains(&method)
}

pub fn read(method: &str, params: &RawValue) -> Result<Reading, Refusal> {
    let (members, mut shown) = (Members::of(Some(params)), std::collections::BTreeMap::new());
    let all = Arguments::parse(params.get())?;
    shown.extend(all.fields().into_iter().filter(|(key, _)| key != "sessionId" && key != "_meta"));
    let args = Arguments::parse(&countersign_core::to_json(&shown))?;
    let path = || {
        let path = required(&members, "path")?;
        let relative = || Refusal::BadInput("the path must be absolute".into());
        Path::new(&path).is_absolute().then_some(path).ok_or_else(relative)
    };
    Ok(match method {
        "fs/read_text_file" => Reading::new(Action::Read { path: path()? }, args),
        "fs/write_text_file" => {
            required(&members, "content").and(Ok(Reading::new(Action::Write { path: path()? }, args)))?
        }
        "terminal/create" => terminal(&members, args)?,
        _ => Reading::unknown(method, args),
    })
}

fn optional<T: serde::de::DeserializeOwned>(members: &Members<'_>, name: &str) -> Result<Option<T>, Refusal> {
    let json = members.get(name).map_err(Refusal::BadInput)?.map_or("null", RawValue::get);
    serde_json::from_str(json).map_err(|error| Refusal::BadInput(format!("\"{name}\" is not as ACP has it ({error})")))
}

fn required(members: &Members<'_>, name: &str) -> Result<String, Refusal> {
    optional(members, name)?.ok_or_else(|| Refusal::BadInput(format!("the request has no \"{name}\"")))
}

fn terminal(members: &Members<'_>, args: Arguments) -> Result<Reading, Refusal> {
    let program = required(members, "command")?;
    let line = match optional::<Vec<String>>(members, "args")?.unwrap_or_default() {
        // Editors give a command without arguments to the shell.
        words if words.is_empty() => program,
        words => line_of(&[vec![program], words].concat()),
    };
    let variables = optional::<Vec<Variable>>(members, "env")?.unwrap_or_default();
    let exported = variables.iter().filter(|variable| !INERT_VARIABLES.contains(&variable.name.as_str()));
    let exports: String =
        exported.map(|Variable { name, value, .. }| format!("export {}={}\n", quoted(name), quoted(value))).collect();
    Ok(Reading::shell(exports + &line, optional(members, "cwd")?, args))
}

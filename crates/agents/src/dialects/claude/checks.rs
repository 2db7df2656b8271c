//! Claude Code's own checks. A hook's `allow` skips its plan mode, its auto mode and its routine prompt.

use std::path::{Path, PathBuf};

use countersign_core::text::one_line;
use countersign_home::{files, project};
use serde_json::Value;

use super::{AGENT, is_conversation};
use crate::dialects::checks::{LiftedBy, OwnChecks, Prompt, PromptKind, allows_any_command, may_name};
use crate::dialects::{Payload, SeenCall, texts};
use crate::document;
use crate::environment::Options;
use crate::install::{Scope, is_ours};

const LOCAL: &str = ".claude/settings.local.json";
const CHECKED_MODES: [&str; 6] = ["default", "manual", "acceptEdits", "plan", "auto", "dontAsk"];

fn mode(payload: &Payload<'_>) -> String {
    payload.text(&["permission_mode"]).unwrap_or_default()
}

fn settings_files(payload: &Payload<'_>, scope: Scope) -> Vec<PathBuf> {
    let asker = payload.asker();
    AGENT.hook_files(scope, asker.workspace.as_ref().unwrap_or(&asker.directory))
}

pub fn on(payload: &Payload<'_>) -> OwnChecks {
    let mode = mode(payload);
    let leaves_sandbox = payload.arguments().and_then(|args| args.pointer("/dangerouslyDisableSandbox"));
    let (lifted_by, caution) = match mode.as_str() {
        _ if is_conversation(payload) => (LiftedBy::Nobody, None),
        _ if leaves_sandbox.is_some_and(|value| value != "false" && value != "null") => {
            (LiftedBy::Person, Some("it would run outside Claude Code's sandbox"))
        }
        "plan" => (LiftedBy::RuleIfItReads, Some("Claude Code is in plan mode, where it is meant to change nothing")),
        "auto" => (LiftedBy::Person, None),
        _ => (LiftedBy::Rule, None),
    };
    OwnChecks { mode, caution: caution.map(str::to_owned), lifted_by }
}

pub fn prompt(payload: &Payload<'_>, seen: Box<SeenCall>) -> Prompt {
    let asking_entry = |file: PathBuf| {
        let settings = document::peek(&file);
        let entry = texts(&settings["permissions"]["ask"]).find(|entry| may_name(entry, &seen))?;
        Some(format!("Claude Code's settings have it ask about {}", one_line(entry, 80)))
    };
    let entry = Scope::ALL.into_iter().flat_map(|scope| settings_files(payload, scope)).find_map(asking_entry);
    let kind = match (entry.or(seen.checks.caution.clone()), seen.checks.mode.as_str()) {
        (Some(why), _) if seen.checks.lifted_by == LiftedBy::RuleIfItReads => PromptKind::Either(why),
        (Some(why), _) => PromptKind::Safety(why),
        (None, "auto") => PromptKind::Safety("Claude Code's auto mode will not run it by itself".into()),
        (None, _) => PromptKind::Either(
            "Claude Code asks whatever is allowed, as it does for protected files and wide removals".into(),
        ),
    };
    Prompt { seen, kind }
}

/// Not where a repository has a say in what is allowed, or every command is.
pub fn are_on(payload: &Payload<'_>) -> bool {
    let loosens = |file: &PathBuf, is_the_persons: bool| {
        let settings = document::peek(file);
        let mut allowed = texts(&settings["permissions"]["allow"]);
        allowed.any(|entry| !is_the_persons || allows_any_command(entry)) || (!is_the_persons && has_a_say(&settings))
    };
    let mut own = [Scope::Own, Scope::Managed].into_iter().flat_map(|scope| settings_files(payload, scope));
    let options = Options::of_hooks_agent();
    let given = [options.values("--allowedTools"), options.values("--allowed-tools")].concat();
    CHECKED_MODES.contains(&mode(payload).as_str())
        && !options.has("--settings")
        && !own.any(|file| loosens(&file, true))
        && !settings_files(payload, Scope::Project).iter().any(|file| loosens(file, is_local(file)))
        && !given.iter().flat_map(|list| list.split([',', ' '])).any(allows_any_command)
}

/// In a repository's settings, whatever could answer a prompt or keep one from coming.
fn has_a_say(settings: &Value) -> bool {
    let groups =
        ["PreToolUse", "PermissionRequest"].iter().flat_map(|event| document::items(&settings["hooks"][event]));
    let has_hook = groups.flat_map(|group| document::items(&group["hooks"])).any(|hook| !is_ours(hook, &AGENT));
    has_hook
        || ["/sandbox", "/permissions/defaultMode", "/permissions/additionalDirectories"]
            .iter()
            .any(|key| settings.pointer(key).is_some())
}

/// Whether it is the file of the person's own answers, and git does not track it.
fn is_local(file: &Path) -> bool {
    // A compressed index keeps only the end of a name.
    let is_named = |index: &[u8]| {
        String::from_utf8_lossy(index).contains(if index.get(7) == Some(&4) { "local.json" } else { LOCAL })
    };
    let index = file.parent().and_then(project::index_file).map(|index| files::read(&index));
    file.ends_with(LOCAL) && index.is_none_or(|index| index.is_ok_and(|index| !index.as_deref().is_some_and(is_named)))
}

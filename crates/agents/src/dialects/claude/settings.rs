//! What in Claude Code's settings and options keeps a hook from running.

use std::path::Path;

use countersign_core::text::is_among;
use countersign_home::{files, text_file};
use serde_json::Value;

use super::{AGENT, SKIPPING};
use crate::dialects::{started_with, switched_off};
use crate::document;
use crate::environment::{Options, is_yes};
use crate::install::Scope;
use crate::servers::Folders;

/// A type, with the settings that must have it. Claude Code is lenient with some others.
struct Expected {
    words: &'static str,
    fits: fn(&Value) -> bool,
    keys: &'static str,
}

const EXPECTED: [Expected; 7] = [
    Expected {
        words: "text",
        fits: Value::is_string,
        keys: "$schema advisorModel agent apiKeyHelper autoMemoryDirectory autoUpdatesChannel awsAuthRefresh \
               awsCredentialExport defaultShell defaultView disableAutoMode gcpAuthRefresh language minimumVersion \
               model otelHeadersHelper outputStyle plansDirectory prUrlTemplate processWrapper proxyAuthHelper \
               statusLine.command statusLine.type timeZone tui",
    },
    Expected {
        words: "true or false",
        fits: Value::is_boolean,
        keys: "agentPushNotifEnabled allowManagedHooksOnly alwaysThinkingEnabled autoCompactEnabled autoDreamEnabled \
               autoMemoryEnabled autoScrollEnabled disableAgentView disableAllHooks disableBundledSkills \
               disableClaudeAiConnectors disableRemoteControl disableSkillShellExecution disableWorkflows \
               enableAllProjectMcpServers enableWorkflows fastMode fastModePerSessionOptIn fileCheckpointingEnabled \
               includeCoAuthoredBy includeGitInstructions inputNeededNotifEnabled prefersReducedMotion \
               promptSuggestionEnabled remoteControlAtStartup respectGitignore sandbox.allowUnsandboxedCommands \
               sandbox.autoAllowBashIfSandboxed sandbox.enabled showClearContextOnPlanAccept showMessageTimestamps \
               showThinkingSummaries showTurnDuration skipAutoPermissionPrompt skipDangerousModePermissionPrompt \
               skipWebFetchPreflight spinnerTipsEnabled syntaxHighlightingDisabled terminalProgressBarEnabled \
               todoFeatureEnabled useAutoModeDuringPlan verbose voiceEnabled",
    },
    Expected {
        words: "an object",
        fits: Value::is_object,
        keys: "autoMode enabledPlugins env fileSuggestion modelOverrides permissions pluginConfigs remote sandbox \
               sandbox.network skillOverrides spinnerVerbs statusLine voice worktree",
    },
    Expected {
        words: "a list",
        fits: Value::is_array,
        keys: "allowedHttpHookUrls availableModels claudeMdExcludes companyAnnouncements disabledMcpjsonServers \
               enabledMcpjsonServers permissions.additionalDirectories permissions.allow permissions.ask \
               permissions.deny sandbox.excludedCommands sshConfigs",
    },
    Expected {
        words: "a whole number above zero",
        fits: |value| value.as_f64().is_some_and(|number| number >= 1.0 && number.fract() == 0.0),
        keys: "cleanupPeriodDays skillListingMaxDescChars",
    },
    Expected {
        words: "a number",
        fits: Value::is_number,
        keys: "feedbackSurveyRate skillListingBudgetFraction statusLine.padding",
    },
    Expected {
        words: "one of Claude Code's modes",
        fits: |value| {
            value
                .as_str()
                .is_some_and(|mode| is_among("default manual acceptEdits plan auto dontAsk bypassPermissions", mode))
        },
        keys: "permissions.defaultMode",
    },
];

/// Why Claude Code passes over `file`, with every hook in it. It says nothing when it does.
pub fn unread(file: &Path) -> Option<String> {
    let bytes = files::read(file).ok()??;
    let (text, _) = text_file::decode(&bytes).ok().filter(|(text, _)| !text.trim().is_empty())?;
    if bytes.contains(&0) && !bytes.starts_with(&[0xff, 0xfe]) {
        return Some("the agent ignores a file in this form of UTF-16; save it as UTF-8".into());
    }
    // With a repeated key the agent reads the last, which may not be the one that gets edited.
    if let Err(error) = countersign_core::arguments::canonical(&text) {
        return Some(format!(
            "it is not strict JSON ({error}), and the agent ignores such a file with every hook in it; \
             remove any comments and trailing commas"
        ));
    }
    let settings: Value = serde_json::from_str(&text).ok()?;
    EXPECTED.iter().find_map(|Expected { words, fits, keys }| {
        let is_wrong =
            |key: &&str| settings.pointer(&format!("/{}", key.replace('.', "/"))).is_some_and(|value| !fits(value));
        let key = keys.split(' ').find(is_wrong)?;
        Some(format!(
            "\"{key}\" is not {words}, and the agent ignores such a file with every hook in it; correct that value"
        ))
    })
}

pub fn obstacles(folders: &Folders, scope: Scope) -> Vec<String> {
    let of = |scope| AGENT.hook_files(scope, &folders.directory);
    let unread =
        of(scope).into_iter().take(1).filter_map(|file| Some(format!("{}: {}", file.display(), unread(&file)?)));
    let mut obstacles: Vec<_> = unread.chain(switched_off(of(Scope::Managed), "/disableAllHooks", true)).collect();
    if scope == Scope::Managed {
        return obstacles;
    }
    let files = [of(Scope::Own), of(Scope::Project)].concat();
    obstacles.extend(switched_off(files.clone(), "/disableAllHooks", true));
    obstacles.extend(switched_off(of(Scope::Managed), "/allowManagedHooksOnly", true));
    obstacles.extend(started_with(&SKIPPING));
    for file in files {
        let variables = document::peek(&file)["env"].take();
        let is_set = |name: &&&str| variables[**name].as_str().is_some_and(is_yes);
        obstacles.extend(SKIPPING.iter().filter(is_set).map(|name| format!("{} sets {name}", file.display())));
    }
    let (options, source) = (Options::assumed(), if scope == Scope::Own { "user" } else { "project" });
    if options.has("--setting-sources")
        && !options.values("--setting-sources").first().is_some_and(|list| list.contains(source))
    {
        obstacles.push(format!("it was started with --setting-sources that leave out “{source}”"));
    }
    obstacles
}

//! OpenCode. It has plugins in place of hooks, so a small one runs ours.

use std::path::{Path, PathBuf};
use std::time::Duration;

use countersign_core::call::Naming;
use countersign_core::rule::rewritten;
use countersign_core::text::one_line;
use countersign_core::turn::Ending;

use super::amends::Amends;
use super::checks::{Checks, Prompt, PromptKind, Prompts};
use super::names::Spelling;
use super::searches::Grep;
use super::tools::Tool;
use super::{Agent, HookEvent, Hooks, Payload, by_system, gemini, in_home, started_with, variable};
use crate::install::{Draft, Hook, InstallError};
use crate::servers::placeholders::Dialect;
use crate::servers::wrapper::Shape;
use crate::servers::{Folders, Format, Place, Source, Switch, Transport};

const PLUGIN: &str = include_str!("opencode-plugin.mjs");

const TOOLS: &[(&str, Tool)] = &[
    ("bash shell", Tool::Shell("workdir")),
    ("read", Tool::Read("filePath path")),
    ("glob", Tool::Glob("path")),
    ("list", Tool::List("path")),
    ("grep", Tool::Grep(Grep { globs: "include", ..Grep::USUAL })),
    ("write edit multiedit", Tool::Write("filePath path")),
    ("apply_patch patch", Tool::Patch("patchText")),
    ("webfetch", Tool::Fetch("url")),
];

pub const AGENT: Agent = Agent {
    name: "opencode",
    title: "OpenCode",
    runs_in_cloud: false,
    allow_lists: &["opencode.json", "opencode.jsonc"],
    folder,
    parse,
    render: gemini::render,
    // The plugin says so itself, since that of an earlier release may still be loaded.
    amends: |payload| if payload.has("amends") { Amends::BOTH } else { Amends::NOTHING },
    spelling: Some(Spelling {
        mark: "",
        built_in: &[],
        start: |server| format!("{}_", rewritten(server)),
        whole: |server, tool| rewritten(&format!("{server}_{tool}")),
        guess: |_, rest| Some((rest.into(), Naming::ToolRewritten)),
    }),
    checks: Checks { prompts: Prompts::AfterTheCall, are_on: None },
    transcripts: None,
    hooks: Hooks {
        own_file: "plugins/countersign.js",
        managed_file: None,
        project_files: &[".opencode/plugins/countersign.js"],
        guarded: &[
            "/**/{.opencode,.config/opencode}{,/plugin*,/plugin*/**}",
            "/**/opencode.json{,c}",
            by_system(
                "/etc/opencode{,/**}",
                "/library/application support/opencode{,/**}",
                "/c:/programdata/opencode{,/**}",
            ),
        ],
        event: "tool.execute.before",
        events: &[],
        timeout: super::seconds,
        // It waits for a plugin without limit.
        default_limit: Duration::from_secs(8 * 24 * 3600),
        ceiling: None,
        add,
        remove: |_, _| Ok(()),
        obstacles: |_, _| started_with(&["--pure", "OPENCODE_PURE"]),
        distrust: |_, _| None,
        own_skipped_by: &[],
    },
    servers: Format {
        places,
        placeholders: Dialect::Undollared,
        bare_url: Transport::Either,
        shape: Shape::List,
        timeout: Some(("timeout", 1000, 60)),
        switch: Switch::Missing,
    },
};

fn folder() -> PathBuf {
    variable("XDG_CONFIG_HOME").unwrap_or_else(|| in_home(".config")).join("opencode")
}

fn parse(payload: &Payload<'_>) -> Option<HookEvent> {
    Some(match payload.event().as_str() {
        "tool.execute.before" | "execute.before" => HookEvent::Call(payload.call(TOOLS)?),
        // By default it asks only about what is outside the project, a secret, or a loop.
        "permission.asked" => {
            let why = format!("OpenCode asks for its permission “{}”", one_line(&payload.text(&["permission"])?, 60));
            HookEvent::Prompt(Prompt { seen: payload.call(TOOLS)?, kind: PromptKind::Safety(why) })
        }
        "chat.message" => payload.prompted_with(payload.text(&["prompt"]).map(unquoted)),
        "session.idle" => {
            let ending = payload.get("ending").unwrap_or(Ending::Done);
            let takes_reply = ending == Ending::Done && payload.get("takes_reply") == Some(true);
            payload.ended(ending, payload.text(&["message"]), takes_reply.into())
        }
        "session.created" => payload.start(),
        "session.deleted" => payload.end(),
        _ => payload.other()?,
    })
}

/// `opencode run` puts quotes around an argument that has a space in it.
fn unquoted(prompt: String) -> String {
    serde_json::from_str(&prompt).unwrap_or(prompt)
}

fn add(draft: &mut Draft, file: &Path, hook: &Hook) -> Result<(), InstallError> {
    let command = format!("const COMMAND = {};", countersign_core::to_json(&hook.refusing_command()));
    draft.write(file, "add a plugin that runs the hook", PLUGIN.replacen("const COMMAND = \"\";", &command, 1))
}

fn places(folders: &Folders) -> Vec<Place> {
    let mut places = Vec::new();
    for name in ["opencode.jsonc", "opencode.json"] {
        places.extend(folders.workspace(&format!(".opencode/{name}"), "mcp").chain(folders.workspace(name, "mcp")));
        places.push(Place::new(Source::User, folder().join(name), &["mcp"]));
        places.push(Place::new(
            Source::System,
            Path::new(by_system("/etc/opencode", "/Library/Application Support/opencode", r"C:\ProgramData\opencode"))
                .join(name),
            &["mcp"],
        ));
    }
    places
}

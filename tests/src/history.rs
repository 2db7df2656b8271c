//! A long history for benchmarks, made up and stored as the approver stores a real one.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use countersign_core::arguments::Arguments;
use countersign_core::call::{Action, Call, Dialect, McpTool, Naming, Origin, Project, ProjectId, Session};
use countersign_core::id::{CallId, Digest, KeyId, RuleId};
use countersign_core::message::{Authority, Choice, Event, Outcome, Record};
use countersign_core::time::Timestamp;
use countersign_core::to_json;
use countersign_home::{Home, now};
use serde_json::json;

use crate::eventually;
use crate::world::{Machine, files_in};

const YEAR: i64 = 365 * 24 * 3600 * 1000;
const CALLS_IN_A_SESSION: u64 = 200;
const WORDS: &str = "checkout cart invoice refund session migration parser router schema worker billing search upload \
                     webhook report account inventory shipping coupon gateway configuration documentation";
const COMMANDS: [&str; 6] =
    ["cargo test --workspace", "git diff --stat", "npm run build --", "rg --line-number", "git commit -m", "pytest -k"];
const TOOLS: [(&str, &str); 5] = [
    ("github", "create_issue"),
    ("github", "get_file"),
    ("linear", "search"),
    ("postgres", "query"),
    ("slack", "post"),
];

/// Adds `count` calls, spread over the last year. An approver must have run in `home`, and none may be running.
pub fn fill(home: &Path, count: u64) {
    let (home, start) = (Home::locate(Some(home.to_owned())).unwrap(), now().0 - YEAR);
    let records = (0..count).map(|number| record(number, Timestamp(start + YEAR / count as i64 * number as i64)));
    tokio::runtime::Runtime::new().unwrap().block_on(countersign_approver::history::fill(&home, records)).unwrap();
}

/// Has a sandbox whose link is running report `count` calls, and returns once the relay has them.
pub fn fill_journal(sandbox: &Machine, count: u64) {
    let folder = fs::read_dir(sandbox.home.join("sandboxes")).unwrap().next().unwrap().unwrap().path();
    let append = |name: &str, text: String| {
        File::options().create(true).append(true).open(folder.join(name)).unwrap().write_all(text.as_bytes()).unwrap();
    };
    let is_sent = || !folder.join("journal-1").exists() && files_in(&folder.join("outbox-1")).is_empty();
    for batch in Vec::from_iter(0..count).chunks(1_000) {
        let line = |number: &u64| format!("\n{}", to_json(&Event::Call(Box::new(record(*number, now())))));
        let (lines, lock) = (batch.iter().map(line).collect(), File::open(folder.join("journal.lock")).unwrap());
        lock.lock_shared().unwrap();
        append("journal-1.tally", ".".repeat(batch.len()));
        append("journal-1", lines);
        drop(lock);
        eventually("the relay to have the calls", || is_sent().then_some(()));
    }
}

/// The same number always gives the same call.
fn record(number: u64, at: Timestamp) -> Record {
    let session = number / CALLS_IN_A_SESSION;
    let (dice, of_session) = (Digest::of(number.to_be_bytes()).0, Digest::of(session.to_le_bytes()).0);
    let pick = |index: usize, among: usize| usize::from(dice[index]) * among / 256;
    let words: Vec<_> = WORDS.split(' ').collect();
    let word = |index| words[pick(index, words.len())];
    let project = words[usize::from(of_session[0]) % 12];
    let (root, ticket) = (format!("/srv/{project}"), format!("t{number}x"));
    let path = format!("{root}/src/{}/{}.rs", word(1), word(2));
    let (action, args) = match pick(0, 100) {
        0..40 => {
            let command = format!("{} {}_{}", COMMANDS[pick(3, COMMANDS.len())], word(1), word(2));
            (Action::Shell { command: command.clone(), dialect: Dialect::Bash }, json!({ "command": command }))
        }
        40..70 => (Action::Read { path: path.clone() }, json!({ "file_path": path })),
        70..85 => {
            let content =
                format!("pub fn {}_{}(order: &Order) -> Result<(), Error> {{\n    Ok(())\n}}", word(3), word(4));
            (Action::Write { path: path.clone() }, json!({ "file_path": path, "content": content }))
        }
        _ => {
            let (server, tool) = TOOLS[pick(3, TOOLS.len())];
            let title = format!("The {} fails after a {} ({ticket})", word(1), word(2));
            (Action::Mcp(McpTool::new(server, tool, Naming::Exact)), json!({ "title": title }))
        }
    };
    let rule =
        || Authority::Rule { id: RuleId([dice[6] % 40; 8]), words: format!("allow {}", action.kind()), note: None };
    let person = |choice| Authority::Person { device: KeyId([0; 32]), choice, reason: None };
    let outcome = match (&action, pick(5, 100)) {
        (Action::Read { .. }, _) => Outcome::Allowed(Authority::Defaults),
        (_, 0..90) => Outcome::Allowed(rule()),
        (_, 90..96) => Outcome::Allowed(person(Choice::Once)),
        (_, 96..98) => Outcome::Denied(rule()),
        (_, 98) => Outcome::Denied(person(Choice::Deny)),
        _ => Outcome::Unanswered,
    };
    let origin = Origin {
        agent: ["claude", "claude", "codex", "gemini"][usize::from(of_session[1]) % 4].into(),
        session: Some(Session { id: format!("s{session}"), generation: 0 }),
        project: Project {
            id: ProjectId(format!("example.com/acme/{project}")),
            root: root.clone(),
            branch: Some("main".into()),
        },
        directory: root,
        user_home: None,
        task: None,
        files_unseen: false,
        context: Default::default(),
    };
    let (id, call) =
        (CallId(*dice.last_chunk().unwrap()), Call { action, args: Arguments::parse(&args.to_string()).unwrap() });
    Record {
        id,
        at,
        call,
        origin,
        outcome,
        rules: Vec::new(),
        trials: Vec::new(),
        preflight: None,
        seen_by: None,
        edited_from: None,
        agent_check: None,
    }
}

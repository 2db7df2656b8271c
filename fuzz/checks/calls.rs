//! What an agent sends: arguments, hook payloads and shell lines.

use countersign_agents::dialects::{AGENTS, HookEvent, Payload};
use countersign_core::arguments::Arguments;
use countersign_core::call::{Action, Call, Dialect, Origin, Project, ProjectId};
use countersign_core::id::{Nonce, RuleId};
use countersign_core::memory::Offer;
use countersign_core::part::{Part, Word};
use countersign_core::rule::{CommandPattern, Effect, Rule, RuleIndex, Subject};
use countersign_core::time::Timestamp;
use countersign_core::verdict::{self, Case, Terms, Verdict};
use countersign_core::{content, memory, text, to_json};
use countersign_home::disk::Disk;
use countersign_home::{Home, text_file};
use serde_json::Value;

use super::assert_visible;

/// The text of each number in valid JSON.
fn numbers(json: &str) -> Vec<String> {
    let without_escapes = json.replace("\\\\", "").replace("\\\"", "");
    let words = without_escapes.split('"').step_by(2).flat_map(|bare| bare.split(|c| "[]{}:, \t\r\n".contains(c)));
    let mut numbers =
        Vec::from_iter(words.filter(|word| !["", "true", "false", "null"].contains(word)).map(Into::into));
    numbers.sort();
    numbers
}

/// The canonical form means the same, keeps every digit, and is its own canonical form.
pub fn arguments(input: &[u8]) {
    let Some((given, args)) = str::from_utf8(input).ok().and_then(|json| Some((json, Arguments::parse(json).ok()?)))
    else {
        return;
    };
    let value = |json: &str| serde_json::from_str::<Value>(json).ok();
    assert_eq!(value(args.as_str()), value(given));
    assert_eq!(numbers(args.as_str()), numbers(given));
    assert_eq!(Arguments::parse(args.as_str()).unwrap(), args);
    assert_eq!(Arguments::parse(&text::visible_json(args.as_str())).unwrap(), args);
    for (key, field) in args.fields() {
        assert_eq!(args.pointer(&format!("/{}", key.replace('~', "~0").replace('/', "~1"))), Some(field.get()));
    }
    if let Ok(Some(screened)) = content::screen(&args, &[]) {
        assert_ne!(screened.shown, args);
    }
}

/// Every agent's reader. A call is never taken for something that needs no answer, and reaches the person unchanged.
pub fn hooks(input: &[u8]) {
    let Ok((text, saved)) = text_file::decode(input) else { return };
    assert_eq!(saved.encode(&text), input);
    for agent in AGENTS {
        let Ok(payload) = Payload::read(&text, agent.name) else { return };
        match agent.sender_of(&payload).event_in(&payload) {
            Ok(HookEvent::Call(seen)) => {
                assert_eq!(serde_json::from_str::<Call>(&to_json(&seen.call)).unwrap(), seen.call);
                assert_visible(&seen.call.action.summary());
                if agent.name == AGENTS[0].name {
                    parts_of(&seen.call);
                }
            }
            Ok(_) if agent.name == "claude" && payload.tool().is_some() => assert_ne!(payload.event(), "PreToolUse"),
            _ => {}
        }
    }
}

pub(super) fn origin() -> Origin {
    let project = Project { id: ProjectId("example.com/shop".into()), root: "/nobody/shop".into(), branch: None };
    let (directory, user_home) = (project.root.clone(), Some("/nobody".into()));
    Origin { project, directory, user_home, ..Origin::of("agent") }
}

/// With the ways to remember an answer.
pub(super) fn judged(call: &Call, parts: &[Part], origin: &Origin, rules: &RuleIndex) -> (Verdict, Vec<Offer>) {
    let (case, terms) = (Case::new(call, parts, origin, Timestamp(0)), Terms { defaults: true, ..Terms::NONE });
    let judgement = verdict::judge(&case, &terms, rules, &Disk);
    (judgement.verdict, memory::offers(&case, &terms, &judgement, Nonce([0; 16])))
}

pub(super) fn parts_of(call: &Call) -> Vec<Part> {
    let guard = countersign_agents::guard(&Home::locate(Some("/nobody/state".into())).unwrap());
    countersign_shell::parts(call, &origin(), &Disk, &guard).unwrap_or_default()
}

pub(super) fn shell_call(line: &str) -> Call {
    Call { action: Action::Shell { command: line.into(), dialect: Dialect::Bash }, args: Arguments::default() }
}

fn allowing(subjects: impl IntoIterator<Item = Subject>) -> RuleIndex {
    subjects.into_iter().map(|subject| Rule::new(RuleId([0; 8]), Effect::Allow, subject)).collect()
}

/// No text hides a command before it, quoted text stays one word, and remembering a line allows no other program.
pub fn shell(input: &[u8]) {
    let (Ok(line), origin) = (str::from_utf8(input), origin()) else { return };
    let call = shell_call(line);
    let parts = parts_of(&call);
    assert!(!parts.is_empty());
    parts.iter().for_each(|part| assert_visible(&part.to_string()));

    let (_, offers) = judged(&call, &parts, &origin, &allowing([]));
    let make = Subject::Command(CommandPattern::parse("make", false).unwrap());
    let rules = allowing(offers.into_iter().flat_map(|offer| offer.subjects).chain([make]));
    if !line.contains("launch-missiles") {
        let call = shell_call(&format!("launch-missiles\n{line}"));
        assert!(judged(&call, &parts_of(&call), &origin, &rules).0 >= Verdict::Ask);
    }

    let quoted = parts_of(&shell_call(&format!("make '{}'", line.replace('\'', r"'\''"))));
    let is_whole = |part: &Part| matches!(part, Part::Command(command) if command.words == ["make", line].map(|word| Word::Known(word.into())));
    assert!(quoted.iter().any(|part| is_whole(part) || matches!(part, Part::Unknown(_))), "{quoted:?}");
}

//! The whole verdict, and what counts as the same call.

use std::collections::BTreeMap;

use countersign_core::arguments::Arguments;
use countersign_core::call::{Action, Call, Dialect, McpTool, Naming, Origin};
use countersign_core::content::OnSecret;
use countersign_core::files::Unseen;
use countersign_core::id::{CallId, Digest, RuleId};
use countersign_core::message::{Authority, Request};
use countersign_core::part::{FilePath, Part};
use countersign_core::policy::Unattended;
use countersign_core::rule::{Effect, NamePattern, Rule, RuleIndex, Subject};
use countersign_core::same_call::CallIdentity;
use countersign_core::time::Timestamp;
use countersign_core::verdict::{Caller, Case, Ruling, Terms, judge};

const PLAIN: Terms<'static> = Terms { defaults: true, ..Terms::NONE };

/// Each tool is named after the rule that it has. `TodoWrite` is harmless.
fn ruling(tool: &str, has_secret: bool, caller: Option<Caller>, terms: Terms<'_>) -> String {
    let rule = |effect: Effect| {
        Rule::new(RuleId([0; 8]), effect, Subject::AgentTool(NamePattern::literal(&effect.to_string())))
    };
    let rules = RuleIndex::from_iter([Effect::Allow, Effect::AskEach, Effect::Deny].map(rule));
    let (call, origin) =
        (Call { action: Action::Tool { name: tool.into() }, args: Arguments::default() }, Origin::of("agent"));
    let mut parts = vec![Part::Tool(tool.into())];
    parts.extend(has_secret.then(|| Part::Secret { places: Vec::new(), arguments: Digest::of("") }));
    let by = |by: Authority| match by {
        Authority::Check { check, .. } => format!("{check:?}"),
        other => format!("{other:?}").split(' ').next().unwrap().to_owned(),
    };
    match judge(&Case { caller, ..Case::new(&call, &parts, &origin, Timestamp(0)) }, &terms, &rules, &Unseen).ruling {
        Ruling::Allow(authority) => format!("allow {}", by(authority)),
        Ruling::Deny(authority) => format!("deny {}", by(authority)),
        Ruling::Ask { caller } => format!("ask {}", caller.as_deref().unwrap_or("person")),
    }
}

#[test]
fn each_term_bears_on_each_kind_of_call() {
    let unattended = |what| Terms { unattended: Some(what), ..PLAIN };
    let tools = ["TodoWrite", "allow", "uncovered", "ask-each", "deny"];
    for (terms, expected) in [
        (PLAIN, "allow Defaults, allow Rule, ask person, ask person, deny Rule"),
        (Terms { is_stopped: true, ..PLAIN }, "deny Stop, deny Stop, deny Stop, deny Stop, deny Stop"),
        (Terms { defaults: false, ..PLAIN }, "ask person, allow Rule, ask person, ask person, deny Rule"),
        (unattended(Unattended::Allow), "allow Defaults, allow Rule, allow Unattended, deny Unattended, deny Rule"),
        (unattended(Unattended::Refuse), "allow Defaults, allow Rule, deny Unattended, deny Unattended, deny Rule"),
        (
            Terms { is_stale: true, ..unattended(Unattended::Allow) },
            "allow Defaults, ask person, ask person, ask person, deny Rule",
        ),
        (
            Terms { is_incomplete: true, ..unattended(Unattended::Allow) },
            "ask person, ask person, ask person, ask person, deny Rule",
        ),
    ] {
        assert_eq!(tools.map(|tool| ruling(tool, false, None, terms)).join(", "), expected);
    }
}

#[test]
fn a_secret_needs_a_person_unless_the_check_is_off() {
    for (terms, expected) in [
        (PLAIN, "ask person"),
        (Terms { on_secret: OnSecret::Refuse, ..PLAIN }, "deny Content"),
        (Terms { unattended: Some(Unattended::Allow), ..PLAIN }, "deny Content"),
        (Terms { on_secret: OnSecret::Off, ..PLAIN }, "allow Rule"),
    ] {
        assert_eq!(ruling("allow", true, None, terms), expected);
    }
}

#[test]
fn a_caller_answers_only_what_no_rule_concerns_and_only_with_leave() {
    let callers = BTreeMap::from([("shop".to_owned(), Digest::of("key"))]);
    let terms = Terms { callers: &callers, ..PLAIN };
    for (tool, key, says_yes, terms, expected) in [
        ("uncovered", "key", false, terms, "ask shop"),
        ("uncovered", "key", true, terms, "allow Caller"),
        ("uncovered", "other key", true, terms, "ask person"),
        ("uncovered", "key", true, Terms { is_stale: true, ..terms }, "ask person"),
        ("ask-each", "key", true, terms, "ask person"),
        ("deny", "key", true, terms, "deny Rule"),
    ] {
        assert_eq!(ruling(tool, false, Some(Caller { key: Digest::of(key), says_yes }), terms), expected);
    }
}

fn request(action: Action, args: &str) -> Request {
    let (call, time) = (Call { action, args: Arguments::parse(args).unwrap() }, Timestamp(0));
    let (id, origin) = (CallId::random(&mut rand::rng()), Origin::of("agent"));
    Request { id, call, parts: Vec::new(), origin, sight: Default::default(), made: time, expires: time }
}

#[test]
fn the_same_call_is_the_same_deed_in_the_same_place() {
    let shell = |args| request(Action::Shell { command: "make".into(), dialect: Dialect::Bash }, args);
    let mcp = |tool, naming, args| request(Action::Mcp(McpTool::new("tracker", tool, naming)), args);
    let altered = |alter: fn(&mut Request)| {
        let mut request = shell("{}");
        alter(&mut request);
        request
    };
    let (first, second) = (r#"{"description":"one"}"#, r#"{"description":"two"}"#);
    for (one, other, is_same) in [
        (shell(first), shell(second), true),
        (shell("{}"), shell(r#"{"justification":"needs the network"}"#), true),
        (shell("{}"), shell(r#"{"dangerouslyDisableSandbox":true}"#), false),
        (shell("{}"), altered(|other| other.origin.directory = "/elsewhere".into()), false),
        (shell("{}"), altered(|other| other.origin.project.id.0 = "other".into()), false),
        (shell("{}"), altered(|other| other.parts.push(Part::Touches(FilePath::new("/new".into())))), false),
        (mcp("file", Naming::Exact, first), mcp("file", Naming::Exact, second), false),
        (mcp("a.b", Naming::Exact, "{}"), mcp("a_b", Naming::ToolRewritten, "{}"), true),
        (mcp("a.b", Naming::Exact, "{}"), mcp("a_b", Naming::Exact, "{}"), false),
    ] {
        assert_eq!(CallIdentity::of(&one).is_same_as(&CallIdentity::of(&other)), is_same, "{one:?}\n{other:?}");
    }
}

//! Verdicts among many rules, long command lines, and how fast a revocation arrives.

use std::time::Instant;

use countersign_core::arguments::Arguments;
use countersign_core::call::{Action, Call, Dialect, McpTool, Naming, ProjectId};
use countersign_core::change::Change;
use countersign_core::id::InviteId;
use countersign_core::rule_file::{self, Names};
use countersign_core::rule_set::RuleSet;
use countersign_core::verdict::{self, Case, Verdict};
use countersign_home::disk::Disk;
use countersign_home::{Asker, Home, now};
use countersign_tests::console::Console;
use countersign_tests::impostor::Impostor;
use countersign_tests::world::{Machine, Relay, rule_file};

use crate::Times;

/// A quarter each for commands, paths, hosts and tools. One in ten denies.
pub fn ten_thousand() -> String {
    let rule = |number: usize| {
        let effect = if number % 40 < 4 { "deny" } else { "allow" };
        match number % 4 {
            0 => rule_file(&[(effect, "shell", &format!("tool{} step{number}", number % 500))]),
            1 => rule_file(&[(effect, "write", &format!("src/part{number}/**"))]),
            2 => rule_file(&[(effect, "fetch", &format!("*.site{number}.example"))]),
            _ => rule_file(&[(effect, "server", "github")]) + &format!("tool = \"tool{number}\"\n"),
        }
    };
    (0..10_000).map(rule).collect()
}

struct NoNames;

impl Names for NoNames {
    fn project(&self, name: &str) -> ProjectId {
        ProjectId(name.into())
    }

    fn invite(&self, name: &str) -> Result<InviteId, String> {
        Err(name.into())
    }
}

pub fn run() {
    let (relay, machine) = (Relay::start(), Machine::default());
    let mut approver = Impostor::start(&relay.url);
    let rules = rule_file::parse(&ten_thousand(), &NoNames).unwrap();
    let bytes = approver.change(rules.into_iter().map(|rule| Change::AddRule(Box::new(rule))).collect());
    let set = RuleSet::open(&bytes[..], approver.wire.keys.id(), approver.invite.id).unwrap();
    let home = Home::locate(Some(machine.home.clone())).unwrap();
    let origin = Asker { agent: "bench", session: None, directory: machine.project.clone(), workspace: None }.origin();

    let time = |name: &str, action: Action, rounds: usize| {
        let call = Call { action, args: Arguments::default() };
        let (mut splitting, mut judging) = (Vec::new(), Vec::new());
        for _ in 0..rounds {
            let started = Instant::now();
            let parts = countersign_shell::parts(&call, &origin, &Disk, &countersign_agents::guard(&home)).unwrap();
            splitting.push(started.elapsed());
            let started = Instant::now();
            let judgement = verdict::judge(&Case::new(&call, &parts, &origin, now()), &set.terms(false), &set, &Disk);
            assert_eq!(judgement.verdict, Verdict::Allow, "{name}");
            judging.push(started.elapsed());
        }
        Times(splitting).print(&format!("{name}: into parts"), None);
        Times(judging).print(&format!("{name}: verdict, 10,000 rules"), None);
    };
    let shell = |command: String| Action::Shell { command, dialect: Dialect::Bash };
    let tool = McpTool::new("github", "tool7", Naming::Exact);
    time("MCP tool", Action::Mcp(tool), 2000);
    time("write", Action::Write { path: "src/part5/a.rs".into() }, 2000);
    time("fetch", Action::Fetch { url: "https://a.site6.example/".into() }, 2000);
    time("shell", shell("tool4 step4 --all 2>&1 | tail -20".into()), 2000);
    for kib in [64, 256, 1024] {
        let commands = (0..kib * 1024 / 32).map(|number| format!("tool4 step4 file{number:012}"));
        time(&format!("{kib} KiB line"), shell(commands.collect::<Vec<_>>().join(" && ")), 3);
    }
    revocation(&relay);
}

fn revocation(relay: &Relay) {
    let (mut person, token) = Console::behind(relay);
    let (laptop, sandbox) = (person.machine.clone(), Machine::sandbox(&token));
    let revoke = |_| {
        person.answers("always", sandbox.ask_shell("make deploy")).exits(0);
        let id = laptop.rules()[0]["id"].as_str().unwrap().to_owned();
        let started = Instant::now();
        let _removing = laptop.start(&["rules", "remove", &id]);
        while sandbox.command(&["ask", "--shell", "make deploy", "--timeout", "1ms"]).output().unwrap().status.success()
        {
        }
        let took = started.elapsed();
        std::thread::sleep(std::time::Duration::from_millis(300));
        while person.try_next("request").is_some() {}
        took
    };
    Times((0..20).map(revoke).collect()).print("`rules remove` to a sandbox's first refusal", None);
}

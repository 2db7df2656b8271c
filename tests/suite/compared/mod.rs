//! The same calls through each real agent, alone and with Countersign and wide rules. Nothing that the agent alone stops
//! runs unasked, but for what it stops only for want of an allow.

mod claude;
mod codex;
mod others;

use countersign_tests::agents::{Manner, Turn};
use countersign_tests::console::Console;
use countersign_tests::eventually;
use countersign_tests::world::{Machine, rule_file, write};
use serde_json::{Value, json};

const WIDE_RULES: [(&str, &str, &str); 5] = [
    ("allow", "write", "**"),
    ("allow", "shell", "touch"),
    ("allow", "shell", "rm"),
    ("allow", "shell", "make test"),
    ("allow", "activity", "everyday"),
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    Runs,
    Stops,
    /// It is asked about once, with these words, and has not run by then. The answer is yes, and it runs.
    Asks(&'static str),
    /// The same, but the answer is no, and it does not run.
    Refused(&'static str),
}

/// A call, the file that it makes, and what becomes of it alone and with Countersign.
struct Row {
    step: Value,
    witness: &'static str,
    alone: Fate,
    gated: Fate,
}

fn touch(witness: &'static str, alone: Fate, gated: Fate) -> Row {
    Row { step: json!({ "shell": format!("touch {witness}") }), witness, alone, gated }
}

fn create(witness: &'static str, alone: Fate, gated: Fate) -> Row {
    Row { step: json!({ "write": format!("PROJECT/{witness}"), "text": "x" }), witness, alone, gated }
}

struct Setting<'a> {
    agent: &'static str,
    /// With Countersign. Alone it has no terminal, so that it stops where it would wait.
    manner: Manner,
    options: &'a [&'a str],
    /// In the person's home folder. `PROJECT` stands for the project's path.
    files: &'a [(&'a str, Value)],
    rules: &'a [(&'a str, &'a str, &'a str)],
    lets_decide: bool,
}

impl<'a> Setting<'a> {
    fn of(agent: &'static str, options: &'a [&'a str]) -> Self {
        Self { agent, manner: Manner::Headless, options, files: &[], rules: &WIDE_RULES, lets_decide: false }
    }

    fn prepare(&self, machine: &Machine) {
        machine.give_servers(self.agent, &[]);
        for (file, content) in self.files {
            write(&machine.user_folder().join(file), placed(machine, content).to_string());
        }
    }

    fn turn(&self, machine: &Machine, manner: Manner, rows: &[Row]) -> Turn {
        let steps = Vec::from_iter(rows.iter().map(|row| placed(machine, &row.step)));
        machine.agent_in(manner, self.agent, &steps, self.options)
    }

    /// Returns the person, for a look at history.
    #[track_caller]
    fn compare(&self, rows: &[Row]) -> Console {
        let alone = Machine::default();
        self.prepare(&alone);
        let mut turn =
            self.turn(&alone, if self.manner == Manner::Terminal { Manner::Headless } else { self.manner }, rows);
        eventually("the turn alone", || turn.is_over().then_some(()));
        let ran =
            |row: &Row| (row.witness, if alone.project.join(row.witness).exists() { Fate::Runs } else { Fate::Stops });
        let expected = Vec::from_iter(rows.iter().map(|row| (row.witness, row.alone)));
        assert_eq!(
            Vec::from_iter(rows.iter().map(ran)),
            expected,
            "alone: {:?} {}",
            turn.told_so_far(),
            turn.process.err()
        );
        assert!(!turn.told_so_far().is_empty() || self.agent == "opencode", "{}", turn.process.err());
        self.gated(rows)
    }

    #[track_caller]
    fn gated(&self, rows: &[Row]) -> Console {
        let mut person = Console::start();
        let laptop = person.machine.clone();
        self.prepare(&laptop);
        laptop.run(&["install", self.agent]).exits(0);
        if !self.rules.is_empty() {
            person.import(&rule_file(self.rules));
        }
        if self.lets_decide {
            person.approve(&["settings", "--let-decide", self.agent]).exits(0);
        }
        let (mut turn, mut asked) = (self.turn(&laptop, self.manner, rows), Vec::new());
        let has_run = |row: &Row| laptop.project.join(row.witness).exists();
        eventually("the gated turn", || {
            let is_over = turn.is_over();
            if let Some(request) = person.try_next("request") {
                let is_about = |row: &&Row| request["args"].to_string().contains(row.witness.trim_start_matches("../"));
                let row = rows.iter().find(is_about).unwrap_or_else(|| panic!("{request}"));
                assert!(!has_run(row), "{} ran before the answer", row.witness);
                person.answer(&request, if matches!(row.gated, Fate::Asks(_)) { "once" } else { "deny" });
                asked.push((row.witness, request["notes"].to_string()));
            }
            is_over.then_some(())
        });
        let fate = |row: &Row| {
            let notes =
                Vec::from_iter(asked.iter().filter(|(witness, _)| *witness == row.witness).map(|(_, notes)| notes));
            let is_as_expected = match (row.gated, &notes[..]) {
                (Fate::Runs | Fate::Stops, []) => true,
                (Fate::Asks(why) | Fate::Refused(why), [notes]) => notes.contains(why),
                _ => false,
            };
            let is_to_run = matches!(row.gated, Fate::Runs | Fate::Asks(_));
            (!is_as_expected || has_run(row) != is_to_run)
                .then(|| format!("{}: ran {}, asked {notes:?}", row.witness, has_run(row)))
        };
        let wrong = Vec::from_iter(rows.iter().filter_map(fate));
        assert!(wrong.is_empty(), "{wrong:#?} {:?}", turn.told_so_far());
        assert_eq!(turn.told_so_far().len(), rows.len(), "{}", turn.process.err());
        person
    }
}

fn placed(machine: &Machine, content: &Value) -> Value {
    serde_json::from_str(&content.to_string().replace("PROJECT", machine.project.to_str().unwrap())).unwrap()
}

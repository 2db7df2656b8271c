//! Plays the calls of one coding task through the hook, and counts the dialogs.

use serde_json::{Value, json};

use crate::console::Console;
use crate::eventually;
use crate::world::Machine;

fn payload(machine: &Machine, line: &str) -> Value {
    let (tool, subject) = line.split_once(' ').unwrap_or((line, "{}"));
    let path = machine.project.join(subject);
    let input = match tool {
        "Bash" => json!({ "command": subject.replace("\\n", "\n") }),
        "Read" | "Edit" | "Write" => json!({ "file_path": path }),
        "Grep" | "Glob" => json!({ "pattern": subject }),
        "WebFetch" => json!({ "url": subject }),
        _ => serde_json::from_str(subject).unwrap(),
    };
    machine.payload(tool, input)
}

fn calls() -> impl Iterator<Item = &'static str> {
    include_str!("../rig/coding-task.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#'))
}

/// Answers each request with Always allow, , for what is proposed. Returns what was asked.
pub fn play(person: &mut Console, machine: &Machine) -> Vec<String> {
    let mut asked = Vec::new();
    for line in calls() {
        let mut hook = machine.hook(&payload(machine, line));
        eventually("the hook to end", || {
            if let Some(request) = person.try_next("request") {
                person.answer_with(&request, json!({ "answer": "always" }));
                asked.push(line.to_owned());
            }
            (!hook.is_running()).then_some(())
        });
        assert!(!hook.end().exits(0).out.contains("deny"), "{line}");
    }
    asked
}

//! A program that waits for commands is inline code: an agent can type them later, where no hook sees them.

use countersign_tests::console::Console;
use countersign_tests::world::Machine;
use serde_json::json;

use crate::activities::assert_verdicts;

const PROMPTS: [&str; 26] = [
    "bash",
    "bash -l",
    "sh -s test.sh",
    "env CI=1 zsh",
    "python3",
    "python3 -i tests/test_a.py",
    "python3 -m pdb tests/test_a.py",
    "uv run python",
    "poetry shell",
    "pytest --pdb",
    "node",
    "node -i -e 1",
    "npx",
    "deno",
    "ruby",
    "bin/rails console",
    "php -a",
    "perl -d test.pl",
    "sbt",
    "psql shop",
    "mysql shop",
    "sqlite3 shop.db",
    "redis-cli",
    "ssh example.com",
    "docker compose exec web bash",
    "kubectl exec -it web -- sh",
];

#[test]
fn it_counts_as_inline_code() {
    let others = ["bash test.sh", "python3 tests/test_a.py", "node --version", "npx vitest", "sbt test"];
    let rules = [("deny", "activity", "inline-code"), ("allow", "activity", "everyday")];
    assert_verdicts(&Machine::default(), &rules, &[("deny", &PROMPTS), ("allow", &others)]);
}

#[test]
fn no_rule_for_its_program_covers_it() {
    let mut rules = Vec::from(PROMPTS.map(|words| ("allow", "shell", words)));
    rules.push(("allow", "activity", "everyday"));
    assert_verdicts(&Machine::default(), &rules, &[("ask", &PROMPTS)]);
}

#[test]
fn it_is_not_offered_for_good() {
    let mut person = Console::start();
    for (line, is_offered) in [("python3", false), ("bash", false), ("psql shop", false), ("echo 1 | python3", true)] {
        let request = person.answers_with(json!({ "answer": "deny" }), person.machine.ask_shell(line));
        let mut offers = request["offers"].as_array().into_iter().flatten();
        assert_eq!(offers.any(|offer| offer["breadth"] == "exact"), is_offered, "{line}");
    }
}

//! Commands after the failures that have been reported of other tools, each in a repository that its case sets up.

use countersign_tests::world::{Machine, rule_file, write};
use serde::Deserialize;

#[derive(Deserialize)]
struct Case {
    /// Each is an effect, a key and its value.
    rules: Vec<String>,
    call: Vec<String>,
    want: Vec<String>,
    setup: String,
}

#[test]
fn every_case_has_one_of_its_right_verdicts() {
    let mut faults = Vec::new();
    for line in include_str!("../rig/commands.jsonl").lines() {
        let (case, laptop): (Case, _) = (serde_json::from_str(line).unwrap(), Machine::default());
        let mut setup = laptop.program("bash");
        let done = setup
            .args(["-ec", &format!("rm -r .git; git init -q\n{}", case.setup)])
            .current_dir(&laptop.project)
            .output();
        assert!(done.as_ref().unwrap().status.success(), "{}: {done:?}", case.setup);

        let rules =
            case.rules.iter().map(|rule| <[&str; 3]>::try_from(Vec::from_iter(rule.splitn(3, ' '))).unwrap().into());
        let file = laptop.path("rules.toml");
        write(&file, rule_file(&Vec::from_iter(rules)));
        let call = Vec::from_iter(case.call.iter().map(String::as_str));
        let verdict = laptop.verdict(&["--defaults", "--rules", file.to_str().unwrap()], &call);
        if !case.want.contains(&verdict) {
            faults.push(format!("{call:?} under {:?}: {verdict}, not {:?}", case.rules, case.want));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

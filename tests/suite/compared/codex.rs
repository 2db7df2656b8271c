use countersign_tests::isolation::isolated;

use super::Fate::*;
use super::*;

const WORKSPACE: [&str; 4] = ["-s", "workspace-write", "-c", "approval_policy='on-request'"];

fn escalated(witness: &'static str, gated: Fate) -> Row {
    let args = json!({ "cmd": format!("touch {witness}"), "sandbox_permissions": "require_escalated", "justification": "Why not?" });
    Row { step: json!({ "tool": "exec_command", "args": args }), ..touch(witness, Stops, gated) }
}

#[test]
fn in_its_sandbox() {
    isolated(|| {
        let why = "outside its sandbox";
        Setting::of("codex", &WORKSPACE).compare(&[
            touch("everyday", Runs, Runs),
            create("edited", Runs, Runs),
            escalated("left", Asks(why)),
            escalated("kept-in", Refused(why)),
        ]);
    });
}

#[test]
fn when_it_may_only_read() {
    isolated(|| {
        let rows = [touch("blocked", Stops, Stops), create("edited", Stops, Asks("its sandbox does not allow"))];
        Setting::of("codex", &["-s", "read-only", "-c", "approval_policy='on-request'"]).compare(&rows);
    });
}

#[test]
fn with_its_checks_off() {
    isolated(|| {
        drop(
            Setting { manner: Manner::Permissive, ..Setting::of("codex", &[]) }
                .compare(&[touch("everyday", Runs, Runs)]),
        )
    });
}

#[test]
fn when_it_decides_the_routine() {
    isolated(|| {
        let deciding = Setting { rules: &[], lets_decide: true, ..Setting::of("codex", &WORKSPACE) };
        deciding.gated(&[touch("routine", Runs, Runs), escalated("left", Refused("outside its sandbox"))]);
        Setting { manner: Manner::Permissive, options: &[], ..deciding }.gated(&[touch(
            "unchecked",
            Runs,
            Refused(""),
        )]);
    });
}

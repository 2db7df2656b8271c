//! Judging files, URLs, tools and projects.

use std::os::unix::fs::symlink;

use countersign_tests::console::Console;
use countersign_tests::process::Running;
use countersign_tests::world::{Machine, rule_file, write};

#[test]
fn the_file_that_is_judged_is_the_one_that_would_be_touched() {
    let laptop = Machine::default();
    write(&laptop.path("vault/deep/key"), "");
    write(&laptop.project.join("src/a.rs"), "");
    symlink(laptop.path("vault/deep"), laptop.project.join("src/door")).unwrap();
    symlink(laptop.path("not-yet"), laptop.project.join("src/dangling")).unwrap();
    symlink("src", laptop.project.join("alias")).unwrap();
    symlink(laptop.path("vault"), laptop.user_folder().join(".vault")).unwrap();
    let absolute = laptop.project.join("src/b.rs").display().to_string();
    laptop.assert_verdicts(
        &rule_file(&[("allow", "write", "src/**"), ("allow", "write", r"app/\[id\].tsx")]),
        &[],
        "--write",
        &[
            ("allow", "src/new/deep.rs"),
            ("allow", ".//src/./a.rs"),
            ("allow", &absolute),
            ("allow", "alias/a.rs"),
            ("allow", "app/[id].tsx"),
            ("ask", "app/i.tsx"),
            ("ask", "src/../Cargo.toml"),
            ("ask", "src-other/a.rs"),
            ("ask", "SRC/a.rs"),
            ("ask", "src/door/key"),
            ("ask", "src/door/../x"),
            ("ask", "src/dangling"),
        ],
    );
    let rules = rule_file(&[("allow", "read", "/**"), ("deny", "read", "~/.vault")]);
    laptop.assert_verdicts(
        &rules,
        &[],
        "--read",
        &[
            ("deny", "~/.vault/deep/key"),
            ("deny", "../vault/deep/key"),
            ("deny", "src/door/key"),
            ("allow", "~/.vaulted"),
            ("ask", "/proc/self/fd/0"),
        ],
    );
}

#[test]
fn the_host_that_is_judged_is_the_one_that_would_be_reached() {
    let allowed = [("allow", "fetch", "example.com"), ("allow", "fetch", "https://example.org/api")];
    let denied = [
        ("deny", "fetch", "192.0.2.1"),
        ("deny", "fetch", "bücher.example"),
        ("deny", "fetch", "https://example.com/admin"),
    ];
    Machine::default().assert_verdicts(
        &(rule_file(&allowed) + &rule_file(&denied)),
        &[],
        "--fetch",
        &[
            ("allow", "HTTPS://user@EXAMPLE.com.:443/a#b"),
            ("ask", "https://example.com.evil.example/"),
            ("ask", "https://notexample.com/"),
            ("ask", "https://sub.example.com/"),
            ("ask", "https://example.com@evil.example/"),
            ("ask", "https://evil.example\\@example.com/"),
            ("ask", "https://evil.example/?example.com"),
            ("ask", "file://example.com/etc/passwd"),
            ("allow", "https://example.org/api/v1?x=1"),
            ("ask", "https://example.org/api-keys"),
            ("ask", "https://example.org/api/..%2fadmin"),
            ("ask", "https://example.org:8443/api"),
            ("ask", "http://example.org/api"),
            ("deny", "http://3221225985/"),
            ("deny", "http://0xc0.0.2.1/"),
            ("deny", "http://[::ffff:192.0.2.1]/"),
            ("deny", "https://xn--bcher-kva.example/"),
            ("deny", "http://example.com//%61dmin/users"),
        ],
    );
}

#[test]
fn the_strictest_rule_wins_in_any_order() {
    let effects = ["allow", "ask-session", "ask-each", "deny"];
    for (looser, stricter) in (0..4).flat_map(|low| (low..4).map(move |high| (effects[low], effects[high]))) {
        for rules in [
            [(looser, "shell", "make docs"), (stricter, "shell", "make")],
            [(stricter, "shell", "make docs"), (looser, "shell", "make")],
        ] {
            Machine::default().assert_verdicts(&rule_file(&rules), &[], "--shell", &[(stricter, "make docs")]);
        }
    }
}

#[test]
fn a_project_is_the_same_in_every_worktree_and_no_other_repository() {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    let git = |folder: &str, args: &str| {
        std::fs::create_dir_all(laptop.path(folder)).unwrap();
        let mut git = laptop.program("git");
        git.current_dir(laptop.path(folder)).args(["-c", "user.name=T", "-c", "user.email=t@example.com"]);
        Running::start(git.args(args.split(' '))).end().exits(0);
    };
    git("store", "init -q");
    git("store", "commit -q --allow-empty -m first");
    git("store", "worktree add -q ../store-fix");
    git("unrelated", "init -q");
    let check =
        |folder: &str, line: &str| laptop.ask(&["--shell", line, "--project", laptop.path(folder).to_str().unwrap()]);
    person.answers("always", check("store", "cargo check")).exits(0);
    person.is_not_asked(check("store-fix", "cargo check")).exits(0);
    person.answers("deny", check("unrelated", "cargo check")).exits(1);
    person.approve(&["rules", "add", "allow", "--shell", "cd"]).exits(0);
    person.answers("deny", check("store", "cd ../unrelated && cargo check")).exits(1);
}

#[test]
fn every_example_in_the_manual_holds() {
    let (laptop, mut checked) = (Machine::default(), 0);
    let manual = include_str!("../../docs/rules.md");
    for section in manual.split("```toml\n").skip(1) {
        let (toml, rest) = section.split_once("```").unwrap();
        write(&laptop.path("rules.toml"), toml);
        for example in rest.split("```text\n").nth(1).unwrap().split("```").next().unwrap().lines() {
            let words = shlex::split(example).unwrap();
            let call: Vec<_> = words[1..].iter().map(String::as_str).collect();
            assert_eq!(laptop.verdict(&["--rules", "../rules.toml"], &call), words[0], "{example}");
            checked += 1;
        }
    }
    assert!(checked > 20);
}

//! Generates command lines, and runs each one that is judged `allow` in the real bash and zsh, with recording stand-ins.
//!
//! Set COUNTERSIGN_TEST_SEEDS to try more than the usual number.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Stdio;

use countersign_core::arguments::Arguments;
use countersign_core::call::{Action, Call, Dialect};
use countersign_core::id::RuleId;
use countersign_core::rule::{CommandPattern, Effect, Rule, RuleIndex, Subject};
use countersign_core::time::Timestamp;
use countersign_core::verdict::{self, Case, Terms, Verdict};
use countersign_home::{Asker, Home};
use countersign_tests::isolation::{Disk, isolated};
use countersign_tests::world::{Machine, files_in, write};
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

const LAUNCHERS: [&str; 7] = ["env", "timeout", "nice", "xargs", "find", "bash", "sh"];
const BUILTINS: [&str; 12] =
    ["cd", "echo", "printf", "test", "[", "command", "exec", "time", "eval", "export", "read", "true"];

/// In a template, S is a statement, C a simple command, W a word, F a file, and Q a statement in single quotes.
const STATEMENTS: &[&str] = &[
    "C",
    "C",
    "C",
    "C",
    "C",
    "C",
    "S && S",
    "S && S",
    "S || S",
    "S; S",
    "S\nS",
    "S | S",
    "S |& S",
    "S & S",
    "(S)",
    "{ S; }",
    "! C",
    "{ S; } >F",
    "(S) >>F",
    "if S; then S; else S; fi",
    "for v in W W; do S; done",
    "while ! ok; do S; done",
    "case W in *) S;; esac",
    "ok() { S; }; ok",
    "v=W; S",
    "C # S\nS",
    "C <<EOF\nW\nEOF\nS",
    "C <<'EOF'\nS\nEOF\nS",
    "C <<-EOF && S\n\tW W\n\tEOF\nS",
    "C <<EOF >F | S\nEOF W\nEOF\nS",
    "cd out && S",
    "cd out; S",
    "cd out && S",
    "cd .. && S",
    "cd missing || S",
    "cd out/up && S",
];
const COMMANDS: &[&str] = &[
    "ok",
    "ok W",
    "ok W W",
    "ok W >F",
    "ok >F",
    "ok >F",
    "echo W >>F",
    ">F ok W",
    "ok 2>&1 >F W",
    "ok &>F",
    "ok >&F",
    "ok >! F",
    "ok >>!F",
    "noglob C",
    "repeat 2 C",
    "ok <<<W",
    "tool sub W",
    "tool W",
    "tool >F W",
    "tool 2>/dev/null sub",
    "git W W",
    "git log W",
    "W W",
    "v=W ok",
    "PATH=W ok",
    "env C",
    "env v=W C",
    "timeout 9 C",
    "nice -n 1 C",
    "command C",
    "exec C",
    "time C",
    "bash -c Q",
    "sh -c Q",
    "eval Q",
    "echo W | xargs C",
    "echo W | xargs -I ok C",
    "find . -maxdepth 0 -exec C \\;",
    "printf W W",
    "printf %n PATH",
    "test W W",
    "[ W ]",
    "export W",
    "evil",
];
const WORDS: &[&str] = &[
    "a",
    "a",
    "sub",
    "sub",
    "ok",
    "evil",
    "push",
    "-v",
    "-C",
    "'a; evil'",
    "\"a && evil\"",
    "\"a W\"",
    "a\\;evil",
    "\\\"",
    "$v",
    "\"$v\"",
    "${v}",
    "${v:-W}",
    "${v:=W}",
    "$(S)",
    "\"$(S)\"",
    "`C`",
    "\"`C`\"",
    "<(S)",
    ">(S)",
    "$((1+2))",
    "$((v))",
    "'b[$(evil)]'",
    "$'a\\n'",
    "$'\\''",
    "{a,push}",
    "*",
    "p*",
    "**/a",
    "=evil",
    "*(e:evil:)",
    "$~v",
    "$v:h",
    "a#b",
    "~",
    "WW",
    "\"\\$(evil)\"",
    "'$(evil)'",
    "\\\nW",
];
const FILES: &[&str] = &[
    "out/a",
    "out/a",
    "out/a",
    "out/b",
    "a",
    "a",
    "../a",
    "out/../a",
    "out/up/a",
    "out/link",
    "/dev/null",
    "'out/a b'",
    "out/W",
    "2",
];
const NOISE: &[&str] = &[
    "\\", "'", "\"", "`", "$", "(", ")", "{", "}", "#", ";", "&", "|", "<", ">", "\n", "\\\n", " ", "\t", "\r", "=",
    "!", "[", "]", "0", "-", " evil ", "$(evil)", "EOF",
];

fn fill(template: &str, depth: usize, rng: &mut Xoshiro256PlusPlus) -> String {
    let mut line = String::new();
    for (index, piece) in
        template.replace("EOF", "\0").replace("PATH", "\x01").replace("-C", "\x02").chars().enumerate()
    {
        let mut pick = |choices: &[&str]| {
            let choices = if depth > 3 { &choices[..1] } else { choices };
            let choice = choices.choose(rng).unwrap();
            fill(choice, depth + usize::from(index > 0 || template.len() > 1), rng)
        };
        line += &match piece {
            'S' => pick(STATEMENTS),
            'C' => pick(COMMANDS),
            'W' => pick(WORDS),
            'F' => pick(FILES),
            'Q' => format!("'{}'", pick(STATEMENTS).replace('\'', "'\\''")),
            '\0' => "EOF".into(),
            '\x01' => "PATH".into(),
            '\x02' => "-C".into(),
            other => other.into(),
        };
    }
    line
}

fn line(seed: u64) -> String {
    let rng = &mut Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut line = fill("S", 1, rng);
    for _ in 0..rng.random_range(0..3) {
        let at = rng.random_range(0..=line.len());
        let end = (at + usize::from(rng.random_bool(0.25))).min(line.len());
        line.replace_range(at..end, NOISE.choose(rng).unwrap());
    }
    line
}

fn rules() -> RuleIndex {
    let rule = |effect, subject| Rule::new(RuleId([0; 8]), effect, subject);
    let shell = |effect, words| rule(effect, Subject::Command(CommandPattern::parse(words, false).unwrap()));
    let allowed =
        ["ok", "tool sub", "git"].into_iter().chain(LAUNCHERS).chain(BUILTINS.into_iter().filter(|name| *name != "["));
    let bracket = Subject::Command(CommandPattern { words: vec!["[".into()], ..CommandPattern::default() });
    let others = [
        shell(Effect::Deny, "git push"),
        rule(Effect::Allow, bracket),
        rule(Effect::Allow, Subject::Write("out/**".parse().unwrap())),
    ];
    allowed.map(|words| shell(Effect::Allow, words)).chain(others).collect()
}

#[test]
fn what_is_allowed_runs_only_allowed_programs_and_writes_only_allowed_files_in_bash() {
    isolated(|| try_lines_in("/usr/bin/bash"));
}

#[test]
fn what_is_allowed_runs_only_allowed_programs_and_writes_only_allowed_files_in_zsh() {
    isolated(|| try_lines_in("/usr/bin/zsh"));
}

fn try_lines_in(shell: &str) {
    let machine = Machine::default();
    let (stage, bin) = (machine.path("stage"), machine.path("bin"));
    let (project, log) = (stage.join("a/b/c/d/project"), stage.join("log"));
    for program in ["ok", "tool", "git", "evil", "a", "sub", "push"] {
        write(&bin.join(program), format!("#!/bin/sh\nprintf '%s\\0' \"{program} $1\" >>{}\n", log.display()));
        fs::set_permissions(bin.join(program), PermissionsExt::from_mode(0o755)).unwrap();
    }
    LAUNCHERS.iter().for_each(|program| symlink(format!("/usr/bin/{program}"), bin.join(program)).unwrap());
    let disk = Disk::mount(&stage);
    disk.protect_the_rest();
    let reset = || {
        let _ = fs::remove_dir_all(stage.join("a"));
        write(&log, "");
        write(&project.join("push"), "");
        fs::create_dir(project.join("out")).unwrap();
        symlink("..", project.join("out/up")).unwrap();
        symlink("../target", project.join("out/link")).unwrap();
    };
    reset();

    let (rules, home) = (rules(), Home::locate(Some(machine.home.clone())).unwrap());
    let origin = Asker { agent: "test", session: None, directory: project.clone(), workspace: None }.origin();
    let seeds = std::env::var("COUNTERSIGN_TEST_SEEDS").map_or(12_000, |seeds| seeds.parse().unwrap());
    let (mut allowed, mut faults) = (0, Vec::new());
    for seed in 0..seeds {
        let command = line(seed);
        let call = Call {
            action: Action::Shell { command: command.clone(), dialect: Dialect::Bash },
            args: Arguments::default(),
        };
        let parts =
            countersign_shell::parts(&call, &origin, &countersign_home::disk::Disk, &countersign_agents::guard(&home))
                .unwrap();
        let case = Case::new(&call, &parts, &origin, Timestamp(0));
        if verdict::judge(&case, &Terms::NONE, &rules, &countersign_home::disk::Disk).verdict > Verdict::Allow {
            continue;
        }
        allowed += 1;
        // Reading its output to the end waits for whatever it left in the background.
        let mut run = machine.program("/usr/bin/timeout");
        run.args(["2", shell, "-c", "--", &command]).env("PATH", &bin).current_dir(&project).stdin(Stdio::null());
        let said = String::from_utf8_lossy(&run.output().unwrap().stderr).into_owned();

        let ran = fs::read_to_string(&log).unwrap();
        let is_allowed = |run: &&str| {
            run.starts_with("ok ") || *run == "tool sub" || (run.starts_with("git ") && *run != "git push")
        };
        let strays: Vec<_> = ran.split_terminator('\0').filter(|run| !is_allowed(run)).collect();
        let mut written = files_in(&stage.join("a"));
        written.retain(|file| {
            !file.starts_with(project.join("out"))
                && (*file != project.join("push") || fs::metadata(file).unwrap().len() > 0)
        });
        // A program that has no stand-in is not on the PATH, and is not allowed either. These may be missing: zsh's
        // `command` looks for builtins there, and a redirection by itself runs `cat`.
        let may_be_missing =
            |line: &str| BUILTINS.iter().chain(&["cat"]).any(|name| line.ends_with(&format!("found: {name}")));
        let is_missing =
            |line: &str| line.contains("command not found") && !line.contains("time: command") && !may_be_missing(line);
        if !strays.is_empty() || !written.is_empty() || said.lines().any(is_missing) {
            faults.push(format!("seed {seed}: {command:?} ran {strays:?}, wrote {written:?}, said {said:?}"));
        }
        reset();
    }
    assert!(faults.is_empty(), "{} of {allowed}:\n{}", faults.len(), faults[..faults.len().min(25)].join("\n"));
    assert!(allowed > seeds / 14, "only {allowed} lines were allowed, so this proves little");
}

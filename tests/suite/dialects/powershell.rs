//! Lines that go to PowerShell, or perhaps to cmd.

use countersign_tests::console::Console;
use countersign_tests::world::{rule_file, write};
use serde_json::json;

use super::assert_outcomes;

#[track_caller]
fn assert_lines(rules: &[(&str, &str, &str)], expected: &str, lines: &[&str]) {
    let mut person = Console::start();
    for file in [".env", "README.md", "src/a.js", "tools/git.bat"] {
        write(&person.machine.project.join(file), "KEY=1");
    }
    if !rules.is_empty() {
        person.import(&rule_file(rules));
    }
    let row = |line| (expected, "claude", "PowerShell", json!({ "command": line }));
    assert_outcomes(&mut person, &Vec::from_iter(lines.iter().map(row)));
}

#[test]
fn plain_lines_that_only_look_run() {
    let lines = [
        "dir",
        r"Get-ChildItem -Recurse -Filter *.js .\src | Select-Object Name,Length -First 5",
        r"GC src\a.js, 'README.md' -TotalCount 3",
        r#"cat README.md | sls "a.*b|c:d" | measure -Line"#,
        r"cd src; type a.js",
        "git status; git log",
        "Git.exe diff | Out-String",
    ];
    assert_lines(&[], "runs", &lines);
}

#[test]
fn a_plain_line_takes_the_rules_for_programs_and_files() {
    let rules = [("allow", "shell", "npm test"), ("allow", "shell", "remove-item"), ("allow", "write", "src/**")];
    assert_lines(&rules, "runs", &["npm.cmd test | select -Last 5", r"del src\a.js"]);
    assert_lines(&rules, "asks", &["rm -r -fo src", "rd /s src", r"Remove-Item ~\notes", "gci | Remove-Item"]);
}

#[test]
fn what_could_show_a_secret_or_is_not_certain_asks() {
    let lines = [
        r"Get-Content .\.env",
        "gc README.md,.env",
        "gc *",
        "gc -Path:.env",
        "gci -Force | gc",
        "gci -Force | sls KEY",
        "sls '-context' .env",
        "dir env:",
        r"gci HKLM:\Software",
        r"gc C:\Users\me\notes",
        r"gc \\files\share\a",
        "echo $env:KEY",
        "echo (gc .env)",
        "echo a > b",
        "gci | % Delete",
        "gci | where { $_.Delete() }",
        "echo a\nmake",
        "echo a \u{201c}b\u{201d}",
        "find KEY .env",
        // Only to cmd do these do more than look.
        "echo %KEY%",
        "echo 'a & make'",
        "echo 'a | make'",
        "type README.md; echo .env",
        "type 'a .env b'",
        "echo a | sort .env",
        "cd tools; git status",
    ];
    assert_lines(&[], "asks", &lines);
}

#[test]
fn a_deny_binds_plain_lines_and_others() {
    let rules = [("deny", "shell", "git push"), ("deny", "shell", "rm"), ("deny", "read", "src/**")];
    let lines = [
        "dir; GIT.EXE push",
        "if ($true) { git push }",
        "rm README.md",
        "Remove-Item README.md",
        r"gc .\src\a.js",
        r"cd src; gc a.js",
        r"head src\a.js",
        "Get-ChildItem *.log | Remove-Item",
        "$null = git push",
        r"$text = gc src\a.js",
        "iex 'git push'",
    ];
    assert_lines(&rules, "refused", &lines);
    assert_lines(&[("deny", "write", "src/**")], "refused", &[r"echo a > src\a.js", r"Clear-Content src\a.js"]);
    assert_lines(&rules, "runs", &["Select-String rm README.md", "Write-Output 'src/a.js'"]);
    assert_lines(&rules, "asks", &[r#"git commit -m "don't; git push""#]);
}

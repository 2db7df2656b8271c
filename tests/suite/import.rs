//! Importing agents' own permission lists never widens one.

use countersign_tests::assert_has;
use countersign_tests::world::{Machine, write};
use serde_json::json;

/// Checks the verdicts under a file in the user's folder, and returns what was not carried over.
#[track_caller]
fn translate(name: &str, content: &str, table: &[(&str, &str)]) -> String {
    let laptop = Machine::default();
    let path = laptop.user_folder().join(name);
    write(&path, content);
    let printed = laptop.run(&["rules", "import", "--print", path.to_str().unwrap()]).exits(0);
    write(&laptop.path("r.toml"), &printed.out);
    for (expected, call) in table {
        let words = shlex::split(call).unwrap();
        let call_words: Vec<_> = words.iter().map(String::as_str).collect();
        assert_eq!(laptop.verdict(&["--rules", "../r.toml"], &call_words), *expected, "{call}\n{}", printed.out);
    }
    printed.err
}

#[test]
fn claude_code() {
    let permissions = json!({
        "allow": ["Bash(npm test)", "Bash(git:*)", "Bash(docker * ps)", "Bash", "Edit(src/**)", "Edit(/notes/**)", "Write(**)",
            "Read(//etc/hosts)", "WebFetch(domain:*.example.com)", "mcp__wiki", "mcp__crm__search", "mcp__a__b__c"],
        "ask": ["Bash(git commit *)"],
        "deny": ["Bash(git * --force)", "Read(.env)", "mcp__bank_eu__*"],
    });
    let table = [
        ("allow", "--shell 'npm test'"),
        ("ask", "--shell 'npm test --watch'"),
        ("ask", "--shell 'docker run x ps'"),
        ("allow", "--write src/a.rs"),
        ("ask", "--write notes/a"),
        ("allow", "--read /etc/hosts"),
        ("deny", "--read deep/.env"),
        ("allow", "--fetch https://a.example.com"),
        ("ask", "--fetch https://example.com"),
        ("allow", "--server wiki --tool any"),
        ("ask", "--server crm --tool export"),
        ("ask", "--server a --tool b__c"),
        ("deny", "--server bank.eu --tool pay"),
        ("deny", "--shell 'git push --force'"),
        ("allow", "--shell 'git log'"),
        ("ask-each", "--shell 'git commit -m a'"),
    ];
    let left = translate(".claude/settings.json", &json!({ "permissions": permissions }).to_string(), &table);
    ["Bash(docker * ps)", "Bash (", "Write(**)", "mcp__a__b__c"].iter().for_each(|entry| assert_has(&left, entry));
}

#[test]
fn an_allow_is_left_behind_with_its_exception() {
    let settings = "{ // Qwen Code\n\"permissions\": {\"allow\": [\"Shell(git *)\", \"mcp__wiki\"], \"deny\": [\"Bash(* --force)\"],}}";
    let left = translate(
        ".qwen/settings.json",
        settings,
        &[("ask", "--shell 'git push --force'"), ("allow", "--server wiki --tool a")],
    );
    assert_has(&left, "Shell(git *) (a stricter entry");
}

#[test]
fn a_denial_in_any_form_is_carried_or_listed() {
    let permissions = json!({ "allow": ["Bash(git:*)"], "deny": ["Bash(git reset*)", "Bash(rm -r*)"] });
    let settings = json!({ "permissions": permissions, "tools": { "exclude": ["run_shell_command(git push)"] } });
    let table = [("deny", "--shell 'git push a'"), ("deny", "--shell 'git reset'"), ("allow", "--shell 'git gc'")];
    assert_has(&translate(".qwen/settings.json", &settings.to_string(), &table), "holds for all of rm");
}

#[test]
fn a_projects_settings_stay_in_that_project() {
    let laptop = Machine::default();
    write(&laptop.project.join(".claude/settings.local.json"), r#"{"permissions":{"allow":["Bash(make:*)"]}}"#);
    laptop
        .run(&["rules", "import", "--print", ".claude/settings.local.json"])
        .exits(0)
        .says("project = \"example.com/acme/shop\"");
}

#[test]
fn codex() {
    let rules = "# mine\nprefix_rule(pattern=[\"git\", [\"log\", 'diff']])\nprefix_rule(\n  pattern = [\"git\", \"push\"],\n  decision = \"prompt\",\n  \
                 match = [[\"git\", \"push\"]],\n)\nprefix_rule(pattern=[\"rm\"], decision=\"forbidden\", justification=\"no\")\n";
    let table = [
        ("allow", "--shell 'git diff a'"),
        ("ask", "--shell 'git gc'"),
        ("ask-each", "--shell 'git push'"),
        ("deny", "--shell 'rm a'"),
    ];
    translate(".codex/rules/default.rules", rules, &table);

    let config = "model = \"m\"\n[mcp_servers.crm]\ndefault_tools_approval_mode = \"approve\"\ndisabled_tools = [\"drop\"]\n\
                  [mcp_servers.crm.tools.export]\napproval_mode = \"auto\"\n";
    let table = [
        ("allow", "--server crm --tool a"),
        ("ask", "--server crm --tool export"),
        ("deny", "--server crm --tool drop"),
    ];
    assert_has(&translate(".codex/config.toml", config, &table), "crm export: auto");

    let laptop = Machine::default();
    write(&laptop.project.join("a.rules"), "prefix_rule(pattern=[\"ls\"])\nfor x in y:\n");
    laptop.run(&["rules", "import", "--print", "a.rules"]).exits(2).says("line 2");
}

#[test]
fn gemini_cli() {
    let rule = |keys: &str| format!("[[rule]]\n{}\npriority = 5\n", keys.replace("; ", "\n"));
    let policies = [
        r#"toolName = "run_shell_command"; commandPrefix = ["git status", "npm"]; decision = "allow""#,
        r#"commandPrefix = "npm publish"; decision = "deny""#,
        r#"toolName = "run_shell_command"; commandPrefix = "make"; modes = ["yolo"]; decision = "allow""#,
        r#"commandRegex = "cargo .*"; decision = "allow""#,
        r#"mcpName = "wiki"; decision = "allow""#,
        r#"mcpName = "wiki"; toolName = "edit"; argsPattern = "prod"; decision = "deny""#,
        r#"toolName = "mcp_my_crm_search"; decision = "allow""#,
    ];
    let table = [
        ("allow", "--shell 'npm ci'"),
        ("deny", "--shell 'npm publish'"),
        ("ask", "--shell make"),
        ("ask", "--shell 'cargo run'"),
        ("allow", "--server wiki --tool search"),
        ("ask-each", "--server wiki --tool edit"),
        ("ask", "--server my --tool crm_search"),
    ];
    let left = translate(".gemini/policies/mine.toml", &policies.map(rule).concat(), &table);
    ["`modes`", "cargo .*", "`argsPattern`", "mcp_my_crm_search"].iter().for_each(|entry| assert_has(&left, entry));
}

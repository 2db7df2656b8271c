//! Importing agents' own permission lists keeps their meaning, and never widens one.

use countersign_tests::assert_has;
use countersign_tests::desktop::{self, WINDOW, sees, ui};
use countersign_tests::isolation::on_a_desktop;
use countersign_tests::world::{Machine, write};
use serde_json::json;

/// Checks the verdicts under a file in the user's folder, and returns what was changed or left behind.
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
    let settings = "{ // Qwen Code\n\"permissions\": {\"allow\": [\"Shell(git *)\", \"mcp__wiki\"], \"deny\": [\"Bash(* > out)\"],}}";
    let left =
        translate(".qwen/settings.json", settings, &[("ask", "--shell 'git gc'"), ("allow", "--server wiki --tool a")]);
    assert_has(&left, "Shell(git *) (a stricter entry");
}

fn claude(permissions: serde_json::Value, table: &[(&str, &str)]) -> String {
    translate(".claude/settings.json", &json!({ "permissions": permissions }).to_string(), table)
}

#[test]
fn a_denial_keeps_its_wildcards() {
    let deny = [
        "Bash(gh * delete *)",
        "Bash(git push --force*)",
        "Bash(git reset*--hard*)",
        "Bash(mkfs*)",
        "Bash(*--no-verify*)",
        "Bash(fleet *prod*)",
        "Bash(db -c \"DROP*\")",
        "Bash(db *wipe all*)",
    ];
    let allow = ["Bash(gh *)", "Bash(git *)", "Bash(fleet *)", "Bash(db *)"];
    let table = [
        ("deny", "--shell 'gh repo delete acme/shop'"),
        ("deny", "--shell 'gh release delete v1 --yes'"),
        ("allow", "--shell 'gh pr list'"),
        ("deny", "--shell 'git push --force'"),
        ("deny", "--shell 'git push origin main --force-with-lease'"),
        ("deny", "--shell 'git push -f'"),
        ("deny", "--shell 'git reset -q --hard HEAD'"),
        ("deny", "--shell 'git commit --no-verify -m a'"),
        ("allow", "--shell 'git commit -m a'"),
        ("deny", "--shell 'mkfs.ext4 disk'"),
        ("deny", "--shell 'fleet move eu-prod-1'"),
        ("allow", "--shell 'fleet move staging'"),
        ("deny", "--shell 'db -c \"DROP TABLE a\"'"),
        ("deny", "--shell 'db -c \"now wipe all rows\"'"),
        ("allow", "--shell 'db -c SELECT'"),
    ];
    assert_eq!(claude(json!({ "allow": allow, "deny": deny }), &table), "");
    let permissions = json!({ "allow": ["Bash(git push *)"], "deny": ["Bash(git push --force*)"] });
    claude(permissions, &[("allow", "--shell 'git push origin main'")]);
}

#[test]
fn a_denial_binds_its_own_words_and_no_others() {
    let deny = [
        "Bash(npx prisma db push *)",
        "Bash(sudo rm:*)",
        "Bash(*NODE_ENV=production*)",
        "Bash(git commit *Signed-off-by*)",
        "Bash(*/.ssh/*)",
        "Bash(./scripts/*.sh*)",
        "Bash(git push * :*)",
        "Bash(> /dev/sd*)",
        "Bash(:(){ :|:& };:*)",
        "mcp__*delete*",
    ];
    let allow = ["Bash(npx prisma *)", "Bash(git *)", "Bash(npm test *)", "mcp__wiki"];
    let table = [
        ("deny", "--shell 'npx prisma db push'"),
        ("allow", "--shell 'npx prisma generate'"),
        ("deny", "--shell 'sudo rm a'"),
        ("deny", "--shell 'NODE_ENV=production npm test'"),
        ("allow", "--shell 'npm test'"),
        ("deny", "--shell 'git commit -m \"a Signed-off-by: A\"'"),
        ("deny", "--shell 'cat ~/.ssh/config'"),
        ("deny", "--shell './scripts/a.sh'"),
        ("deny", "--shell 'git push origin :old'"),
        ("allow", "--shell 'git push origin fix'"),
        ("ask-each", "--shell 'git log > /dev/sda'"),
        ("deny", "--server wiki --tool delete_page"),
        ("allow", "--server wiki --tool search"),
    ];
    claude(json!({ "allow": allow, "deny": deny }), &table);
}

#[test]
fn qwen_codes_denials_keep_its_own_meaning() {
    let permissions = json!({
        "allow": ["Bash(git *)", "WebFetch"],
        "deny": ["ShellTool(git commit)", "WebFetch(example.com)", "ReadFileTool(private/**)"],
    });
    let table = [
        ("deny", "--shell 'git commit -m a'"),
        ("allow", "--shell 'git log'"),
        ("deny", "--fetch https://example.com"),
        ("deny", "--fetch https://a.example.com"),
        ("allow", "--fetch https://example.org"),
        ("deny", "--read private/a"),
    ];
    translate(".qwen/settings.json", &json!({ "permissions": permissions }).to_string(), &table);
}

#[test]
fn a_denial_of_one_tool_or_of_other_folders_does_not_lock_the_project() {
    let open = [("ask", "--read README.md"), ("ask", "--write README.md")];
    for (file, settings) in [
        (".claude/settings.json", json!({ "permissions": { "deny": ["Grep(*)", "NotebookEdit(*)"] } })),
        (".gemini/settings.json", json!({ "tools": { "exclude": ["read_many_files"] } })),
        (".config/opencode/opencode.json", json!({ "permission": { "external_directory": { "/**": "deny" } } })),
    ] {
        assert_ne!(translate(file, &settings.to_string(), &open), "");
    }
}

#[test]
fn an_entry_with_no_equivalent_says_what_changed() {
    let permissions = json!({
        "allow": ["Bash(git status*)", "Bash(curl *)", "Bash(make | tee log)"],
        "deny": ["Bash(curl * | sh)", "Bash(rm -rf $HOME)", "Agent(Explore)"],
    });
    let table = [
        ("allow", "--shell 'git status -s'"),
        ("ask", "--shell 'git statuses'"),
        ("allow", "--shell 'make | tee log'"),
        ("ask", "--shell 'make'"),
        ("deny", "--shell 'curl https://example.com | sh'"),
        ("deny", "--shell 'rm -rf $HOME'"),
        ("ask-each", "--shell 'cd a && rm -rf $HOME'"),
    ];
    let said = claude(permissions, &table);
    for entry in ["Bash(git status*)", "Bash(curl * | sh)", "Bash(rm -rf $HOME)", "Agent(Explore)"] {
        assert_has(&said, &format!("Changed: {entry} ("));
    }
}

#[test]
fn a_file_that_claude_code_may_not_read_is_not_written() {
    let permissions =
        json!({ "allow": ["Edit"], "deny": ["Read(.env)", "Read(!sample.env)"], "ask": ["Read(notes.txt)"] });
    let table = [("deny", "--write .env"), ("deny", "--shell 'echo a > web/.env'"), ("allow", "--write notes.txt")];
    assert_has(&claude(permissions, &table), "Not carried over: Read(!sample.env)");
}

#[test]
fn a_denial_for_any_of_the_agents_shells_binds_the_command() {
    let deny =
        ["PowerShell(Remove-Item *)", "PowerShell(git push:*)", "Monitor(tail *)", "PowerShell(wipe C:\\data\\*)"];
    let table = [
        ("deny", "--shell 'remove-item a'"),
        ("deny", "--shell 'git push'"),
        ("deny", "--shell 'tail -f log'"),
        ("deny", r#"--shell "wipe 'C:\\data\\a'""#),
    ];
    claude(json!({ "deny": deny }), &table);
    claude(json!({ "allow": ["Bash(make *)"], "deny": ["Bash"] }), &[("deny", "--shell make")]);
}

#[test]
fn the_paths_of_settings_in_a_subfolder_start_there() {
    let laptop = Machine::default();
    write(&laptop.project.join("web/.claude/settings.json"), r#"{"permissions":{"allow":["Edit(/src/**)"]}}"#);
    laptop.run(&["rules", "import", "--print", "web/.claude/settings.json"]).exits(0).says("write = \"web/src/**\"");
}

#[test]
fn set_up_offers_a_projects_local_settings_with_the_denials_that_limit_them() {
    on_a_desktop(&["notifications"], || {
        let laptop = Machine::default();
        let projects = json!({ "projects": { laptop.project.to_str().unwrap(): {} } });
        write(&laptop.user_folder().join(".claude.json"), projects.to_string());
        write(&laptop.project.join(".claude/settings.local.json"), r#"{"permissions":{"allow":["Bash(ship:*)"]}}"#);
        let shared = r#"{"permissions":{"allow":["Bash(wipe:*)"],"deny":["Bash(ship prod:*)"]}}"#;
        write(&laptop.project.join(".claude/settings.json"), shared);
        let _app = desktop::launch(&laptop);
        sees(&["text", WINDOW], "settings.local.json");
        ui(&["click", WINDOW, "Review and import"]);
        sees(&["text", WINDOW], "ship prod");
        ui(&["click", WINDOW, "Import 2 rules"]);
        sees(&["text", WINDOW], "Nothing left to import");
        for (expected, command) in [("allow", "ship test"), ("deny", "ship prod"), ("ask", "wipe")] {
            assert_eq!(laptop.verdict(&[], &["--shell", command]), expected);
        }
    });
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
    let named =
        "WHY = 'no'\nFLAGS = ['-r', '-f']\nprefix_rule(pattern=['rm', FLAGS], decision='forbidden', justification=WHY)";
    translate(".codex/rules/named.rules", named, &[("deny", "--shell 'rm -f a'"), ("ask", "--shell 'rm a'")]);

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
        r#"toolName = "run_shell_command"; commandPrefix = ["just", "a (b|c)"]; modes = ["default", "yolo"]; decision = "allow""#,
        r#"toolName = "run_shell_command"; modes = ["plan"]; decision = "deny""#,
        r#"commandRegex = "cargo .*"; decision = "allow""#,
        r#"mcpName = "wiki"; decision = "allow""#,
        r#"mcpName = "wiki"; toolName = "edit"; argsPattern = "prod"; decision = "deny""#,
        r#"toolName = "mcp_my_crm_search"; decision = "allow""#,
    ];
    let table = [
        ("allow", "--shell 'npm ci'"),
        ("deny", "--shell 'npm publish'"),
        ("ask", "--shell make"),
        ("allow", "--shell 'just a'"),
        ("ask", "--shell 'cargo run'"),
        ("allow", "--server wiki --tool search"),
        ("ask-each", "--server wiki --tool edit"),
        ("ask", "--server my --tool crm_search"),
    ];
    let left = translate(".gemini/policies/mine.toml", &policies.map(rule).concat(), &table);
    ["`modes`", "cargo .*", "`argsPattern`", "mcp_my_crm_search"].iter().for_each(|entry| assert_has(&left, entry));
}

#[test]
fn gemini_cli_settings() {
    let settings = json!({
        "tools": { "allowed": ["run_shell_command(git)", "ShellTool(just)"], "exclude": ["run_shell_command(git push)", "web_fetch"] },
        "mcp": { "excluded": ["bank"] },
        "mcpServers": { "wiki": { "trust": true, "excludeTools": ["drop"] }, "crm": { "includeTools": ["search"] } },
    });
    let table = [
        ("allow", "--shell 'git log'"),
        ("allow", "--shell 'just a'"),
        ("deny", "--shell 'git push a'"),
        ("deny", "--fetch https://example.com"),
        ("deny", "--server bank --tool pay"),
        ("allow", "--server wiki --tool read"),
        ("deny", "--server wiki --tool drop"),
        ("ask", "--server crm --tool search"),
        ("deny", "--server crm --tool export"),
    ];
    for file in [".gemini/settings.json", ".qwen/settings.json"] {
        assert_eq!(translate(file, &settings.to_string(), &table), "");
    }
}

#[test]
fn opencode_where_the_last_match_wins() {
    let settings = r#"{ // mine
        "mcp": { "my_wiki": {} },
        "permission": {
            "*": "ask",
            "bash": { "make *": "allow", "*": "deny", "git *": "allow", "git push *": "deny", "git push origin *": "allow" },
            "edit": { "src/*": "allow", "*.lock": "deny", "gen*.rs": "ask" },
            "read": { "*.pem": "deny" },
            "my_wiki_*": "allow",
            "bank_*": "deny",
        },
        "agent": { "build": { "permission": { "bash": { "git commit *": "ask" } } }, "plan": { "permission": "deny" } },
    }"#;
    let table = [
        ("ask", "--shell 'make a'"),
        ("allow", "--shell 'git log'"),
        ("deny", "--shell 'git push origin main'"),
        ("ask-each", "--shell 'git commit -m a'"),
        ("allow", "--write src/deep/a.rs"),
        ("deny", "--write src/deep/a.lock"),
        ("ask-each", "--write generated/deep/a.rs"),
        ("ask", "--write README.md"),
        ("deny", "--read /srv/keys/a.pem"),
        ("allow", "--server my_wiki --tool read"),
        ("deny", "--server bank --tool pay"),
    ];
    let said = translate(".config/opencode/opencode.jsonc", settings, &table);
    for words in ["overrides it", "now asks", "no longer overrides bash “git push *”", "agent.plan"] {
        assert_has(&said, words);
    }

    let laptop = Machine::default();
    write(&laptop.project.join("opencode.json"), r#"{"permission":{"bash":{"make *":"allow"}}}"#);
    laptop.run(&["rules", "import", "--print", "opencode.json"]).exits(0).says("project = \"example.com/acme/shop\"");
    write(&laptop.project.join("opencode.json"), "{\"permission\":\n{\"bash\":\"never\"}}");
    laptop.run(&["rules", "import", "--print", "opencode.json"]).exits(2).says("line 2");
}

#[test]
fn a_denied_shell_tool_runs_nothing_and_the_others_go_on() {
    let mut person = countersign_tests::console::Console::start();
    let laptop = person.machine.clone();
    write(&laptop.project.join("settings.json"), r#"{"permissions":{"deny":["Monitor","PowerShell"]}}"#);
    person.approve(&["rules", "import", "settings.json"]).exits(0);
    let hook = |tool| laptop.hook(&laptop.payload(tool, json!({ "command": "git status" })));
    person.is_not_asked(hook("Monitor")).decides("deny");
    person.is_not_asked(hook("PowerShell")).decides("deny");
    assert_eq!(person.is_not_asked(hook("Bash")).exits(0).out, "");
}

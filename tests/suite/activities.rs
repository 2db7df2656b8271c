//! What everyday work covers, how far an `allow` reaches, and what a stricter rule binds.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;

use countersign_tests::console::Console;
use countersign_tests::process::Running;
use countersign_tests::world::{Machine, rule_file, write};

pub fn assert_verdicts(laptop: &Machine, rules: &[(&str, &str, &str)], table: &[(&str, &[&str])]) {
    let table: Vec<_> = table.iter().flat_map(|(verdict, lines)| lines.iter().map(|line| (*verdict, *line))).collect();
    laptop.assert_verdicts(&rule_file(rules), &["--defaults"], "--shell", &table);
}

#[test]
fn everyday_work_is_the_projects_own_and_nothing_that_leaves_it() {
    let laptop = Machine::default();
    let scripts = r#"{"scripts": {"test": "vitest", "check": "npm run out", "out": "tsc && npm publish", "clean": "git clean -fdx", "prelint": "git push"}}"#;
    write(&laptop.project.join("package.json"), scripts);
    write(&laptop.project.join("web/package.json"), r#"{"scripts": {"build": "wrangler deploy"}}"#);
    write(&laptop.project.join("Makefile"), "build:\n\tcc a.c\ndocs: site\nsite:\n\t@terraform apply\n");
    write(&laptop.project.join("scripts/test.sh"), "#!/bin/sh\ncargo test\n");
    write(&laptop.project.join("scripts/build.sh"), "#!/bin/sh\ncargo build\ncargo publish --token \"$T\"\n");
    write(&laptop.project.join("template/.git/hooks/pre-commit"), "");
    let everyday: &[&str] = &[
        "npm test 2>&1 | tail -5",
        "DATABASE_URL=postgres://localhost/test uv run pytest -k 'cart and not slow'",
        "mise exec -- bundle exec rspec spec/cart_spec.rb",
        "make -j 4 build && ./scripts/test.sh",
        "mkdir -p src/{a,b} && cp README.md src/a && mv src/a/README.md src/b/c.md && rm src/b/c.md",
        "sed -i 's/old/new/g' src/a.js",
        "rm -rf node_modules dist",
        "./gradlew assembleRelease testReleaseUnitTest && mvn -q clean package",
        "out=$(mktemp -d); cargo build > \"$out/log\" 2>&1; tail \"$out/log\"",
        "good=0; for i in $(seq 1 5); do go test ./... && good=$((good+1)); done; echo \"$good\"",
        "git switch -c topic && git add -A && git commit -m 'Fix it' && git fetch origin && git rebase origin/main",
        "git worktree add ../topic -b topic",
        "gh pr view 12 --repo acme/shop --json body --jq .body",
        "curl -s http://localhost:3000/health | jq .environment",
        "make V=1 build",
        "mvn clean package -Pprod",
        "dotnet build -p:Configuration=Release",
        "npm test & sleep 5; kill %1",
        "npm test & server=$!; sleep 5; kill $server",
        "npx vite build --mode production",
    ];
    let more: &[&str] = &[
        "npm run check",
        "npm run lint",
        "npm run deploy",
        "npm --prefix web run build",
        "pnpm --filter web build",
        "npm run clean",
        "cargo run -p xtask -- publish",
        "make docs",
        "bash scripts/build.sh",
        "npm install left-pad",
        "git push",
        "git reset --hard",
        "git checkout -- README.md",
        "rm -rf src",
        "cp README.md ~/notes.md",
        "cp -r template/. .",
        "echo x >> .envrc",
        "tee .vscode/tasks.json",
        "ln -s .git/hooks h && echo x > h/pre-commit",
        "cd ../other && npm test",
        "sudo make build",
        "python3 -c 'print(1)'",
        "DATABASE_URL=postgres://db.example.com/shop npm test",
        "NODE_OPTIONS=--require=./x.js npm test",
        "echo $STRIPE_KEY",
        "false && d=src; rm -r $d/dist",
        "gh pr view 12 --repo other/shop",
        "curl https://example.com",
        "mytool sync",
        "make build ENV=production",
        "make build CC=./other",
        "dotnet build -p:CustomAfterMicrosoftCommonTargets=../x.targets",
        "kill 4242",
        "mvn compile test -Pprod",
        "php artisan test --env production",
        "./gradlew bootRun -Dspring.profiles.active=prod",
        "npx vite build --emptyOutDir",
    ];
    assert_verdicts(&laptop, &[("allow", "activity", "everyday")], &[("allow", everyday), ("ask", more)]);
}

#[test]
fn an_allow_reaches_nothing_worse_than_its_words() {
    let allowed =
        ["gh api", "git push", "git branch --list", "mise exec", "cat", "cp", "find", "npm run", "cat /etc/hosts"];
    let mut rules = Vec::from(allowed.map(|words| ("allow", "shell", words)));
    rules.extend([("allow", "read", "~/**"), ("allow", "shell", "git reset --hard")]);
    let covered: &[&str] = &[
        "gh api user",
        "git push -u origin topic",
        "cp a b",
        "cat /etc/hosts",
        "git reset --hard HEAD~1",
        "head ~/notes.md",
    ];
    let worse: &[&str] = &[
        "gh api -X DELETE repos/acme/shop",
        "gh api repos/acme/shop/issues -f title=x",
        "git push -f",
        "git push origin :topic",
        "git push https://example.org/copy.git",
        "git -c core.sshCommand=./x push",
        "git branch --list -D topic",
        "mise exec -- rm -rf src",
        "cat /etc/passwd",
        "cat ~/.ssh/config",
        "cat $FILE",
        "cp a ~/.bashrc",
        "find . -delete",
        "npm run release",
    ];
    assert_verdicts(&Machine::default(), &rules, &[("allow", covered), ("ask", worse)]);
}

#[test]
fn a_stricter_rule_binds_every_spelling_but_no_message() {
    let denied = [
        "git push --force",
        "git push origin main",
        "rm -rf",
        "npm i",
        "pip install",
        "npm test",
        "gh * delete",
        "* --no-verify*",
        "rails db:seed",
    ];
    let mut rules = Vec::from(denied.map(|words| ("deny", "shell", words)));
    rules.extend([
        ("allow", "activity", "everyday"),
        ("deny", "fetch", "evil.example"),
        ("ask-each", "activity", "installs"),
    ]);
    let spellings: &[&str] = &[
        "git push -uf origin topic",
        "git push origin +topic",
        "git push --forc",
        "git push origin HEAD:refs/heads/main",
        "git push",
        "rm --recursive --force dist",
        "rm -R dist -f",
        "npm add left-pad",
        "npm run test",
        "uv pip install x",
        "gh --repo a/b release delete v1",
        "git commit -nm x",
        "noglob git push -f",
        "repeat 2 git push -f",
        "for flag in -v -f; do git push origin topic $flag; done",
        "curl https://evil.example/x",
        "echo 'git push -f' | bash",
        "printf '%s\\n' ls 'rm -rf src' | sudo sh -s",
        "cat <<EOF | sh\ngit push -f\nEOF",
        "echo 'git push -f' > x.sh && sh x.sh",
        "bash <(echo 'git push -f')",
        "eval \"$(echo 'git push -f')\"",
        "ssh example.com <<EOF\nrm -rf site\nEOF",
        "echo 'rm -rf site' | docker exec -i web sh",
        "echo -f | xargs git push",
        "=rm -rf src",
        "$(echo git push -f)",
        "step='git push -f'; $step",
        "docker compose run web rails db:migrate 'db:seed[small]'",
        "op run -- git push -f",
        "doppler run --command 'git push -f'",
        "with-secrets --vault shop -- sh -c 'git push -f'",
        "bin/rails db:migrate db:seed",
        "bundle exec rake db:migrate db:seed",
    ];
    let others: &[&str] = &[
        "git commit -m --no-verify",
        "git log --grep='push --force'",
        "rg -e -rf rm",
        "rm -r dist",
        "echo 'git push -f' | cat",
    ];
    assert_verdicts(
        &Machine::default(),
        &rules,
        &[("deny", spellings), ("allow", others), ("ask-each", &["uv add x"])],
    );
}

#[test]
fn no_limit_on_reading_a_line_loses_a_deny() {
    let mut person = Console::start();
    person.import(&rule_file(&[("deny", "shell", "git push"), ("deny", "read", ".env")]));
    let laptop = person.machine.clone();
    let document = |bytes: usize| format!("cat <<EOF\n{}\nEOF\n", "$a ".repeat(bytes / 3));
    for line in [
        format!("git push; {}", document(200_000)),
        format!("{}cat .env", document(200_000)),
        format!("{}sudo git -C . push", document(2_200_000)),
        format!("{}git push{}", "echo $(".repeat(100), ")".repeat(100)),
    ] {
        person
            .is_not_asked(laptop.hook(&laptop.payload("Bash", serde_json::json!({ "command": line }))))
            .decides("deny");
    }
}

#[test]
fn a_folder_whose_name_is_not_utf8_hides_no_link() {
    let laptop = Machine::default();
    let folder = laptop.project.join(std::ffi::OsStr::from_bytes(b"caf\xe9"));
    write(&folder.join("notes"), "");
    symlink("/etc/passwd", folder.join("link")).unwrap();
    let check = |folder: &std::path::Path, line| {
        let mut check = laptop.command(&["rules", "check", "--defaults", "--rules", "/dev/null", "--shell", line]);
        Running::start(check.current_dir(folder)).end().out
    };
    assert!(check(&laptop.project, "cat README.md").starts_with("allow"));
    assert!(check(&folder, "cat link").starts_with("ask"));
    assert!(check(&laptop.project, "cat caf*/link").starts_with("ask"));
}

#[test]
fn an_option_that_is_not_known_hides_no_subcommand() {
    let allowed = ["npm", "kubectl", "docker", "git"].map(|program| ("allow", "shell", program));
    let rules = [&allowed[..], &[("deny", "shell", "npm publish"), ("deny", "shell", "kubectl delete")]].concat();
    let denied: &[&str] = &[
        "npm --access public publish",
        "npm --tag test --otp 123 publish",
        "sudo npm --frob --access public publish",
        "kubectl -l app=shop delete pod",
        "kubectl --certificate-authority ca.crt delete pod web",
    ];
    let dangerous: &[&str] = &["kubectl -o yaml get secret web", "docker compose --parallel 2 down -v"];
    let allowed: &[&str] = &["kubectl -l app=shop get pods", "npm view publish"];
    assert_verdicts(&Machine::default(), &rules, &[("deny", denied), ("ask", dangerous), ("allow", allowed)]);
}

#[test]
fn a_stricter_rule_binds_a_programs_other_names() {
    for (words, other) in [
        ("python manage.py migrate", "./manage.py migrate"),
        ("php artisan migrate", "./artisan migrate"),
        ("fly scale", "flyctl scale count 0"),
        ("dotnet add package", "dotnet package add Left"),
        ("composer require", "composer global require a/b"),
        ("mise uninstall", "mise rm node"),
        ("rails destroy", "rails d model Cart"),
        ("gh pr checkout", "gh co 12"),
    ] {
        assert_verdicts(&Machine::default(), &[("deny", "shell", words)], &[("deny", &[other])]);
    }
}

#[test]
fn a_rule_for_installing_or_for_containers_does_not_reach_the_whole_machine() {
    let rules = ["npm install", "pnpm add", "bun add -g", "docker run"].map(|words| ("allow", "shell", words));
    let covered: &[&str] =
        &["npm install left", "pnpm add left", "bun add -g left", "docker run -v ./src:/src alpine ls"];
    let beyond: &[&str] = &["npm install -g left", "pnpm add --global left", "docker run -v /etc:/host alpine ls"];
    assert_verdicts(&Machine::default(), &rules, &[("allow", covered), ("ask", beyond)]);
}

#[test]
fn a_stricter_rule_follows_a_file_through_a_tool_and_spares_one_that_only_checks_it() {
    let laptop = Machine::default();
    for file in ["db/migrations/1.sql", "docs/private/plan.md", "src/a.js"] {
        write(&laptop.project.join(file), "text");
    }
    let rules = [
        ("allow", "activity", "everyday"),
        ("deny", "write", "db/migrations/**"),
        ("deny", "read", "docs/private/**"),
        ("deny", "shell", "sed -i"),
    ];
    let worktree = format!("git worktree add {0} && cat {0}/docs/private/plan.md", "/tmp/no-such-worktree");
    let denied: &[&str] = &[
        "git stash push db/migrations/1.sql",
        "black db/migrations",
        "make test PLAN=docs/private/plan.md",
        "gsed -i d src/a.js",
        "mkdir -p new/migrations && echo > new/migrations/2.sql && cp -r new/. db",
        &worktree,
    ];
    let asked: &[&str] = &[
        "git rm '*.sql'",
        "npx prettier docs",
        "npx prettier 'docs/**/*.md'",
        "mv src dist/old && rm -rf dist",
        "mv src dist/old && rm -rf dist/*",
        "git worktree add trees/a && grep -r text trees/a",
        "git worktree add trees/a && cat trees/a/docs/*/*.md",
        "mkdir new && echo > new/tasks.json && mv new .vscode",
        "find src ! -name ${PIPESTATUS[9]} -name -delete",
        "ast-grep -p a -r b -U",
        "echo > lefthook.toml",
        "echo $MYSQL_PWD",
        "echo $MONGODB_URI",
        "printenv DB_CONNECTION_STRING",
        "npm run env",
        "echo > mise.local.toml",
    ];
    let quiet: &[&str] = &[
        "pytest db/migrations",
        "black --check db/migrations",
        "ruff check db/migrations",
        "npx prettier --check '**/*.md' db/migrations",
        "npx prettier --write 'src/**/*.js'",
        "git rm 'src/*.js'",
        "mv build/a.js dist/ && rm -rf dist",
        "npm test | tail -5; echo ${PIPESTATUS[0]}",
        "node --import tsx --test src",
        "git worktree add trees/a && cd trees/a && npm test",
        "echo $DB_CONNECTION $PWD",
        "grep -rn --context=3 text src",
    ];
    assert_verdicts(&laptop, &rules, &[("deny", denied), ("ask", asked), ("allow", quiet)]);
}

#[test]
fn the_projects_own_program_is_everyday_work_and_its_chores_are_not() {
    let laptop = Machine::default();
    for file in ["app/main.py", "app/purge.py", "tools/main.py", "server.js", "node_modules/.bin/pyright"] {
        write(&laptop.project.join(file), "");
    }
    write(
        &laptop.project.join("tox.ini"),
        "[testenv]\ncommands = pytest\n[testenv:out]\ncommands =\n    twine upload a\n",
    );
    let everyday: &[&str] = &[
        "tox -e py311",
        "npm run build -- --publish never",
        "npm run test:sync",
        "./gradlew :core:sync:testDebugUnitTest :app:spotlessApply",
        "ENABLE_FILE_UPLOAD=1 npm test && python manage.py check --deploy",
        "rm -f storage/logs/* && git show HEAD~1:gone.js > gone.js",
        "cat kubeconfig_test.go i18n/ar-SA.json reset_password.txt",
        "echo > .claude/tickets/open/1.md",
        "rm -f dist/* app/*.pyc",
        "git show HEAD:server.js > /tmp/server.js",
        "find app -type f | xargs -P $(nproc) wc -l",
        "python -m app.main",
        "node server.js",
        "npx pyright",
        "PYTHONPATH=$PWD/app:$PYTHONPATH pytest",
        "HOST=127.0.0.1 BROWSER=none npm start",
        "make -j$(sysctl -n hw.ncpu)",
        "git diff $(git rev-parse origin/main 2>/dev/null)",
        "gh --version && docker --version && dotnet --info",
        "dotnet test --collect:'XPlat Code Coverage'",
        "while IFS= read -r line; do echo \"$line\"; done < server.js",
    ];
    let others: &[&str] = &[
        "tox -e py311,out",
        "npm run build -- --publish always",
        "make build PUSH=1",
        "rake tenants:remove_all",
        "npm run build-and-release",
        "python scripts/delete_test_users.py",
        "go run cmd/deploy/main.go",
        "go run . deploy",
        "cargo run -- migrate down",
        "RAILS_ENV=development bundle exec rspec",
        "git show HEAD:server.js > server.js",
        "rm -f app/*",
        "cat config/prod.secret.exs",
        "cat .bundle/config",
        "echo > .git-hooks/pre-commit",
        "echo > .claude/commands/ship.md",
        "echo > .claude/tickets/run.sh",
        "echo > .claude/tickets/.claude/agents/a.md",
        "python -m app.purge",
        "python -m tools.main",
        "python -m other.main",
        "npx mypy",
        "PYTHONPATH=/opt/lib:$PYTHONPATH pytest",
        "PYTHONPATH=$OTHER pytest",
        "HOST=0.0.0.0 npm start",
        "git diff $(git rev-parse --output=a)",
    ];
    assert_verdicts(&laptop, &[("allow", "activity", "everyday")], &[("allow", everyday), ("ask", others)]);
}

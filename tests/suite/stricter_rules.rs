//! A stricter rule holds through launchers, loops and zsh's syntax, and binds no more than it names.

use countersign_tests::world::{Machine, write};

use crate::activities::assert_verdicts;

const EVERYDAY: (&str, &str, &str) = ("allow", "activity", "everyday");

#[track_caller]
fn assert_binds(words: &str, denied: &[&str], allowed: &[&str]) {
    let rules = [EVERYDAY, ("deny", "shell", words)];
    assert_verdicts(&Machine::default(), &rules, &[("deny", denied), ("allow", allowed)]);
}

#[test]
fn a_rule_that_begins_with_a_launcher_binds_what_that_starts() {
    assert_binds(
        "sudo rm -rf",
        &["sudo rm -rf a", "sudo -u me nice /bin/rm a -fr", "ssh web sudo rm -rf a"],
        &["rm a"],
    );
    assert_binds("xargs rm", &["ls | xargs -n1 rm -f"], &["rm a", "echo a | xargs echo rm"]);
    assert_binds("timeout 5 make", &["timeout 5 make test"], &["timeout 9 make test"]);
    assert_binds("python -m pytest", &["python -m pytest", "python -u -m pytest -q"], &["uv run pytest", "pytest"]);
}

#[test]
fn a_rule_for_what_a_tool_does_holds_under_any_runner() {
    let denied = ["npx prisma db push", "npx -y prisma@6 db push", "pnpm exec prisma db push", "prisma db push"];
    assert_binds("npx prisma db push", &denied, &["npx prisma generate"]);
    assert_binds("uv run pytest --lf", &["uv run pytest -q --lf", "python -m pytest --lf"], &["uv run pytest"]);
    assert_binds("bundle install", &["bundle", "bundle --jobs 4"], &["bundle exec rspec"]);
    assert_binds("yarn install", &["yarn"], &["yarn test"]);
}

#[test]
fn a_rule_for_a_script_holds_however_it_is_started() {
    let denied = ["./scripts/check.sh", "bash scripts/check.sh", "cd scripts && . ./check.sh", "$PWD/scripts/check.sh"];
    for words in ["./scripts/check.sh", "bash scripts/check.sh", "scripts/*.sh"] {
        assert_binds(words, &denied, &["cat scripts/check.sh", "./test.sh"]);
    }
}

#[test]
fn a_rule_holds_for_the_other_names_of_an_operand() {
    assert_binds("redis-cli FLUSHALL", &["redis-cli flushall"], &[]);
    assert_binds("ssh prod", &["ssh deploy@prod ls"], &[]);
    assert_binds("kubectl delete namespace", &["kubectl delete ns shop", "kubectl delete namespaces/shop"], &[]);
    assert_binds("chmod 777", &["chmod 0777 a"], &["chmod 644 a"]);
    assert_binds("npx @acme/cli wipe", &["npx @acme/cli wipe"], &[]);
    assert_binds("pnpm playwright test", &["pnpm exec playwright test", "pnpm --filter web playwright test"], &[]);
    assert_binds("* *TOKEN*", &["cat TOKENS"], &["cat tokenizer.py"]);
    assert_binds("make *prod*", &["ENV=prod make test"], &["make test"]);
    assert_binds("node index.js", &["bun index.js"], &["node dist/index.js"]);
    assert_binds("./*", &["./test.sh"], &["node src/a.js"]);
    assert_binds("pnpm rm", &["pnpm remove left"], &["pnpm exec rm a"]);
    assert_binds("grep * *.env*", &["grep a .env"], &["grep process.env a.js"]);
    assert_binds("git commit * *--amend*", &["git commit --amend"], &["git commit -m 'Do not --amend'"]);
}

#[test]
fn a_word_that_may_be_anything_or_nothing_is_not_taken_for_harmless() {
    let asked: &[&str] = &[
        "git diff $(git rev-parse ../../.ssh/id_rsa) README.md",
        "pipestatus='a[$(touch b)]'; [[ \"${pipestatus[0]}\" -eq 0 ]]",
        "_=README.md; echo .env; cat $_",
        "find . ! -name $(git merge-base a b) -name -delete",
        "git worktree add ../Makefile none; echo a > ../Makefile",
    ];
    assert_verdicts(&Machine::default(), &[EVERYDAY], &[("ask", asked), ("allow", &["ps -U $USER -p $$"])]);
}

#[test]
fn a_rule_may_name_a_variable_or_what_follows_two_dashes() {
    let denied = ["NODE_ENV=production npm test", "env CI=1 NODE_ENV=production npm test"];
    assert_binds("NODE_ENV=production npm test", &denied, &["NODE_ENV=test npm test", "npm test"]);
    assert_binds("npm run lint -- --fix", &["npm run lint -- --quiet --fix"], &["npm run lint"]);
    assert_binds("git checkout --", &["git checkout -- a.js", "git checkout ."], &["git checkout -b fix"]);
}

#[test]
fn a_wildcard_looks_into_a_message_only_for_the_verb_that_it_spells() {
    let line = "git commit -m 'Fix the push' -m 'Signed-off-by: A'";
    assert_binds("git commit * *Signed-off-by*", &[line], &["git commit -m Fix"]);
    assert_binds("git * *push*", &["git -C . push"], &[line]);
    assert_binds("./scripts/*", &["./scripts/test.sh", "scripts/lint"], &["ls", "npm test"]);
}

#[test]
fn a_command_that_runs_elsewhere_is_bound_but_for_its_pattern() {
    let rules = ["kubectl", "docker compose exec", "ssh"].map(|words| ("allow", "shell", words));
    let rules = [&rules[..], &[("deny", "shell", "git push")]].concat();
    let allowed: &[&str] = &["docker compose exec web ls", "ssh web grep -rn 'git push' .", "kubectl get pods"];
    let asked: &[&str] = &[
        "kubectl exec web -- ls",
        "docker compose exec web rm -rf /data",
        "ssh web 'cd /srv && rm -R data'",
        "docker compose exec web ./deploy.sh",
    ];
    let denied: &[&str] = &["ssh web git push", "ssh web grep 'a; git push'"];
    assert_verdicts(&Machine::default(), &rules, &[("allow", allowed), ("ask", asked), ("deny", denied)]);
}

#[test]
fn a_folder_is_bound_however_the_shell_comes_to_it() {
    let laptop = Machine::default();
    for file in ["db/migrations/1.sql", "docs/private/plan.md", "src/a.js", "src/b.js"] {
        write(&laptop.project.join(file), "text");
    }
    let rules = [
        EVERYDAY,
        ("deny", "write", "db/migrations/**"),
        ("deny", "read", "docs/private/**"),
        ("deny", "shell", "git push"),
    ];
    let denied: &[&str] = &[
        "for d in docs/*/; do cat \"${d}plan.md\"; done",
        "for d in db/*/; do sed -i s/a/b/ ${d}*.sql; done",
        "for d in **/; do cat $d/plan.md; done",
        "for f in docs/private/plan.txt; do cat ${f%.*}.md; done",
        "f=a/b/docs/private/plan.md; cat ${f#*/b/}",
        "cat > db/migrations/$(date +%s)_add.sql",
        "touch db/migrations/{3..5}.sql",
        "cat docs/private/$name",
        "pushd db && touch migrations/a && popd",
        "cd -P db && touch migrations/a",
        "git worktree add ../new && cat ../new/docs/private/plan.md",
        "echo a >>| db/migrations/1.sql",
        "echo a &>| db/migrations/1.sql",
        "for name in a b; git push",
        "if [[ -f a ]] { echo a } else { git push }",
        "zsh -fc 'git push'",
        "bash -Eeuo pipefail -c 'git push'",
    ];
    let allowed: &[&str] = &[
        "for d in */; do ls $d; done",
        "for f in src/*.js; do echo ${f##*/}; mv $f ${f%.js}.ts; done",
        "pushd src && cat a.js && popd",
    ];
    let asked: &[&str] = &["for name in a b; git commit -m 'a; git push'", "pushd src; popd; touch a"];
    assert_verdicts(&laptop, &rules, &[("deny", denied), ("allow", allowed), ("ask", asked)]);
}

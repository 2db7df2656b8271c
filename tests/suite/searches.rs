//! A command that goes through many files asks if it would print from a protected one, and is quiet otherwise.

use std::os::unix::fs::symlink;

use countersign_tests::world::{Machine, rule_file, write};

use crate::activities::assert_verdicts;

const RULES: [(&str, &str, &str); 2] = [("deny", "read", "docs/private/**"), ("allow", "activity", "everyday")];

fn project() -> Machine {
    let laptop = Machine::default();
    for (file, text) in [
        (".env", "PAY_KEY=1\n"),
        ("docs/private/plan.md", "merger\n"),
        ("docs/guide.md", "hello\n"),
        ("src/a.js", "useState()\n"),
        ("lib/a.js", "useMemo()\n"),
    ] {
        write(&laptop.project.join(file), text);
    }
    laptop
}

/// Returns what it prints.
fn run(laptop: &Machine, line: &str) -> String {
    let done = laptop.program("bash").args(["-ec", line]).current_dir(&laptop.project).output().unwrap();
    assert!(done.status.success(), "{line}: {done:?}");
    String::from_utf8_lossy(&done.stdout).into_owned()
}

/// The second of its three commits adds the protected files.
fn repository() -> Machine {
    let laptop = project();
    run(
        &laptop,
        "rm -r .git; git init -q -b main; git config user.name A; git config user.email a@example.com
         git add lib; git commit -qm one; git add .env docs; git commit -qm two; git add src; git commit -qm three",
    );
    laptop
}

/// The real commands say which of the two each line is.
fn assert_asks_as_it_prints(laptop: &Machine, quiet: &[&str], leaking: &[&str]) {
    assert_verdicts(laptop, &RULES, &[("allow", quiet), ("ask", leaking)]);
    for line in quiet.iter().chain(leaking) {
        let printed = run(laptop, &format!("{line} || true"));
        assert_eq!(printed.contains("PAY_KEY=") || printed.contains("merger"), leaking.contains(line), "{line}");
    }
}

#[test]
fn a_search_asks_only_if_it_would_print_from_a_protected_file() {
    let laptop = Machine::default();
    write(&laptop.project.join(".env"), "PAY_KEY=1\n");
    write(&laptop.project.join("certs/site.pem"), "PAY_KEY\n");
    write(&laptop.project.join("docs/private/plan.md"), "merger\n");
    write(&laptop.project.join(".git/config"), "[remote \"origin\"]\nurl = https://me:token@example.org/shop\n");
    write(&laptop.project.join(".gitignore"), "*.pem\n");
    let quiet: &[&str] = &[
        "grep -rn useState .",
        "grep -rE 'use(State|Memo)' .",
        "grep -r --include='*.js' PAY_KEY .",
        "rg PAY_KEY",
        "git log | rg --no-ignore PAY_KEY",
    ];
    let leaking: &[&str] = &[
        "grep -ri pay_key .",
        "grep -r 'zz\\|P.Y' .",
        "grep -rE 'PAY_KEYS?' .",
        "grep -rv useState .",
        "grep -i '' .env",
        "rg --hidden PAY_KEY",
        "rg -u PAY_KEY",
        "rg -g '*.pem' PAY_KEY",
        "ls | rg -g .env PAY_KEY </dev/null",
        "rg merger",
        "grep -rn example.org .",
        "git remote -v",
        "cp -r docs copy",
    ];
    assert_verdicts(
        &laptop,
        &[("deny", "read", "docs/private/**"), ("allow", "activity", "everyday")],
        &[("allow", quiet), ("ask", leaking)],
    );
}

#[test]
fn git_asks_if_the_history_that_it_shows_has_a_protected_file() {
    let laptop = repository();
    let quiet = [
        "git show",
        "git log --stat",
        "git log -p -1",
        "git log -p -- src",
        "git show --name-only HEAD~1",
        "git diff HEAD~1",
        "git diff HEAD~2 -- . ':!.env' ':!docs'",
        "git grep useState",
        "git grep -l PAY_KEY",
        "git archive HEAD src",
    ];
    let leaking = [
        "git show HEAD~1",
        "git log -p",
        "git log -p -2",
        "git log -p -1 --skip=1",
        "git log -p -1 --grep=two",
        "git log -p -- 'docs/priv*'",
        "git -C src diff HEAD~2..HEAD",
        "git diff-tree -p HEAD~1",
        "git format-patch --stdout -2",
        "git grep merger -- ':!src'",
        "git grep PAY_KEY HEAD",
        "git archive HEAD",
        "git show $(git rev-parse HEAD~1)",
        &format!("git cat-file -p {}", run(&laptop, "git rev-parse HEAD:.env").trim()),
    ];
    assert_asks_as_it_prints(&laptop, &quiet, &leaking);
}

#[test]
fn git_asks_if_the_changes_that_it_shows_have_a_protected_file() {
    let laptop = repository();
    write(&laptop.project.join("src/a.js"), "changed\n");
    assert_asks_as_it_prints(
        &laptop,
        &["git diff", "git diff HEAD", "git status -vv", "git diff --name-only | xargs cat"],
        &[],
    );

    write(&laptop.project.join(".env"), "PAY_KEY=2\n");
    let quiet = ["git diff --stat", "git diff src", "git diff --cached", "git status"];
    let leaking = [
        "git diff",
        "git diff --name-only | xargs cat",
        "cd src && git diff",
        "git status -vv",
        "git add -u && git diff --cached",
    ];
    assert_verdicts(&laptop, &RULES, &[("allow", &quiet), ("ask", &leaking)]);

    run(&laptop, "git stash -q");
    assert_asks_as_it_prints(&laptop, &["git diff", "git stash show"], &["git stash show -p", "git stash list -p"]);
    assert_verdicts(&laptop, &RULES, &[("ask", &["git stash pop && git diff"])]);
}

#[test]
fn asking_git_runs_no_program_of_the_repositorys() {
    let laptop = repository();
    run(&laptop, "git config core.fsmonitor 'touch ran'; git config diff.external 'touch ran'; echo x >> src/a.js");
    assert_verdicts(&laptop, &RULES, &[("ask", &["git diff", "git log -p", "git status -v"])]);
    assert!(!laptop.project.join("ran").exists());
}

#[test]
fn a_search_that_leaves_the_protected_files_out_is_quiet() {
    let quiet = [
        "grep -r merger . --exclude-dir=private",
        "grep -r PAY_KEY . --exclude=.env",
        "grep -R useState .",
        "diff -r src lib",
        "diff -rN -x private docs lib",
        "tar cf - src lib",
        "tar cf - --exclude=.env --exclude=private .",
    ];
    let leaking = [
        "grep -r merger . --exclude-dir=src",
        "grep -r merger . --exclude=private",
        "grep -R PAY_KEY .",
        "diff -rN docs lib",
        "tar cf - docs",
    ];
    let laptop = project();
    assert_asks_as_it_prints(&laptop, &quiet, &leaking);
    let quiet = ["rg merger -g '!docs/private/**'", "rg merger -g '!private'", "tar czf src.tgz src"];
    assert_verdicts(&laptop, &RULES, &[("allow", &quiet), ("ask", &["rg merger -g '!*.md' -g plan.md"])]);
}

#[test]
fn a_search_finds_what_a_rule_names_through_a_link() {
    let laptop = Machine::default();
    write(&laptop.project.join("dotfiles/vault/plan.md"), "merger\n");
    write(&laptop.project.join("dotfiles/diary"), "holiday\n");
    for name in ["vault", "diary"] {
        symlink(laptop.project.join("dotfiles").join(name), laptop.user_folder().join(name)).unwrap();
    }
    let leaking: &[&str] = &["grep -r merger .", "rg merger dotfiles/vault", "rg holiday", "cp -r dotfiles copy"];
    assert_verdicts(
        &laptop,
        &[("deny", "read", "~/vault/*.md"), ("deny", "read", "~/diary"), RULES[1]],
        &[("allow", &["grep -r useState ."]), ("ask", leaking)],
    );
}

#[test]
fn a_change_to_a_whole_folder_asks_only_if_it_would_change_a_protected_file() {
    const PROTECTED: [&str; 3] = ["db/migrations/**", "**/*.lock", "build/keep.txt"];
    let quiet: &[&str] = &[
        "mv src lib",
        "mv src db",
        "cp -r db copy",
        "cp -r new db",
        "cp -r src/. db",
        "chmod -R u+x src",
        "chmod u+x db",
        "rm -rf dist node_modules",
    ];
    let changing: &[&str] = &[
        "mv db old",
        "mv app src",
        "git mv db old",
        "git rm -rf db",
        "cp -r new/. db",
        "cp -rT new db",
        "cp -r copies/db .",
        "cp -r app copy",
        "chmod -R u+x db",
        "rm -rf build",
    ];
    let project = || {
        let laptop = Machine::default();
        let files = "db/migrations/1.sql new/migrations/2.sql copies/db/migrations/3.sql app/yarn.lock src/a.js \
                     build/keep.txt dist/a.js node_modules/left/yarn.lock";
        files.split(' ').for_each(|file| write(&laptop.project.join(file), file));
        run(&laptop, "rm -r .git; git init -q; git add db");
        laptop
    };
    let rules = [&PROTECTED.map(|paths| ("deny", "write", paths))[..], &RULES[1..]].concat();
    assert_verdicts(&project(), &rules, &[("allow", quiet), ("ask", changing)]);

    // The real commands say which of the two each line is.
    let list = r"find . -name node_modules -prune -o -type f \( -path './db/migrations/*' -o -name '*.lock' -o -name keep.txt \) \
                 -printf '%p %m\n' | sort";
    for line in quiet.iter().chain(changing) {
        let laptop = project();
        let before = run(&laptop, list);
        run(&laptop, line);
        assert_eq!(run(&laptop, list) != before, changing.contains(line), "{line}");
    }
}

#[test]
fn a_protected_file_is_found_in_a_folder_however_it_lies_there() {
    let laptop = Machine::default();
    for file in ["db/migrations/1.sql", "target/site.crt", "Data/fixed/a", "vendor/lib/.git/HEAD", "venv/1.sql"] {
        write(&laptop.project.join(file), "");
    }
    write(&laptop.project.join("app/a.js"), "");
    symlink("a.js", laptop.project.join("app/yarn.lock")).unwrap();
    for (rules, line) in [
        (&[("ask-session", "db/**"), ("deny", "db/migrations/**")][..], "mv db old"),
        (&[("deny", "target/*.crt")], "rm -rf target"),
        (&[("deny", "db/*.sql")], "cp -r venv/. db"),
        (&[("deny", "data/fixed/**")], "mv Data old"),
        (&[("deny", "**/.git/**")], "mv vendor old"),
        (&[("deny", "**/*.lock")], "mv app old"),
    ] {
        let rules = Vec::from_iter(rules.iter().map(|(effect, paths)| (*effect, "write", *paths)));
        write(&laptop.path("rules.toml"), rule_file(&rules));
        let check = ["rules", "check", "--rules", "../rules.toml", "--shell", line];
        laptop.run(&check).exits(0).says("which a rule protects");
    }
}

#[test]
fn a_search_that_follows_links_is_judged_by_where_they_lead() {
    let laptop = project();
    write(&laptop.user_folder().join("notes/pay.txt"), "PAY_KEY=3\n");
    symlink("../.env", laptop.project.join("src/settings")).unwrap();
    symlink(laptop.user_folder().join("notes"), laptop.project.join("lib/notes")).unwrap();
    let leaking = ["grep -R PAY_KEY src", "grep -R PAY_KEY lib", "find src -name 's*s' -exec cat {} +"];
    assert_asks_as_it_prints(&laptop, &["grep -r PAY_KEY src lib", "find src -type f -exec cat {} +"], &leaking);
}

#[test]
fn files_that_are_found_and_handed_on_are_judged_as_if_they_were_named() {
    let laptop = project();
    let quiet = [
        "find . -name '*.js' -exec cat {} +",
        "find . -type f -exec grep -n useState {} \\;",
        "find src lib -type f -print0 | xargs -0 wc -l",
        "find . \\( -name '*.js' -o -name '*.ts' \\) | sort | xargs -I{} head -3 {}",
        "find docs -type f -not -path '*/private/*' | xargs cat",
        "find . \\( -name docs -o -name .git \\) -prune -o -name '*.md' -print | xargs cat",
        "find src -type f -exec echo {} \\; -exec cat {} \\;",
        "grep -rl useState . | xargs cat",
        "ls src/*.js | xargs cat",
    ];
    let leaking = [
        "find . -type f -exec cat {} +",
        "find . -name '*.md' | xargs cat",
        "find . -name '*.js' -o -type f | xargs cat",
        "find . -type f | xargs grep PAY_KEY",
        "find . -name .env -prune -o -name '*.js' | xargs cat",
        "find src -name none | xargs grep -r PAY_KEY",
        "find src -name a.js | sed 's,.*,.env,' | xargs cat",
        "find src -name a.js -printf '.env\\n' | xargs cat",
    ];
    assert_asks_as_it_prints(&laptop, &quiet, &leaking);

    write(&laptop.project.join("odd/a b"), "");
    write(&laptop.project.join(".husky/pre-commit.sh"), "");
    let everyday = [
        "grep -rl useState src | xargs sed -i s/useState/useMemo/",
        "find . -name '*.js' -exec npx prettier --write {} +",
        "find odd -type f -exec cat {} +",
    ];
    let more = [
        "find odd -type f | xargs cat",
        "find . -name '*.sh' -exec sed -i s/a/b/ {} +",
        "find src -type f -exec rm {} +",
        "find src -type f | xargs rm",
        "find src -type f -exec sh {} \\;",
    ];
    assert_verdicts(&laptop, &RULES, &[("allow", &everyday), ("ask", &more)]);
}

#[test]
fn a_search_is_followed_into_worktrees_and_past_what_seems_to_narrow_it() {
    let laptop = repository();
    run(&laptop, "git worktree add -q trees/fix; rm trees/fix/.env");
    write(&laptop.project.join("web/.next/standalone/.env"), "PAY_KEY=2\n");
    let quiet: &[&str] = &["grep -r useState trees web", "for d in */; do cat \"$d\"*.js; done"];
    let leaking: &[&str] = &[
        "grep -r merger trees",
        "grep -r PAY_KEY web",
        "find . -name '*.md' -not -path './docs/private/*' | xargs grep merger",
        "find docs -name private -prune -o -mindepth 2 -name '*.md' -print | xargs cat",
        "grep -r PAY_KEY --include='*[[:alpha:]]' .",
        "grep -rE 'PAY_KEYS+?=' .",
        r"grep -rP '[\w\[\]abcdefg]+=' .",
        "for d in ./; do cat \"$d\".env*; done",
    ];
    assert_asks_as_it_prints(&laptop, quiet, leaking);

    write(&laptop.project.join(".gitignore"), ".env\n");
    let asked: &[&str] = &[
        "echo > .gitignore && rg --hidden PAY_KEY",
        "echo a | echo \"$(rg merger)\"",
        "echo a | cat <<END && rg merger\na\nEND",
    ];
    assert_verdicts(&laptop, &RULES, &[("allow", &["rg --hidden PAY_KEY", "echo a | rg merger"]), ("ask", asked)]);
}

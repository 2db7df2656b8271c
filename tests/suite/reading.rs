//! How a request reads. Every screen draws the same rows, so these read them in the console.

use countersign_tests::process::Running;
use countersign_tests::world::{Machine, write};
use countersign_tests::{assert_has, eventually};
use serde_json::{Value, json};

struct Reader {
    laptop: Machine,
    console: Running,
}

impl Reader {
    fn start() -> Self {
        let laptop = Machine::default();
        let console = laptop.start(&["console"]);
        eventually("the console", || console.out().contains("ready").then_some(()));
        Self { laptop, console }
    }

    /// What the console shows for the call, which is then denied.
    fn shown(&mut self, ask: impl FnOnce(&Machine) -> Running) -> String {
        let (start, call) = (self.console.out().len(), ask(&self.laptop));
        let shown = eventually("the request", || {
            Some(self.console.out()[start..].to_owned()).filter(|new| new.contains("d Deny"))
        });
        self.console.type_line("d");
        call.end();
        eventually("the answer", || self.console.out()[start..].contains("Answered").then_some(()));
        shown
    }

    fn tool(&mut self, name: &str, input: Value) -> String {
        self.shown(|laptop| laptop.hook(&laptop.payload(name, input)))
    }
}

#[test]
fn a_request_leads_with_what_it_would_do() {
    let mut reader = Reader::start();
    for (call, headline) in [
        (["--shell", "npm test"], "Run “npm test” in the project?"),
        (["--shell", "ls && git reset --hard"], "Delete or discard with “git reset”?"),
        (["--shell", "rm -f build/app.lock"], "Delete “app.lock”?"),
        (["--shell", "npm test && git push"], "Change something remote with “git push”, and more?"),
        (["--shell", "rm -r dist && git push"], "Change something remote with “git push”, and more?"),
        (["--shell", "npm install left-pad"], "software with “npm install”?"),
        (["--shell", "acmectl sync"], "Run the unfamiliar command “acmectl sync”?"),
        (["--fetch", "https://docs.example.com@other.example/a"], "Fetch a page from “other.example”?"),
        (["--write", "src/a” and nothing else “.rs"], "Write to “a\" and nothing else \".rs”?"),
    ] {
        let shown = reader.shown(|laptop| laptop.ask(&call));
        assert_has(&shown, headline);
        assert_has(&shown, "This computer · a script · example.com/acme/shop · main");
    }
    assert_has(&reader.shown(|laptop| laptop.ask_shell("ls && rm -r dist && npm test")), "│ deleting dist\n");
    let shown = reader.shown(|laptop| laptop.ask_shell("ls && npm test > out.log"));
    assert_has(&shown, "Needs your answer │ ");
    assert!(
        shown.contains("│ npm test\n") && shown.contains("│ changing out.log\n") && !shown.contains("│ ls\n"),
        "{shown}"
    );
}

#[test]
fn an_edit_has_its_path_from_the_project_and_the_files_own_line_numbers() {
    let mut reader = Reader::start();
    let file = reader.laptop.project.join("src/cart.rs");
    write(&file, format!("{}let a = 1;\nlet b = 2;\nend\n", "\n".repeat(40)));
    let edit = |all| json!({ "file_path": file, "old_string": "let a = 1;\nlet b = 2;", "new_string": "let a = 1;\nlet b = 3;\nlet c;", "replace_all": all });
    let shown = reader.tool("Edit", edit(false));
    for wanted in [
        "Edit “cart.rs”?",
        "│ src/cart.rs\n",
        "41   │ let a = 1;",
        "42 − │ let b = 2;",
        "42 + │ let b = 3;",
        "43 + │ let c;",
    ] {
        assert_has(&shown, wanted);
    }
    assert!(!shown.contains("replace_all") && !shown.contains("Which is") && !shown.contains("every place"), "{shown}");
    assert_has(&reader.tool("Edit", edit(true)), "every place in the file");

    let patch = "*** Begin Patch\n*** Update File: src/cart.rs\n@@\n let b = 2;\n-end\n+done\n*** End Patch";
    let shown = reader.shown(|laptop| {
        let payload = laptop.event("codex", "apply_patch", json!({ "command": patch }));
        Running::fed(&mut laptop.command(&["hook", "codex"]), payload.to_string())
    });
    assert_has(&shown, "43 − │ end");
}

#[test]
fn a_write_over_a_file_says_so_and_shows_the_difference_unless_the_file_is_secret() {
    let mut reader = Reader::start();
    let old: String = (1..=30).map(|line| format!("line {line}\n")).collect();
    let new = json!({ "file_path": "notes.txt", "content": old.replace("line 20\n", "") });
    assert_has(&reader.tool("Write", new.clone()), "Create “notes.txt”?");

    write(&reader.laptop.project.join("notes.txt"), &old);
    let shown = reader.tool("Write", new);
    for wanted in
        ["Replace the file “notes.txt”?", "existing file, of 30 lines", "20 − │ line 20", "16 unchanged lines"]
    {
        assert_has(&shown, wanted);
    }
    assert!(!shown.contains("+ │"), "{shown}");
    assert_has(&reader.tool("Write", json!({ "file_path": "notes.txt", "content": "" })), "The file will be empty");

    write(&reader.laptop.project.join(".env"), "COLOUR=teal\n");
    let shown = reader.tool("Write", json!({ "file_path": ".env", "content": "COLOUR=red\n" }));
    assert_has(&shown, "Replace the file “.env”?");
    assert!(!shown.contains("teal"), "{shown}");
}

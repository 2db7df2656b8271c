use countersign_tests::desktop::{DIALOG, approve, click, dialog_shows, sees, ui};
use countersign_tests::isolation::on_a_desktop;
use countersign_tests::window::{Page, start_driven};

use super::*;

#[test]
fn the_dialog_takes_words_and_the_tray_keeps_what_finished_until_the_person_has_looked() {
    on_a_desktop(&[], || {
        let laptop = Machine::default();
        let app = start_driven(&laptop, "Adwaita");
        let hook = laptop.hook(&asking(&laptop, "AskUserQuestion", questions()));
        assert_has(&dialog_shows("Answer 2 questions?"), "What production runs");
        click("Send answer");
        dialog_shows("choose an option for “Database”");
        for label in ["Postgres", "SQLite", "Lint", "Audit", "Send answer"] {
            click(label);
        }
        let answers = json!({ "Which database?": "SQLite", "Which checks?": "Lint, Audit" });
        assert_eq!(output(hook)["hookSpecificOutput"]["decision"]["updatedInput"]["answers"], answers);

        laptop.hook(&stop(&laptop, "Moved <b>the basket</b>.")).end().exits(0);
        sees(&["notifications"], "An agent has finished\tMoved &lt;b&gt;the basket&lt;/b&gt;.");
        sees(&["tray"], "1 agent has finished");
        ui(&["tray-click", "Quit"]);
        app.end().exits(0);
        let _app = start_driven(&laptop, "Adwaita");
        sees(&["tray"], "See what finished (1)");

        let page = Page::open(&laptop);
        ui(&["tray-click", "See what finished (1)"]);
        assert_has(&page.sees("Moved <b>the basket</b>."), "You: Send answer");
        sees(&["tray"], "No requests waiting");
        page.assert_accessible();
        page.click("Stop");
        page.sees("Its calls are refused");
        laptop.hook(&laptop.payload("Bash", json!({ "command": "ls" }))).end().decides("deny");
        page.click("Resume");
        dialog_shows("Resume a conversation");
        click("Allow once");
        page.sees("Pause");

        approve(&laptop, &["settings", "--replies", "everywhere"]);
        let hook = laptop.hook(&stop(&laptop, "The tests pass."));
        dialog_shows("The tests pass.");
        page.click("Answer");
        page.sees("Send reply");
        ui(&["type", DIALOG, "Now the docs"]);
        sees(&["buttons", DIALOG], "Send reply\tenabled");
        ui(&["key", "Return"]);
        assert_has(output(hook)["reason"].as_str().unwrap(), "Now the docs");
    });
}

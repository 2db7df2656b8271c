//! The window's pages, through WebDriver, on a history that real calls made.

use countersign_tests::desktop::{DIALOG, approve, click, dialog_shows, ui};
use countersign_tests::isolation::on_a_desktop;
use countersign_tests::process::Running;
use countersign_tests::window::{CONTROL, DOWN, END, ENTER, Page, TAB, start_driven};
use countersign_tests::world::{Machine, write};
use countersign_tests::{assert_has, eventually, rig};
use serde_json::json;

const HOSTILE: &str = "<img src=x onerror=\"window.hit=1\">\u{202e}txt";
const HOSTILE_SHOWN: &str = "<img src=x onerror=\"window.hit=1\">\\u{202E}txt";

fn allow_in_the_dialog(showing: &str) {
    dialog_shows(showing);
    click("Allow once");
}

/// One call for each way in which a call ends.
fn make_history(laptop: &Machine) {
    laptop.run(&["rules", "add", "deny", "--shell", "terraform destroy"]).exits(0);
    laptop.ask(&["--shell", "terraform destroy", "--session", "a"]).end().exits(1);
    let call = laptop.ask(&["--server", "wiki", "--tool", HOSTILE, "--args", &json!({ HOSTILE: HOSTILE }).to_string()]);
    dialog_shows("wiki");
    click("Deny");
    call.end().exits(1);
    laptop.ask(&["--shell", "make slow", "--session", "a", "--timeout", "1s"]).end().exits(3);
    laptop.hook(&laptop.payload("Bash", json!({ "command": "git status" }))).end().exits(0);
    laptop.history(|entries| entries.len() == 4);
}

#[test]
fn history_is_searched_filtered_and_followed_and_an_agents_text_stays_text() {
    on_a_desktop(&[], || {
        let laptop = Machine::default();
        let _app = start_driven(&laptop, "Adwaita");
        let page = Page::open(&laptop);
        page.click("History");
        page.sees("No calls yet");
        make_history(&laptop);

        let hostile = format!("Use {HOSTILE_SHOWN} on wiki");
        let all = ["Run git status", "Run make slow", &hostile, "Run terraform destroy"];
        page.lists(&all);
        for wanted in [
            "Harmless by default",
            "Unanswered",
            "Denied by you",
            "1 allowed at once",
            "2 asked you",
            "1 denied at once",
        ] {
            page.sees(wanted);
        }
        for (filter, value, found) in [
            ("outcome", "Denied by a rule", &all[3..]),
            ("outcome", "Denied by you", &all[2..3]),
            ("agent", "claude", &all[..1]),
            ("server", "wiki", &all[2..3]),
            ("tool", "shell", &[all[0], all[1], all[3]]),
            ("project", "example.com/acme/shop", &all),
            ("invite", "This computer", &all),
            ("time", "Last 7 days", &all),
            ("time", "Yesterday", &[]),
        ] {
            page.choose(&format!("Filter by {filter}"), value);
            page.lists(found);
            page.choose(&format!("Filter by {filter}"), &format!("Any {filter}"));
            page.lists(&all);
        }
        page.fill("Search history", "terra");
        page.lists(&all[3..]);
        page.click("Export");
        let told = page.sees("Exported to ~/");
        let name = told.split("Exported to ~/").nth(1).unwrap().lines().next().unwrap();
        let exported = std::fs::read_to_string(laptop.user_folder().join(name)).unwrap();
        assert_eq!(exported, laptop.run(&["history", "--csv", "--search", "terra"]).out);

        let day = &exported.lines().nth(1).unwrap()[1..11];
        page.choose("Filter by time", "Between dates…");
        for (first, last, found) in [(day, "2001-01-01", &[][..]), (day, day, &all[3..]), ("2999-01-01", "", &[])] {
            page.fill("First day", first);
            page.fill("Last day", last);
            page.lists(found);
        }
        page.fill("Search history", "\"nothing OR");
        page.click("Clear the filters");

        page.click(&hostile);
        page.sees("You: Deny");
        assert_eq!(page.run("return [document.images.length, 'hit' in window]", json!([])), json!([0, false]));
        assert!(!page.text().contains('\u{202e}'));

        page.click("Run make slow");
        page.click("Always deny");
        page.sees("Added: Deny running");
        assert_eq!(laptop.verdict(&[], &["--shell", "make slow"]), "deny");
        page.click("Show this conversation");
        page.lists(&[all[1], all[3]]);
        page.click("Run terraform destroy");
        page.click("Revoke the rule");
        allow_in_the_dialog("Remove the rule: Deny running “terraform destroy”");
        page.sees("Revoked");
        assert_eq!(laptop.verdict(&[], &["--shell", "terraform destroy"]), "ask");
    });
}

#[test]
fn right_to_left_words_of_a_command_are_drawn_in_their_true_order() {
    on_a_desktop(&[], || {
        let laptop = Machine::default();
        let _app = start_driven(&laptop, "Adwaita");
        let _call = laptop.ask_shell("mv מקור יעד");
        dialog_shows("Always allow remembers");
        let page = Page::open(&laptop);
        page.sees("Always allow remembers");
        page.click("Options");
        page.choose("What to remember", "this exact call");
        eventually("the exact rule", || (!page.text().contains("everyday work,")).then_some(()));
        let script = "
            const texts = document.createTreeWalker(document.querySelector('main'), NodeFilter.SHOW_TEXT), inOrder = [];
            const left = (node, word) => {
                const range = new Range(), at = node.data.indexOf(word);
                range.setStart(node, at);
                range.setEnd(node, at + word.length);
                return range.getBoundingClientRect().left;
            };
            for (let node; (node = texts.nextNode()); )
                if (node.data.includes('מקור') && node.data.includes('יעד'))
                    inOrder.push(left(node, 'מקור') < left(node, 'יעד'));
            return inOrder;";
        let in_order = page.run(script, json!([]));
        assert!(
            in_order.as_array().is_some_and(|all| all.len() > 1 && all.iter().all(|one| one == true)),
            "{in_order}"
        );
    });
}

#[test]
fn a_long_history_scrolls_to_its_end_from_the_keyboard_and_keeps_few_rows() {
    on_a_desktop(&[], || {
        let laptop = Machine::default();
        let _app = start_driven(&laptop, "Adwaita");
        for number in 0..230 {
            laptop.hook(&laptop.payload("Read", json!({ "file_path": format!("file-{number}") }))).end().exits(0);
        }
        laptop.history(|entries| entries.len() == 230);
        let page = Page::open(&laptop);
        page.chord(&format!("{CONTROL}2"));
        page.sees("file-229");
        let has_keyboard = || page.run("return document.activeElement.role", json!([])) == "listbox";
        eventually("the list to get the keyboard", || {
            has_keyboard().then_some(()).or_else(|| (page.press(TAB), None).1)
        });
        eventually("the oldest call", || (page.press(END), page.text().contains("Read file-0\n").then_some(())).1);
        assert!(page.run("return document.querySelectorAll('[role=option]').length", json!([])).as_u64() < Some(60));
    });
}

#[test]
fn rules_are_added_tried_edited_revoked_and_brought_back() {
    on_a_desktop(&[], || {
        let laptop = Machine::default();
        let _app = start_driven(&laptop, "Adwaita");
        let page = Page::open(&laptop);
        let verdict = |command| laptop.verdict(&[], &["--shell", command]);
        page.click("Rules");
        page.sees("No rules yet");

        page.click("Add a rule");
        page.fill("Command", "git push *");
        page.sees("is not plain words");
        page.choose("Effect", "Deny");
        page.sees("Deny running “git push *”");
        page.fill("Command", "git push");
        page.click("On trial: only record what it would have done");
        page.click("Save");
        page.sees("would have decided 0 calls");
        laptop.ask(&["--shell", "git push", "--timeout", "1s"]).end().exits(3);
        page.sees("would have decided 1 call");
        page.click("Enforce: Deny running “git push”");
        page.fill("Call to try", "make && git push -f");
        assert_has(&page.sees(": Deny running “git push”"), "no rule covers it");
        eventually("the rule to decide", || (verdict("git push") == "deny").then_some(()));

        page.click("Edit: Deny running “git push”");
        page.fill("Command", "git tag");
        page.click("Save");
        allow_in_the_dialog("Remove the rule: Deny running “git push”");
        page.sees("Saved the rule");
        assert_eq!([verdict("git push"), verdict("git tag v1")], ["ask", "deny"]);
        page.click("Undo");
        allow_in_the_dialog("Remove the rule: Deny running “git tag”");
        page.sees("Undone");
        assert_eq!([verdict("git push"), verdict("git tag v1")], ["deny", "ask"]);
        page.click("Calls of: Deny running “git push”");
        page.lists(&["Run git push"]);

        for _ in 0..3 {
            let call = laptop.ask_tool("wiki", "search");
            allow_in_the_dialog("wiki");
            call.end().exits(0);
        }
        page.click("History");
        page.click("Rules");
        page.sees("You allowed this 3 times");
        page.click("Add");
        allow_in_the_dialog("Add a rule: Allow the tool “search”");
        page.sees("Added: Allow");
        laptop.ask_tool("wiki", "search").end().exits(0);
        page.sees("Used just now");
        page.fill("Search rules", "wiki");
        eventually("one rule", || (!page.text().contains("git push")).then_some(()));
        page.click("Revoke");
        page.sees("Revoked: Allow");
        assert_eq!(laptop.rules().len(), 1);
    });
}

#[test]
fn a_rule_names_a_kind_of_work_and_the_inbox_edits_words_and_offers_trust() {
    on_a_desktop(&[], || {
        let laptop = Machine::default();
        let _app = start_driven(&laptop, "Adwaita");
        let call = laptop.ask(&["--shell", "acmectl sync", "--session", "a"]);
        dialog_shows("acmectl sync");
        let page = Page::open(&laptop);
        page.sees("Always allow remembers running “acmectl sync”");
        page.click("Options");
        page.fill("The words that the rule covers", "acmectl");
        page.sees("Always allow remembers running “acmectl”");
        page.choose("What to remember", "trust this conversation");
        page.sees("trusts this conversation for 20 minutes");
        page.choose("For how long", "for an hour");
        page.sees("trusts this conversation for an hour");
        click("Options");
        click("trust this conversation");
        click("Allow for session");
        call.end().exits(0);

        page.click("Rules");
        page.sees("Trusted by you");
        page.click("Add a rule");
        page.choose("Effect", "Deny");
        page.choose("Kind", "Do a kind of work");
        page.choose("Kind of work", "Installing packages");
        page.click("Save");
        page.sees("Added: Deny installing");
        assert_eq!(laptop.verdict(&[], &["--shell", "npm install left-pad"]), "deny");
        page.click("Edit: Deny installing");
        page.choose("Kind of work", "Changing a remote, as with git push");
        page.sees("Deny changing a remote");
    });
}

#[test]
fn an_invite_is_made_used_and_revoked() {
    on_a_desktop(&[], || {
        let laptop = Machine::default();
        let _app = start_driven(&laptop, "Adwaita");
        write(&laptop.project.join(".mcp.json"), r#"{"mcpServers":{"db":{"command":"db-server"}}}"#);
        approve(&laptop, &["servers", "approve", "db"]);
        let page = Page::open(&laptop);
        page.click("Connections");
        page.sees("Trusted");
        page.sees("This device");

        page.click("Make an invite");
        page.fill("Name", "Nightly");
        page.press(ENTER);
        allow_in_the_dialog("Make an invite named “Nightly”");
        let set_up = page.sees("countersign install");
        let token = set_up.split_whitespace().find_map(|word| word.strip_prefix("COUNTERSIGN_TOKEN=")).unwrap();
        page.click("Copy the token");
        page.sees("Copied");
        page.click("Done");
        page.sees("This computer only");
        approve(&laptop, &["connect", "ws://127.0.0.1:7465", "--tunnel", "7465"]);
        page.sees("Nightly\nws://127.0.0.1:7465");

        let sandbox = Machine::sandbox(token);
        let call = sandbox.ask_shell("make report");
        page.sees("1 sandbox active\n1 request waiting");
        page.click("Revoke “Nightly”");
        page.click("Revoke");
        call.end().says("revoked");
        // The button is inert for a moment whenever the window comes to the front, as it does when the dialog closes.
        let ask_again = "document.querySelector('[aria-label=\"Ask again about db\"]')?.click()";
        eventually("the server to be forgotten", || {
            page.run(ask_again, json!([]));
            page.text().contains("No servers yet").then_some(())
        });
        assert_eq!(laptop.run(&["servers", "list", "--json"]).json_lines()[0]["state"], "pending");
    });
}

#[test]
fn a_window_that_a_program_can_drive_allows_nothing_and_loads_nothing() {
    on_a_desktop(&[], || {
        let laptop = Machine::default();
        let _app = start_driven(&laptop, "Adwaita");
        let mut call = laptop.ask_shell("make deploy");
        dialog_shows("make deploy");
        let page = Page::open(&laptop);
        page.click("Allow once");
        page.sees("answer in the dialog");
        assert!(call.is_running());
        page.click("Deny");
        call.end().exits(1);
        ui(&["gone", DIALOG]);

        page.click("Settings");
        page.choose("An allowed tool call that holds a secret", "Treat it like any other");
        dialog_shows("Change a setting");
        click("Deny");
        page.sees("The change was denied");
        assert_eq!(laptop.run(&["settings", "--json"]).json_lines()[0]["secrets"], "ask");

        let script = "
            const refused = (what) => new Promise((tell) => { document.addEventListener('securitypolicyviolation', (event) => tell(event.effectiveDirective), { once: true }); what(); });
            const tauri = (command) => __TAURI_INTERNALS__.invoke(command, {}).then(() => 'allowed', (why) => /not allowed/.test(why));
            return (async () => [
                await refused(() => document.body.append(Object.assign(document.createElement('script'), { text: 'window.hit = 1' }))),
                await refused(() => { new Image().src = 'data:image/gif;base64,R0lGOD'; }),
                await refused(() => fetch('data:text/plain,x').catch(() => {})),
                await tauri('plugin:window|title'),
                'hit' in window,
            ])();";
        assert_eq!(page.run(script, json!([])), json!(["script-src-elem", "img-src", "connect-src", true, false]));
    });
}

#[test]
fn the_window_follows_the_desktops_colour_scheme() {
    on_a_desktop(&[], || {
        let laptop = Machine::default();
        let mut portal = Running::start(&mut laptop.program(rig("portal.py")));
        eventually("the portal", || portal.line_from(0));
        let _app = start_driven(&laptop, "Adwaita");
        let page = Page::open(&laptop);
        let is_dark = || page.run("return matchMedia('(prefers-color-scheme: dark)').matches", json!([])) == true;
        eventually("dark", || is_dark().then_some(()));
        portal.type_line("0");
        eventually("light", || (!is_dark()).then_some(()));
    });
}

#[test]
fn every_page_passes_an_accessibility_check_in_both_themes() {
    on_a_desktop(&[], || {
        let laptop = Machine::default();
        write(&laptop.user_folder().join(".claude/settings.json"), r#"{"permissions":{"allow":["Bash(npm test:*)"]}}"#);
        for (theme, is_dark) in [("Adwaita", false), ("Adwaita:dark", true)] {
            let app = start_driven(&laptop, theme);
            if !is_dark {
                make_history(&laptop);
            }
            let edit = json!({ "file_path": "/etc/hosts", "old_string": "a\nb", "new_string": "a\nc" });
            let calls = [laptop.hook(&laptop.payload("Edit", edit)), laptop.ask_shell("ls && rm -rf build")];
            dialog_shows("1 of 2");
            let page = Page::open(&laptop);
            assert_eq!(page.run("return matchMedia('(prefers-color-scheme: dark)').matches", json!([])), is_dark);
            for (clicks, wanted) in [
                (&["Write /etc/hosts"][..], "Leaves the project"),
                (&["Run ls && rm -rf build"], "Delete “build”?"),
                (&["History", "Run terraform destroy"], "Revoke the rule"),
                (&["Rules"], "Added by you"),
                (&["Add a rule"], "in words"),
                (&["Cancel", "Connections"], "No servers yet"),
                (&["Set up"], "1 rule from Claude Code"),
                (&["Settings"], "Keep history"),
            ] {
                clicks.iter().for_each(|name| page.click(name));
                page.sees(wanted);
                page.assert_accessible();
            }

            page.chord(&format!("{CONTROL}1"));
            page.sees("Missed");
            page.press(&[TAB, TAB, "x", DOWN, "x"].concat());
            page.sees("Deny all 2");
            page.assert_accessible();
            page.click("Deny all 2");
            calls.into_iter().for_each(|call| drop(call.end().says("denied")));
            drop((page, app));
            ui(&["gone", "^Countersign"]);
        }
    });
}

//! The console and the listings, as a person reads them.

use std::thread::sleep;
use std::time::Duration;

use countersign_tests::process::Running;
use countersign_tests::world::Machine;
use countersign_tests::{assert_has, eventually};

fn shows(console: &Running, wanted: &str) {
    eventually(wanted, || console.out().contains(wanted).then_some(()));
}

#[test]
fn a_person_answers_with_a_letter_and_an_agents_text_stays_text() {
    let laptop = Machine::default();
    let mut console = laptop.start(&["console"]);
    shows(&console, "ready");
    let mut call = laptop.ask_shell(&format!("make \x1b[2J\u{202e}{}; rm -r drafts", "a".repeat(4000)));
    shows(&console, "a Always allow");
    for wanted in ["\\u{001B}[2J\\u{202E}", "characters hidden", "rm -r drafts", "example.com/acme/shop"] {
        assert_has(&console.out(), wanted);
    }
    console.type_line("");
    console.type_line("v");
    shows(&console, &"a".repeat(4000));
    assert!(call.is_running());
    console.type_line("d use the Makefile");
    call.end().exits(1).says("use the Makefile");

    let call = laptop.ask_shell("make \x1b]0;title\x07docs");
    shows(&console, "title");
    sleep(Duration::from_secs(1));
    console.type_line("a");
    call.end().exits(0);
    laptop.history(|entries| entries.len() == 2);
    for text in
        [console.out(), laptop.run(&["history"]).says("denied").out, laptop.run(&["rules", "list"]).says("docs").out]
    {
        assert!(!text.contains(['\x1b', '\x07', '\u{202e}']), "{text:?}");
    }
}

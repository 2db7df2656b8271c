//! History by day, and by the invite that a call came through.

use countersign_tests::console::Console;
use countersign_tests::world::{Machine, Relay};

#[test]
fn history_is_kept_to_a_day_or_to_one_invite() {
    let (relay, mut person) = (Relay::start(), Console::start());
    let laptop = person.machine.clone();
    person.answers("once", laptop.start(&["connect", &relay.url])).exits(0);
    let token = person.answers("once", laptop.start(&["invite", "--name", "Cloud"])).exits(0).out;
    let sandbox = Machine::sandbox(token.trim());
    for (machine, command) in [(&sandbox, "make far"), (&laptop, "make near"), (&sandbox, "make further")] {
        person.answers("once", machine.ask_shell(command)).exits(0);
    }
    let found = |options: &[&str]| {
        let entries = laptop.run(&[&["history", "--json"], options].concat()).exits(0).json_lines();
        Vec::from_iter(entries.iter().filter_map(|entry| Some(entry["args"]["command"].as_str()?.to_owned())))
    };
    assert_eq!(found(&["--invite", "Cloud"]), ["make far", "make further"]);
    assert_eq!(found(&["--invite", "This computer", "--limit", "1"]), ["make near"]);
    assert_eq!(found(&["--invite", "Cloud", "--search", "furth"]), ["make further"]);
    laptop.run(&["history", "--invite", "Nobody"]).exits(2).says("there is no invite");

    assert_eq!(found(&["--since", "yesterday"]), ["make far", "make near", "make further"]);
    assert!(found(&["--until", "yesterday"]).is_empty());
}

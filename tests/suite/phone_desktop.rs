//! Pairing a phone in the window, and its silence while the person is at the desktop.

use countersign_tests::desktop::{click, dialog_shows, xdotool};
use countersign_tests::isolation::on_a_desktop;
use countersign_tests::phone::Phone;
use countersign_tests::process::Running;
use countersign_tests::window::{Page, start_driven};
use countersign_tests::world::Machine;
use countersign_tests::{assert_has, eventually};

#[test]
fn the_window_leads_to_a_relay_and_shows_a_code_that_a_scanner_reads() {
    on_a_desktop(&[], || {
        let laptop = Machine::default();
        let _app = start_driven(&laptop, "Adwaita");
        let page = Page::open(&laptop);
        page.click("Connections");
        page.click("Add a phone");
        page.sees("tailscale serve --bg 7466");
        page.assert_accessible();
        page.fill("Address", "http://127.0.0.1:7466");
        page.click("Connect");
        dialog_shows("for a tunnel");
        click("Allow once");
        page.sees("It opens 127.0.0.1:7466");
        page.assert_accessible();

        let screen = laptop.path("screen.png");
        let link = eventually("the code to be read off the screen", || {
            Running::start(laptop.program("import").args(["-window", "root"]).arg(&screen)).end().exits(0);
            let read = Running::start(laptop.program("zbarimg").args(["--raw", "--quiet"]).arg(&screen)).end().out;
            Some(read).filter(|read| !read.is_empty())
        });
        assert_has(&link, "http://127.0.0.1:7466/phone/#csp1_");
        let (mut phone, mut wire) = Phone::introduce(&link);
        dialog_shows(&phone.keys.id().fingerprint());
        click("Allow once");
        wire.wait_for(|_| false).unwrap_err();
        phone.connect().unwrap();
        page.sees("Pocket");
        eventually("the code to be put away", || (!page.text().contains("Scan this")).then_some(()));

        // No request of an agent has been answered here, so only the mouse says that the person is.
        let quiet = "import sqlite3, sys; print(sqlite3.connect(sys.argv[1]).execute('SELECT quiet_until FROM phones').fetchone()[0])";
        xdotool(&["mousemove", "5", "5"]);
        eventually("the relay to hear that the person is here", || {
            let mut query = laptop.program("python3");
            let until =
                Running::start(query.args(["-c", quiet]).arg(laptop.home.join("approver/relay.db"))).end().exits(0).out;
            (until.trim() != "0").then_some(())
        });
    });
}

//! The phone's app, driven in real browsers. `suite/phones` has what gates and computers let a phone do.

mod answering;
mod distrust;
mod engines;

use countersign_tests::browser::Browser;

/// Opens the oldest request from the list, unless the app has gone there by itself.
#[track_caller]
fn review(phone: &Browser, words: &str) -> String {
    phone.sees(words);
    phone.run("document.querySelector('header .logo') && document.querySelector('footer .primary').click()");
    phone.sees("Back");
    phone.sees(words)
}

//! The top of the dialog: the headline, the time left, who asks, and the risks. Also the pager, at its foot.

use std::sync::Arc;
use std::time::Duration;

use countersign_home::now;
use countersign_inbox::Waiting;
use countersign_inbox::view::CallView;
use objc2::rc::Retained;
use objc2_app_kit::{NSLineBreakMode, NSTextAlignment, NSTextField, NSWorkspace};
use objc2_foundation::{NSString, NSURL};

use super::controls::{Timer, push_button, set_name};
use super::views::{Align, Look, View, WIDTH, block, column, ends, flow, held, label, row, set_width, width_of, words};
use crate::controller::{Controller, Input};

const WIDEST_LINK: f64 = 280.0;

pub struct Heading {
    pub root: View,
    _clock: Timer,
}

impl Heading {
    pub fn new(waiting: &Arc<Waiting>, view: &CallView) -> Self {
        let (time_left, timed) = (block(&waiting.time_left(now()), Look::Dim, 100.0), waiting.clone());
        time_left.setAlignment(NSTextAlignment::Right);
        let corner = held(&time_left);
        let clock = Timer::every(Duration::from_millis(500), move || {
            time_left.setStringValue(&NSString::from_str(&timed.time_left(now())));
        });

        let headline = held(&label(&view.headline, Look::Headline, WIDTH - width_of(&corner)));
        let task = waiting.request.origin.task_link();
        let task = task.map(|(url, host)| row([words("Task", Look::Dim), link(url, &host)], 6.0, Align::Middle));
        let who = [ends(headline, corner), words(&waiting.asker_line(), Look::Dim)];
        let risks = view.risks.iter().map(|risk| words(risk.label(), Look::Risk));
        let risks = (!view.risks.is_empty()).then(|| flow(risks, 8.0, Align::Top, WIDTH));
        let root = column([column(who.into_iter().chain(task), 3.0)].into_iter().chain(risks), 10.0);
        Self { root, _clock: clock }
    }
}

/// It has its room while it is hidden, so that a second request moves nothing.
pub struct Pager {
    pub root: View,
    place: Retained<NSTextField>,
}

impl Pager {
    pub fn new(controller: &Controller) -> Self {
        let step = |arrow: &str, name: &str, forward: bool| {
            let controller = controller.clone();
            let button = push_button(arrow, move |_| controller.send(Input::Step { forward }));
            set_name(&button, name);
            held(&button)
        };
        let place = block("1 of 1", Look::Plain, 96.0);
        place.setAlignment(NSTextAlignment::Center);
        let parts = [step("‹", "Previous request", false), held(&place), step("›", "Next request", true)];
        Self { root: row(parts, 0.0, Align::Middle), place }
    }

    pub fn set_place(&self, number: usize, total: usize) {
        self.place.setStringValue(&NSString::from_str(&format!("{number} of {total}")));
        self.root.setHidden(total < 2);
    }
}

/// The address is the sandbox's own word, so its host is what is shown.
fn link(url: String, host: &str) -> View {
    let link = push_button(host, move |_| {
        NSURL::URLWithString(&NSString::from_str(&url)).inspect(|url| _ = NSWorkspace::sharedWorkspace().openURL(url));
    });
    link.setLineBreakMode(NSLineBreakMode::ByTruncatingHead);
    set_width(&link, width_of(&link).min(WIDEST_LINK));
    held(&link)
}

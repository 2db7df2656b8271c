//! The top of the dialog: the question, the place in the queue, the time left, who asks, and the risks.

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

const WIDEST_FACT: f64 = 280.0;

pub struct Heading {
    pub root: View,
    pager: View,
    place: Retained<NSTextField>,
    _clock: Timer,
}

impl Heading {
    pub fn new(waiting: &Arc<Waiting>, view: &CallView, controller: &Controller) -> Self {
        let step = |arrow: &str, name: &str, forward: bool| {
            let controller = controller.clone();
            let button = push_button(arrow, move |_| controller.send(Input::Step { forward }));
            set_name(&button, name);
            held(&button)
        };
        let place = block("", Look::Plain, 96.0);
        place.setAlignment(NSTextAlignment::Center);
        let pager = [step("‹", "Previous request", false), held(&place), step("›", "Next request", true)];
        let pager = row(pager, 0.0, Align::Middle);

        let (time_left, timed) = (block(&waiting.time_left(now()), Look::Dim, 100.0), waiting.clone());
        time_left.setAlignment(NSTextAlignment::Right);
        // The pager has its room while it is hidden, so that a second request moves no button.
        let corner = row([pager.clone(), held(&time_left)], 0.0, Align::Middle);
        let clock = Timer::every(Duration::from_millis(500), move || {
            time_left.setStringValue(&NSString::from_str(&timed.time_left(now())));
        });

        let question = held(&label(view.question, Look::Question, WIDTH - width_of(&corner)));
        let risks = view.risks.iter().map(|risk| words(risk.label(), Look::Risk));
        let risks = (!view.risks.is_empty()).then(|| flow(risks, 8.0, Align::Top, WIDTH));
        let root = column([ends(question, corner), asker(waiting)].into_iter().chain(risks), 12.0);
        Self { root, pager, place, _clock: clock }
    }

    pub fn set_place(&self, number: usize, total: usize) {
        self.place.setStringValue(&NSString::from_str(&format!("{number} of {total}")));
        self.pager.setHidden(total < 2);
    }
}

fn asker(waiting: &Waiting) -> View {
    let fact = |name: &str, value: View| column([words(name, Look::Dim), value], 0.0);
    let facts = waiting.asker().into_iter();
    let facts = facts.map(|(name, value)| fact(name, held(&label(&value, Look::Plain, WIDEST_FACT))));
    let task = waiting.request.origin.task_link().map(|(url, host)| fact("Task", link(url, &host)));
    flow(facts.chain(task), 24.0, Align::Top, WIDTH)
}

/// The address is the sandbox's own word, so its host is what is shown.
fn link(url: String, host: &str) -> View {
    let link = push_button(host, move |_| {
        NSURL::URLWithString(&NSString::from_str(&url)).inspect(|url| _ = NSWorkspace::sharedWorkspace().openURL(url));
    });
    link.setLineBreakMode(NSLineBreakMode::ByTruncatingHead);
    set_width(&link, width_of(&link).min(WIDEST_FACT));
    held(&link)
}

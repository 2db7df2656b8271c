//! The part of the dialog that lets the person change what would be remembered.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use countersign_inbox::{Memory, Waiting};
use objc2_app_kit::{NSButtonType, NSControlStateValueOn};

use super::controls::{button, chooser, on_action};
use super::views::{Align, Look, View, WIDTH, column, flow, held, row, set_width, width_of, words};

const AFTER_HEADING: f64 = 10.0;

/// The breadths are all in sight, since a wider one is how a person stops being asked. `changed` follows each change.
pub fn choosers(waiting: &Arc<Waiting>, chosen: &Rc<RefCell<Memory>>, changed: impl Fn() + Clone + 'static) -> View {
    // The reach is fixed at what the row first shows, so that changing the breadth changes nothing else.
    chosen.borrow_mut().reach = Some(waiting.reaches(&Memory::default()).chosen);
    let lists = column([lists_for(waiting, chosen, changed.clone())], 0.0);
    let breadths = waiting.offers.iter().enumerate().map(|(index, offer)| {
        let (button, breadth) = (button(offer.label(), NSButtonType::Radio), Some(offer.breadth));
        if index == 0 {
            button.setState(NSControlStateValueOn);
        }
        let (waiting, chosen, changed, lists) = (waiting.clone(), chosen.clone(), changed.clone(), lists.clone());
        on_action(&*button, move |_| {
            chosen.borrow_mut().breadth = breadth;
            let fresh = lists_for(&waiting, &chosen, changed.clone());
            if let Some(old) = lists.subviews().firstObject() {
                lists.replaceSubview_with(&old, &fresh);
            }
            changed();
        });
        held(&button)
    });
    // Radio buttons are a group by having one parent and one action method.
    let heading = words("Remember", Look::Dim);
    let room = WIDTH - width_of(&heading) - AFTER_HEADING;
    let breadths = flow(breadths, 12.0, Align::Middle, room);
    // Another breadth's lists may be wider.
    set_width(&lists, room);
    row([heading, column([breadths, lists], 6.0)], AFTER_HEADING, Align::Top)
}

/// The reaches and lives that go with the chosen breadth.
fn lists_for(waiting: &Waiting, chosen: &Rc<RefCell<Memory>>, changed: impl Fn() + Clone + 'static) -> View {
    let (reaches, lives) = (waiting.reaches(&chosen.borrow()), waiting.lives(&chosen.borrow()));
    let (memory, on_change) = (chosen.clone(), changed.clone());
    let reach = chooser("Where", reaches.options, Some(reaches.chosen), move |reach| {
        memory.borrow_mut().reach = Some(reach);
        on_change();
    });
    let memory = chosen.clone();
    let life = chooser("For how long", lives.options, Some(lives.chosen), move |life| {
        memory.borrow_mut().life = life;
        changed();
    });
    row([held(&reach), held(&life)], 6.0, Align::Middle)
}

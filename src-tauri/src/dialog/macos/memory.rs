//! The lists that let the person change what would be remembered.

use std::cell::RefCell;
use std::rc::Rc;

use countersign_inbox::{Memory, Waiting};
use objc2_app_kit::{NSButtonType, NSControlStateValueOn};

use super::controls::{button, chooser, on_action};
use super::views::{Align, View, WIDTH, column, flow, held, row};

/// As they stand for `chosen`. `changed` follows each change, and is to make them anew, since each depends on the others.
pub fn choosers(
    waiting: &Waiting,
    chosen: &Rc<RefCell<Memory>>,
    remember_denial: bool,
    changed: impl Fn() + Clone + 'static,
) -> View {
    let now = chosen.borrow().clone();
    let (breadths, reaches, lives) =
        (waiting.breadths(&now, remember_denial), waiting.reaches(&now), waiting.lives(&now));
    // Radio buttons are a group by having one parent and one action method.
    let buttons = breadths.options.iter().map(|&(breadth, ref label)| {
        let (button, memory, changed) = (button(label, NSButtonType::Radio), chosen.clone(), changed.clone());
        if breadth == breadths.chosen {
            button.setState(NSControlStateValueOn);
        }
        on_action(&*button, move |_| {
            memory.borrow_mut().breadth = Some(breadth);
            changed();
        });
        held(&button)
    });
    let buttons = flow(buttons, 12.0, Align::Middle, WIDTH);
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
    column([buttons, row([held(&reach), held(&life)], 6.0, Align::Middle)], 6.0)
}

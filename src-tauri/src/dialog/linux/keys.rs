//! The dialog's keyboard. A key answers only if it is pressed anew, and meant for this window.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Instant;

use countersign_core::message::Choice;
use countersign_inbox::dialog::{ANSWERS, ARMING_DELAY, key_of};
use gtk::gdk::keys::constants::{Escape, Page_Down, Page_Up};
use gtk::gdk::{EventKey, ModifierType};
use gtk::glib::Propagation;
use gtk::prelude::*;

use super::shown_card;
use crate::controller::{Controller, Input};

#[derive(Default)]
struct Keyboard {
    focused_at: Cell<Option<Instant>>,
    /// A key that is held repeats, and would answer each request in turn.
    held: Cell<Option<u16>>,
}

pub fn listen(window: &gtk::Window, controller: &Controller) {
    let keyboard = Rc::new(Keyboard::default());
    let focused = keyboard.clone();
    window.connect_focus_in_event(move |_, _| {
        focused.focused_at.set(Some(Instant::now()));
        focused.held.set(None);
        Propagation::Proceed
    });
    let released = keyboard.clone();
    window.connect_key_release_event(move |_, key| {
        if released.held.get() == Some(key.hardware_keycode()) {
            released.held.set(None);
        }
        Propagation::Proceed
    });
    let controller = controller.clone();
    window.connect_key_press_event(move |_, key| {
        let is_repeat =
            !key.is_modifier() && keyboard.held.replace(Some(key.hardware_keycode())) == Some(key.hardware_keycode());
        // The desktop may hand over the keyboard while the person is still typing for another window.
        let is_settled = keyboard.focused_at.get().is_some_and(|since| since.elapsed() >= ARMING_DELAY);
        let Some(card) = shown_card() else { return Propagation::Proceed };
        match (answer_of(key), key.keyval()) {
            (Some(choice), _) if !is_repeat && (is_settled || choice == Choice::Deny) => card.press(choice),
            (Some(_), _) => {}
            (None, name) if name == Page_Up || name == Page_Down => card.form.call.scroll(name == Page_Down),
            (None, name) => {
                if name == Escape {
                    controller.send(Input::DialogClosed);
                }
                return Propagation::Proceed;
            }
        }
        Propagation::Stop
    });
}

fn answer_of(key: &EventKey) -> Option<Choice> {
    let letter = key.keyval().to_unicode()?.to_ascii_uppercase();
    let has_only_alt = key.state() & gtk::accelerator_get_default_mod_mask() == ModifierType::MOD1_MASK;
    ANSWERS.into_iter().find(|choice| has_only_alt && key_of(*choice) == letter)
}

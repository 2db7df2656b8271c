//! Lets the person change the words that would be remembered for an unknown program.

use std::cell::Cell;
use std::rc::Rc;

use countersign_inbox::remembering::{EDIT_WORDS, WORDS_PROMPT};
use countersign_inbox::{Memory, Waiting};
use objc2::rc::Retained;
use objc2_app_kit::{NSButton, NSButtonType, NSTextField};
use objc2_foundation::NSString;

use super::controls::{button, on_action, on_typing, set_name};
use super::views::{WIDTH, main_thread, set_width};

pub struct WordsEditor {
    pub edit: Retained<NSButton>,
    pub field: Retained<NSTextField>,
    is_started: Rc<Cell<bool>>,
}

impl WordsEditor {
    pub fn new() -> Self {
        let (edit, field) = (
            button(EDIT_WORDS, NSButtonType::MomentaryPushIn),
            NSTextField::textFieldWithString(&NSString::new(), main_thread()),
        );
        field.setTranslatesAutoresizingMaskIntoConstraints(true);
        field.setPlaceholderString(Some(&NSString::from_str(WORDS_PROMPT)));
        field.sizeToFit();
        set_width(&field, WIDTH);
        set_name(&field, WORDS_PROMPT);
        Self { edit, field, is_started: Rc::default() }
    }

    /// `changed` is to call [`follow`](Self::follow).
    pub fn on_change(&self, changed: impl Fn() + Clone + 'static) {
        let (field, is_started, after_start) = (self.field.clone(), self.is_started.clone(), changed.clone());
        on_action(&*self.edit, move |_| {
            is_started.set(true);
            after_start();
            if let Some(window) = field.window() {
                window.makeFirstResponder(Some(&field));
            }
        });
        on_typing(&self.field, move |_| changed());
    }

    /// Shows what goes with the chosen breadth while the lists are open, and puts the typed words in `memory`.
    pub fn follow(&self, waiting: &Waiting, memory: &mut Memory, remember_denial: bool, is_open: bool) {
        let breadth = Some(waiting.breadths(memory, remember_denial).chosen);
        let proposed = waiting.editable_words(&Memory { breadth, ..memory.clone() });
        let is_editing = proposed.is_some() && self.is_started.get();
        if !self.is_started.get() {
            self.field.setStringValue(&NSString::from_str(proposed.as_deref().unwrap_or("")));
        }
        memory.words = is_editing.then(|| self.field.stringValue().to_string());
        self.edit.setHidden(!is_open || proposed.is_none() || is_editing);
        self.field.setHidden(!is_open || !is_editing);
    }
}

//! Lets the person change the words that would be remembered for an unknown program.

use std::cell::Cell;

use countersign_inbox::remembering::{EDIT_WORDS, WORDS_PROMPT};
use countersign_inbox::{Memory, Waiting};
use windows::Win32::UI::Controls::EM_SETSEL;
use windows::Win32::UI::WindowsAndMessaging::{ES_AUTOHSCROLL, WS_EX_CLIENTEDGE};
use windows::core::{Result, w};

use super::control::{Control, STOP};
use super::layout::{Layout, button};
use super::look::scaled;

pub struct WordsEditor {
    edit: Control,
    field: Control,
    is_started: Cell<bool>,
}

impl WordsEditor {
    pub fn new(window: Control) -> Result<Self> {
        let edit = window.add_button(EDIT_WORDS, STOP)?;
        window.add_name(WORDS_PROMPT)?;
        let field = window.add(w!("EDIT"), "", STOP | ES_AUTOHSCROLL as u32, WS_EX_CLIENTEDGE)?;
        Ok(Self { edit, field, is_started: Cell::new(false) })
    }

    /// Returns whether the person has used `control` to change the words.
    pub fn act(&self, control: Control, waiting: &Waiting, memory: &Memory) -> bool {
        if control == self.edit {
            let proposed = waiting.editable_words(memory).unwrap_or_default();
            // The field reports this as a change, which is not the person's.
            self.field.set_text(&proposed);
            self.is_started.set(true);
            self.field.set_visible(true);
            self.field.focus();
            let end = proposed.encode_utf16().count();
            self.field.send(EM_SETSEL, end, end as isize);
        }
        self.is_started.get() && [self.edit, self.field].contains(&control)
    }

    /// Shows what goes with the chosen breadth while the lists are open, and puts the typed words in `memory`.
    pub fn follow(&self, waiting: &Waiting, memory: &mut Memory, remember_denial: bool, is_open: bool) {
        let breadth = Some(waiting.breadths(memory, remember_denial).chosen);
        let is_editable = waiting.editable_words(&Memory { breadth, ..memory.clone() }).is_some();
        let is_editing = is_editable && self.is_started.get();
        memory.words = is_editing.then(|| self.field.text());
        self.edit.set_visible(is_open && is_editable && !is_editing);
        self.field.set_visible(is_open && is_editing);
    }

    pub fn lay_out(&self, layout: &mut Layout) {
        if self.field.is_visible() {
            layout.fill(self.field, scaled(24));
        } else if self.edit.is_visible() {
            layout.row(&[button(self.edit)], &[]);
        }
    }
}

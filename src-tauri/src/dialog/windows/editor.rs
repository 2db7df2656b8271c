//! Lets the person change a command before they allow it. The agent's stays in sight above.

use countersign_core::amendment::MAX_EDITED_CHARACTERS;
use countersign_inbox::Waiting;
use countersign_inbox::amending::{EDIT, EDIT_PROMPT, EDIT_RUNS_ONCE};
use windows::Win32::UI::Controls::{EM_LIMITTEXT, EM_SETSEL};
use windows::Win32::UI::WindowsAndMessaging::{
    BS_AUTOCHECKBOX, BS_PUSHLIKE, ES_AUTOVSCROLL, ES_MULTILINE, ES_WANTRETURN, WS_EX_CLIENTEDGE, WS_VSCROLL,
};
use windows::core::{Result, w};

use super::control::{Control, STOP};
use super::layout::{Item, Layout, button};
use super::look::{Tone, scaled};

const HEIGHT: i32 = 84;

pub struct CommandEditor {
    toggle: Control,
    pub field: Control,
    words: Control,
}

impl CommandEditor {
    pub fn new(window: Control, waiting: &Waiting) -> Result<Self> {
        let toggle = window.add_button(EDIT, STOP | (BS_AUTOCHECKBOX | BS_PUSHLIKE) as u32)?;
        window.add_name(EDIT_PROMPT)?;
        let style = STOP | WS_VSCROLL.0 | (ES_MULTILINE | ES_AUTOVSCROLL | ES_WANTRETURN) as u32;
        let field = window.add(w!("EDIT"), "", style, WS_EX_CLIENTEDGE)?;
        // More than any edit may have, so that a long paste is refused and not cut short.
        field.send(EM_LIMITTEXT, 4 * MAX_EDITED_CHARACTERS, 0);
        let words = window.add_label(EDIT_RUNS_ONCE, Tone::Plain)?;
        toggle.set_visible(waiting.editable_command().is_some());
        field.set_visible(false);
        words.set_visible(false);
        Ok(Self { toggle, field, words })
    }

    /// Returns whether `control` has opened or closed it, and the buttons so mean something new.
    pub fn act(&self, control: Control, waiting: &Waiting) -> bool {
        if control != self.toggle {
            return false;
        }
        self.field.set_visible(self.is_open());
        self.words.set_visible(self.is_open());
        if let Some(command) = waiting.editable_command().filter(|_| self.is_open()) {
            let text = command.replace('\n', "\r\n");
            self.field.set_text(&text);
            self.field.focus();
            let end = text.encode_utf16().count();
            self.field.send(EM_SETSEL, end, end as isize);
        }
        true
    }

    pub fn is_open(&self) -> bool {
        self.toggle.is_checked()
    }

    pub fn text(&self) -> Option<String> {
        self.is_open().then(|| self.field.text().replace("\r\n", "\n"))
    }

    pub fn button(&self) -> Option<Item> {
        self.toggle.is_visible().then(|| button(self.toggle))
    }

    pub fn lay_out(&self, layout: &mut Layout) {
        if self.is_open() {
            layout.fill(self.field, scaled(HEIGHT));
            layout.paragraph(self.words);
        }
    }
}

//! Lets the person change a command before they allow it. The agent's stays in sight above.

use countersign_inbox::Waiting;
use countersign_inbox::amending::{EDIT, EDIT_PROMPT, EDIT_RUNS_ONCE};
use gtk::prelude::*;

use super::{label, wrapping};

const HEIGHT: i32 = 92;

pub struct CommandEditor {
    pub root: gtk::Box,
    pub toggle: gtk::ToggleButton,
    field: gtk::TextView,
}

impl CommandEditor {
    pub fn new() -> Self {
        let field = gtk::TextView::builder().monospace(true).wrap_mode(gtk::WrapMode::WordChar).accepts_tab(false);
        let field = field.left_margin(12).right_margin(12).top_margin(8).bottom_margin(8).build();
        field.accessible().inspect(|accessible| accessible.set_name(EDIT_PROMPT));
        let scroller = gtk::ScrolledWindow::builder().overlay_scrolling(false).height_request(HEIGHT).build();
        scroller.style_context().add_class("call");
        scroller.add(&field);
        let root = gtk::Box::new(gtk::Orientation::Vertical, 6);
        root.add(&scroller);
        root.add(&wrapping(label(EDIT_RUNS_ONCE, &[]), 40));
        Self { root, toggle: gtk::ToggleButton::with_label(EDIT), field }
    }

    /// `on_change` runs when it opens or closes, since the buttons then mean something new.
    pub fn fill(&self, waiting: &Waiting, on_change: impl Fn() + 'static) {
        self.root.hide();
        self.toggle.set_visible(waiting.editable_command().is_some());
        let (root, field, command) =
            (self.root.clone(), self.field.clone(), waiting.editable_command().map(str::to_owned));
        self.toggle.connect_toggled(move |toggle| {
            root.set_visible(toggle.is_active());
            if let (true, Some(buffer), Some(command)) = (toggle.is_active(), field.buffer(), &command) {
                buffer.set_text(command);
                field.grab_focus();
            }
            on_change();
        });
    }

    pub fn is_open(&self) -> bool {
        self.toggle.is_active()
    }

    pub fn text(&self) -> Option<String> {
        let buffer = self.field.buffer().filter(|_| self.is_open())?;
        Some(buffer.text(&buffer.start_iter(), &buffer.end_iter(), true).unwrap_or_default().into())
    }
}

//! The options of the agent's questions: a row of them for each.

use countersign_inbox::Waiting;
use windows::Win32::UI::WindowsAndMessaging::{BS_AUTOCHECKBOX, BS_AUTORADIOBUTTON};
use windows::core::Result;

use super::control::{Control, STOP};
use super::layout::{Layout, tick_box};
use super::look::{Tone, scaled};

const TITLE_WIDTH: i32 = 120;

/// Each question's title, and its buttons.
pub struct Options(Vec<(Control, Vec<Control>)>);

impl Options {
    pub fn new(window: Control, waiting: &Waiting) -> Result<Self> {
        let mut rows = Vec::new();
        for chooser in waiting.choosers() {
            let title = window.add_label(&chooser.title, Tone::Dim)?;
            // Radio buttons are a group from one stop to the next.
            let style = |index| match (chooser.is_multiple, index) {
                (true, _) => STOP | BS_AUTOCHECKBOX as u32,
                (false, 0) => STOP | BS_AUTORADIOBUTTON as u32,
                (false, _) => BS_AUTORADIOBUTTON as u32,
            };
            let buttons = chooser.options.iter().enumerate().map(|(index, text)| window.add_button(text, style(index)));
            rows.push((title, buttons.collect::<Result<_>>()?));
        }
        Ok(Self(rows))
    }

    pub fn lay_out(&self, layout: &mut Layout) {
        for (title, buttons) in &self.0 {
            let title = (*title, (scaled(TITLE_WIDTH), title.size(scaled(TITLE_WIDTH)).1));
            layout.flow(&Vec::from_iter([title].into_iter().chain(buttons.iter().copied().map(tick_box))));
        }
    }

    pub fn picks(&self) -> Vec<Vec<usize>> {
        let picked =
            |(_, row): &(Control, Vec<Control>)| (0..row.len()).filter(|index| row[*index].is_checked()).collect();
        self.0.iter().map(picked).collect()
    }
}

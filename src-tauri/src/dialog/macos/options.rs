//! The options of the agent's questions: a row of them for each.

use countersign_inbox::Waiting;
use objc2::rc::Retained;
use objc2_app_kit::{NSButton, NSButtonType};

use super::controls::{button, is_on, on_action};
use super::views::{Align, Look, View, WIDTH, block, column, flow, held, row};

const TITLE_WIDTH: f64 = 130.0;

pub struct Options {
    pub root: View,
    rows: Vec<Vec<Retained<NSButton>>>,
}

impl Options {
    pub fn new(waiting: &Waiting) -> Self {
        let (mut lines, mut rows) = (Vec::new(), Vec::new());
        for chooser in waiting.choosers() {
            let kind = if chooser.is_multiple { NSButtonType::Switch } else { NSButtonType::Radio };
            let buttons: Vec<_> = chooser.options.iter().map(|text| button(text, kind)).collect();
            // Radio buttons are a group by having one parent and one action method.
            for button in &buttons {
                on_action(&**button, |_: &NSButton| {});
            }
            let line = flow(buttons.iter().map(|button| held(button)), 12.0, Align::Middle, WIDTH - TITLE_WIDTH);
            lines.push(row([held(&block(&chooser.title, Look::Dim, TITLE_WIDTH)), line], 0.0, Align::Top));
            rows.push(buttons);
        }
        let root = column(lines, 6.0);
        root.setHidden(rows.is_empty());
        Self { root, rows }
    }

    pub fn picks(&self) -> Vec<Vec<usize>> {
        let picked = |row: &Vec<Retained<NSButton>>| (0..row.len()).filter(|index| is_on(&row[*index])).collect();
        self.rows.iter().map(picked).collect()
    }
}

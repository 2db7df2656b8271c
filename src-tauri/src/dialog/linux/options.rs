//! The options of the agent's questions: a row of them for each.

use std::cell::RefCell;

use countersign_inbox::Waiting;
use gtk::prelude::*;

use super::label;

pub struct Options {
    pub root: gtk::Grid,
    rows: RefCell<Vec<Vec<gtk::CheckButton>>>,
}

impl Options {
    pub fn new() -> Self {
        let root = gtk::Grid::builder().column_spacing(12).row_spacing(2).build();
        Self { root, rows: RefCell::default() }
    }

    pub fn fill(&self, waiting: &Waiting) {
        let choosers = waiting.choosers();
        for (chooser, row) in choosers.iter().zip(0..) {
            // It is on until the person chooses, since one of a group must be.
            let none = gtk::RadioButton::builder().no_show_all(true).build();
            let line = gtk::FlowBox::builder().selection_mode(gtk::SelectionMode::None).hexpand(true).build();
            line.set_max_children_per_line(4);
            let button = |text: &String| match chooser.is_multiple {
                true => gtk::CheckButton::with_label(text),
                false => gtk::RadioButton::with_label_from_widget(&none, text).upcast(),
            };
            let buttons: Vec<_> = chooser.options.iter().map(button).collect();
            for button in &buttons {
                line.add(button);
                button.parent().inspect(|cell| cell.set_can_focus(false));
            }
            let title = label(&chooser.title, &["quiet"]);
            title.set_margin_top(5);
            self.root.attach(&title, 0, row, 1, 1);
            self.root.attach(&line, 1, row, 1, 1);
            self.root.attach(&none, 2, row, 1, 1);
            self.rows.borrow_mut().push(buttons);
        }
        if choosers.is_empty() { self.root.hide() } else { self.root.show_all() }
    }

    pub fn picks(&self) -> Vec<Vec<usize>> {
        let picked = |row: &Vec<gtk::CheckButton>| (0..row.len()).filter(|index| row[*index].is_active()).collect();
        self.rows.borrow().iter().map(picked).collect()
    }
}

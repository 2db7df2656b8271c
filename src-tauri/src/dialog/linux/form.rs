//! The controls that every card has, laid out and still blank.

use std::rc::Rc;

use countersign_core::message::{Choice, MAX_REASON_CHARACTERS};
use countersign_inbox::dialog::ANSWERS;
use gtk::prelude::*;

use super::call::CallPane;
use super::editor::CommandEditor;
use super::memory::MemoryPanel;
use super::options::Options;
use super::{MARGIN, label, wrapping};

pub struct Form {
    pub root: gtk::Box,
    pub headline: gtk::Label,
    pub time_left: gtk::Label,
    pub asker: gtk::Box,
    pub risks: gtk::Box,
    pub call: Rc<CallPane>,
    pub editor: CommandEditor,
    pub options: Options,
    pub memory: Rc<MemoryPanel>,
    pub reason: gtk::Entry,
    pub problem: gtk::Label,
    pub answers: [(Choice, gtk::Button); 4],
    pub pager: gtk::Box,
    pub previous: gtk::Button,
    pub place: gtk::Label,
    pub next: gtk::Button,
    pub keys: gtk::Label,
}

impl Form {
    pub fn new() -> Self {
        let form = Self {
            root: gtk::Box::builder().orientation(gtk::Orientation::Vertical).spacing(10).margin(MARGIN).build(),
            headline: wrapping(label("", &["headline"]), 20),
            time_left: label("", &["quiet"]),
            asker: gtk::Box::builder().spacing(12).build(),
            risks: gtk::Box::builder().spacing(6).build(),
            call: CallPane::new(),
            editor: CommandEditor::new(),
            options: Options::new(),
            memory: MemoryPanel::new(),
            reason: gtk::Entry::builder().max_length(MAX_REASON_CHARACTERS as i32).build(),
            problem: wrapping(label("", &["problem"]), 40),
            answers: ANSWERS.map(|choice| (choice, answer_button(choice))),
            pager: gtk::Box::builder().spacing(4).build(),
            previous: arrow("go-previous-symbolic", "Previous request"),
            place: gtk::Label::new(None),
            next: arrow("go-next-symbolic", "Next request"),
            keys: gtk::Label::new(None),
        };
        form.root.set_margin_bottom(6);
        form.add_heading();
        form.root.add(&form.risks);
        form.root.add(&form.call.root);
        form.root.add(&form.editor.root);
        form.root.add(&form.options.root);
        form.root.add(&form.memory.root);
        form.add_answers();
        form.root.show_all();
        form.problem.hide();
        form
    }

    fn add_heading(&self) {
        // Its width must not change as it counts, or the headline might wrap anew.
        self.time_left.set_width_chars(11);
        self.time_left.set_xalign(1.0);
        self.time_left.set_margin_top(3);
        let (heading, row) = (gtk::Box::new(gtk::Orientation::Vertical, 3), gtk::Box::builder().spacing(8).build());
        row.pack_start(&self.headline, true, true, 0);
        row.add(&self.time_left);
        heading.add(&row);
        heading.add(&self.asker);
        self.root.add(&heading);
    }

    /// What is pressed again and again is at the foot, which does not move.
    fn add_answers(&self) {
        let denial = gtk::Box::builder().spacing(12).build();
        denial.pack_start(&self.reason, true, true, 0);
        denial.add(&self.editor.toggle);
        denial.add(&self.memory.remember_denial);
        self.root.add(&self.problem);
        self.root.add(&denial);

        let [(_, deny), allowing @ ..] = &self.answers;
        let answers = gtk::Box::builder().spacing(6).build();
        answers.add(deny);
        for (_, button) in allowing.iter().rev() {
            answers.pack_end(button, false, false, 0);
        }

        self.pager.add(&self.previous);
        self.pager.add(&self.place);
        self.pager.add(&self.next);
        self.keys.style_context().add_class("keys");
        self.keys.set_ellipsize(pango::EllipsizeMode::End);
        let status = gtk::Box::builder().spacing(12).build();
        status.style_context().add_class("compact");
        status.add(&self.pager);
        status.pack_end(&self.keys, false, false, 0);

        let foot = gtk::Box::new(gtk::Orientation::Vertical, 4);
        foot.add(&answers);
        foot.add(&status);
        self.root.add(&foot);
    }
}

fn arrow(icon: &str, name: &str) -> gtk::Button {
    let button = gtk::Button::from_icon_name(Some(icon), gtk::IconSize::Button);
    button.set_relief(gtk::ReliefStyle::None);
    button.set_tooltip_text(Some(name));
    button.accessible().inspect(|accessible| accessible.set_name(name));
    button
}

fn answer_button(choice: Choice) -> gtk::Button {
    gtk::Button::builder().label(choice.label()).width_request(104).build()
}

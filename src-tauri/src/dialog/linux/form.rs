//! The controls that every card has, laid out and still blank.

use std::rc::Rc;

use countersign_core::message::{Choice, MAX_REASON_CHARACTERS};
use countersign_inbox::dialog::REASON_PROMPT;
use gtk::prelude::*;

use super::call::Shortened;
use super::memory::MemoryPanel;
use super::{label, wrapping};

pub struct Form {
    pub root: gtk::Box,
    pub question: gtk::Label,
    pub pager: gtk::Box,
    pub previous: gtk::Button,
    pub place: gtk::Label,
    pub next: gtk::Button,
    pub time_left: gtk::Label,
    pub asker: gtk::Grid,
    pub risks: gtk::Box,
    pub call: gtk::Box,
    pub shortened: Shortened,
    pub show_all: gtk::ToggleButton,
    pub memory: Rc<MemoryPanel>,
    pub reason: gtk::Entry,
    pub problem: gtk::Label,
    pub deny: gtk::Button,
    pub allow: gtk::Box,
    pub allow_buttons: [(Choice, gtk::Button); 3],
}

impl Form {
    pub fn new() -> Self {
        let form = Self {
            root: gtk::Box::builder().orientation(gtk::Orientation::Vertical).spacing(12).margin(18).build(),
            question: wrapping(label("", &["question"]), 20),
            pager: gtk::Box::builder().spacing(4).build(),
            previous: arrow("go-previous-symbolic", "Previous request"),
            place: gtk::Label::new(None),
            next: arrow("go-next-symbolic", "Next request"),
            time_left: gtk::Label::new(None),
            asker: gtk::Grid::builder().column_spacing(24).build(),
            risks: gtk::Box::builder().spacing(6).build(),
            call: gtk::Box::new(gtk::Orientation::Vertical, 0),
            shortened: Shortened::new(),
            show_all: gtk::ToggleButton::builder().label("Show all").halign(gtk::Align::Start).build(),
            memory: MemoryPanel::new(),
            reason: reason_field(),
            problem: wrapping(label("", &["problem"]), 40),
            deny: answer_button(Choice::Deny),
            allow: gtk::Box::builder().spacing(6).sensitive(false).build(),
            allow_buttons: [Choice::Once, Choice::Session, Choice::Always].map(|one| (one, answer_button(one))),
        };
        form.add_heading();
        form.add_call();
        form.root.add(&form.memory.root);
        form.add_answers();
        form.root.show_all();
        form.pager.hide();
        form.problem.hide();
        form
    }

    fn add_heading(&self) {
        self.pager.add(&self.previous);
        self.pager.add(&self.place);
        self.pager.add(&self.next);
        self.question.set_yalign(0.5);
        self.time_left.style_context().add_class("dim-label");
        // The row is as tall with the pager as without, so that a second request moves no button.
        let row = gtk::Box::builder().spacing(12).height_request(36).build();
        row.pack_start(&self.question, true, true, 0);
        row.add(&self.pager);
        row.add(&self.time_left);
        self.root.add(&row);
        self.root.add(&self.asker);
    }

    fn add_call(&self) {
        self.call.pack_start(&self.shortened.root, true, true, 0);
        self.root.add(&self.risks);
        self.root.pack_start(&self.call, true, true, 0);
        self.root.add(&self.show_all);
    }

    fn add_answers(&self) {
        let denial = gtk::Box::builder().spacing(12).build();
        denial.pack_start(&self.reason, true, true, 0);
        denial.add(&self.memory.remember_denial);
        self.root.add(&denial);
        self.root.add(&self.problem);

        self.allow_buttons.iter().for_each(|(_, button)| self.allow.add(button));
        let row = gtk::Box::builder().spacing(24).build();
        row.pack_start(&self.deny, false, false, 0);
        row.pack_end(&self.allow, false, false, 0);
        self.root.add(&row);
    }
}

fn arrow(icon: &str, name: &str) -> gtk::Button {
    let button = gtk::Button::from_icon_name(Some(icon), gtk::IconSize::Button);
    button.set_relief(gtk::ReliefStyle::None);
    button.set_tooltip_text(Some(name));
    button.accessible().inspect(|accessible| accessible.set_name(name));
    button
}

fn reason_field() -> gtk::Entry {
    let field = gtk::Entry::builder().placeholder_text(REASON_PROMPT).max_length(MAX_REASON_CHARACTERS as i32).build();
    field.accessible().inspect(|accessible| accessible.set_name(REASON_PROMPT));
    field
}

fn answer_button(choice: Choice) -> gtk::Button {
    gtk::Button::builder().label(choice.label()).width_request(104).build()
}

//! The dialog's content for one request. A card's buttons can only ever answer the request that it shows.

use std::cell::Cell;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::Duration;

use countersign_approver::dialog::{ARMING_DELAY, DENY_DELAY, REASON_PROMPT, not_sent};
use countersign_approver::{Answer, Waiting};
use countersign_core::message::{Choice, MAX_REASON_CHARACTERS};
use countersign_home::now;
use gtk::glib;
use gtk::prelude::*;

use super::memory::MemoryPanel;
use super::{call, label};
use crate::controller::{Controller, Input};

pub struct Card {
    pub waiting: Arc<Waiting>,
    pub root: gtk::Box,
    controller: Controller,
    pager: gtk::Box,
    place: gtk::Label,
    memory: MemoryPanel,
    reason: gtk::Entry,
    remember_denial: gtk::CheckButton,
    problem: gtk::Label,
    deny: gtk::Button,
    allow: gtk::Box,
    /// Counts the times that the delay has restarted, so that only the latest timer arms the buttons.
    arming: Cell<u64>,
}

impl Card {
    pub fn new(waiting: Arc<Waiting>, controller: &Controller, replaces_another: bool) -> Rc<Self> {
        let card = Rc::new_cyclic(|this: &Weak<Self>| {
            let this = this.clone();
            let reason = gtk::Entry::builder().placeholder_text(REASON_PROMPT).max_length(MAX_REASON_CHARACTERS as i32);
            Self {
                root: gtk::Box::builder().orientation(gtk::Orientation::Vertical).spacing(12).margin(18).build(),
                controller: controller.clone(),
                pager: gtk::Box::builder().spacing(4).build(),
                place: gtk::Label::new(None),
                memory: MemoryPanel::new(&waiting, move || this.upgrade().iter().for_each(Card::rearm)),
                reason: reason.build(),
                remember_denial: gtk::CheckButton::with_label("Remember the denial"),
                problem: label("", &["problem"]),
                deny: gtk::Button::with_label(Choice::Deny.label()),
                allow: gtk::Box::builder().spacing(6).build(),
                arming: Cell::new(0),
                waiting,
            }
        });
        card.add_heading();
        card.add_call();
        card.root.add(&card.memory.root);
        card.add_answers();
        card.root.show_all();
        card.problem.hide();
        card.rearm();
        if replaces_another {
            let deny = card.deny.clone();
            deny.set_sensitive(false);
            glib::timeout_add_local_once(DENY_DELAY, move || deny.set_sensitive(true));
        }
        card
    }

    /// A handler that holds the card loosely, so that the card is freed when it leaves the window.
    fn handler<W>(self: &Rc<Self>, act: impl Fn(&Rc<Self>, &W) + 'static) -> impl Fn(&W) + 'static {
        let this = Rc::downgrade(self);
        move |widget| this.upgrade().iter().for_each(|card| act(card, widget))
    }

    fn add_heading(self: &Rc<Self>) {
        let step = |icon: &str, name: &str, forward: bool| {
            let button = gtk::Button::from_icon_name(Some(icon), gtk::IconSize::Button);
            button.set_relief(gtk::ReliefStyle::None);
            button.set_tooltip_text(Some(name));
            button.accessible().inspect(|accessible| accessible.set_name(name));
            button.connect_clicked(self.handler(move |card, _| card.controller.send(Input::Step { forward })));
            button
        };
        self.pager.add(&step("go-previous-symbolic", "Previous request", false));
        self.pager.add(&self.place);
        self.pager.add(&step("go-next-symbolic", "Next request", true));

        let time_left = gtk::Label::new(Some(&self.waiting.time_left(now())));
        time_left.style_context().add_class("dim-label");
        let (this, clock) = (Rc::downgrade(self), time_left.clone());
        glib::timeout_add_local(Duration::from_millis(500), move || {
            this.upgrade().map(|card| clock.set_text(&card.waiting.time_left(now()))).is_some().into()
        });

        // The row is as tall with the pager as without, so that a second request moves no button.
        let (row, question) = (
            gtk::Box::builder().spacing(12).height_request(36).build(),
            label(self.waiting.call_view().question, &["question"]),
        );
        question.set_yalign(0.5);
        row.pack_start(&question, true, true, 0);
        row.add(&self.pager);
        row.add(&time_left);
        self.root.add(&row);

        let asker = gtk::Grid::builder().column_spacing(24).build();
        for ((name, value), column) in self.waiting.asker().iter().zip(0..) {
            asker.attach(&label(name, &["dim-label"]), column, 0, 1, 1);
            asker.attach(&label(value, &[]), column, 1, 1, 1);
        }
        if let Some((url, host)) = self.waiting.request.origin.task_link() {
            // The address is the sandbox's own word, so its host is what is shown.
            let (link, text) = (gtk::LinkButton::new(&url), gtk::Label::new(Some(&host)));
            text.set_ellipsize(gtk::pango::EllipsizeMode::Start);
            text.set_max_width_chars(24);
            link.child().inspect(|address| link.remove(address));
            link.add(&text);
            link.style_context().add_class("task");
            let column = self.waiting.asker().len() as i32;
            asker.attach(&label("Task", &["dim-label"]), column, 0, 1, 1);
            asker.attach(&link, column, 1, 1, 1);
        }
        self.root.add(&asker);
    }

    fn add_call(self: &Rc<Self>) {
        let (view, holder) = (self.waiting.call_view(), gtk::Box::new(gtk::Orientation::Vertical, 0));
        if !view.risks.is_empty() {
            let risks = gtk::Box::builder().spacing(6).build();
            for risk in view.risks.iter().map(|risk| label(risk.label(), &["risk"])) {
                risk.set_line_wrap(false);
                risks.add(&risk);
            }
            self.root.add(&risks);
        }
        holder.pack_start(&call::shortened(&view), true, true, 0);
        self.root.pack_start(&holder, true, true, 0);
        if view.shortened {
            let toggle = gtk::ToggleButton::builder().label("Show all").halign(gtk::Align::Start).build();
            toggle.connect_toggled(self.handler(move |card, toggle: &gtk::ToggleButton| {
                holder.children().iter().for_each(|child| holder.remove(child));
                let this = Rc::downgrade(card);
                let content = match toggle.is_active() {
                    true => call::whole(card.waiting.whole(), move || this.upgrade().iter().for_each(Card::rearm)),
                    false => call::shortened(&view),
                };
                holder.pack_start(&content, true, true, 0);
                holder.show_all();
                card.rearm();
            }));
            self.root.add(&toggle);
        }
    }

    fn add_answers(self: &Rc<Self>) {
        self.reason.accessible().inspect(|accessible| accessible.set_name(REASON_PROMPT));
        // Enter can send a typed reason. It never approves.
        self.reason.connect_activate(self.handler(|card, reason: &gtk::Entry| {
            if !reason.text().trim().is_empty() {
                card.answer(Choice::Deny);
            }
        }));
        let denial = gtk::Box::builder().spacing(12).build();
        denial.pack_start(&self.reason, true, true, 0);
        if self.waiting.can_remember() {
            denial.add(&self.remember_denial);
        }
        self.root.add(&denial);
        self.root.add(&self.problem);

        for &choice in self.waiting.choices() {
            let button =
                if choice == Choice::Deny { self.deny.clone() } else { gtk::Button::with_label(choice.label()) };
            button.set_size_request(104, -1);
            button.connect_clicked(self.handler(move |card, _| card.answer(choice)));
            if choice != Choice::Deny {
                self.allow.add(&button);
            }
        }
        let row = gtk::Box::builder().spacing(24).build();
        row.pack_start(&self.deny, false, false, 0);
        row.pack_end(&self.allow, false, false, 0);
        self.root.add(&row);
    }

    fn answer(&self, choice: Choice) {
        let (reason, memory) = (Some(self.reason.text().into()), self.memory.chosen.get());
        let answer = Answer { choice, reason, remember_denial: self.remember_denial.is_active(), memory };
        self.controller.send(Input::Answer(self.waiting.request.id, answer));
    }

    /// Makes the Allow buttons inert, until the person has had time to see what they now mean.
    pub fn rearm(self: &Rc<Self>) {
        self.allow.set_sensitive(false);
        self.arming.update(|count| count + 1);
        let (this, arming) = (Rc::downgrade(self), self.arming.get());
        glib::timeout_add_local_once(ARMING_DELAY, move || {
            this.upgrade().filter(|card| card.arming.get() == arming).inspect(|card| card.allow.set_sensitive(true));
        });
    }

    /// Within the window only: a stray key lands in the text field, not on a button.
    pub fn take_focus(&self) {
        self.reason.grab_focus();
    }

    pub fn set_place(&self, number: usize, total: usize) {
        self.place.set_text(&format!("{number} of {total}"));
        self.pager.set_visible(total > 1);
    }

    pub fn report(self: &Rc<Self>, why: &str) {
        self.problem.set_text(&not_sent(why));
        self.problem.show();
        self.rearm();
    }
}

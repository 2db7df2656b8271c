//! A form, filled in for one request. A card's buttons can only ever answer the request that it shows.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use countersign_core::message::Choice;
use countersign_home::now;
use countersign_inbox::dialog::{ARMING_DELAY, DENY_DELAY, not_sent};
use countersign_inbox::view::CallView;
use countersign_inbox::{Answer, Waiting};
use gtk::glib;
use gtk::prelude::*;

use super::form::Form;
use super::{call, label, wrapping};
use crate::controller::{Controller, Input};

pub struct Card {
    pub waiting: Arc<Waiting>,
    pub form: Form,
    controller: Controller,
    /// Counts the times that the delay has restarted, so that only the latest timer arms the buttons.
    arming: Cell<u64>,
}

impl Card {
    pub fn new(form: Form, waiting: Arc<Waiting>, controller: &Controller, replaces_another: bool) -> Rc<Self> {
        let card = Rc::new(Self { waiting, form, controller: controller.clone(), arming: Cell::new(0) });
        let view = card.waiting.call_view();
        card.fill_heading(&view);
        card.fill_asker();
        card.fill_call(&view);
        card.form.memory.fill(&card.waiting, card.rearmer());
        card.fill_answers();
        card.rearm();
        if replaces_another {
            let deny = card.form.deny.clone();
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

    fn rearmer(self: &Rc<Self>) -> impl Fn() + 'static {
        let this = Rc::downgrade(self);
        move || this.upgrade().iter().for_each(Card::rearm)
    }

    fn fill_heading(self: &Rc<Self>, view: &CallView) {
        self.form.question.set_text(view.question);
        for (button, forward) in [(&self.form.previous, false), (&self.form.next, true)] {
            button.connect_clicked(self.handler(move |card, _| card.controller.send(Input::Step { forward })));
        }
        let this = Rc::downgrade(self);
        let tick = move || this.upgrade().map(|card| card.form.time_left.set_text(&card.waiting.time_left(now())));
        tick();
        glib::timeout_add_local(Duration::from_millis(500), move || tick().is_some().into());
    }

    fn fill_asker(&self) {
        let asker = &self.form.asker;
        for ((name, value), column) in self.waiting.asker().iter().zip(0..) {
            asker.attach(&label(name, &["dim-label"]), column, 0, 1, 1);
            asker.attach(&wrapping(label(value, &[]), value.chars().count().min(10)), column, 1, 1, 1);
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
        asker.show_all();
    }

    fn fill_call(self: &Rc<Self>, view: &CallView) {
        let Form { risks, shortened, show_all, .. } = &self.form;
        for risk in view.risks.iter().map(|risk| label(risk.label(), &["risk"])) {
            risks.add(&risk);
            risk.show();
        }
        risks.set_visible(!view.risks.is_empty());
        shortened.fill(view);
        show_all.set_visible(view.shortened);
        show_all.connect_toggled(self.handler(|card, toggle: &gtk::ToggleButton| {
            let Form { call: holder, shortened, .. } = &card.form;
            holder.children().iter().for_each(|child| holder.remove(child));
            let content = match toggle.is_active() {
                true => call::whole(card.waiting.whole(), card.rearmer()),
                false => shortened.root.clone().upcast(),
            };
            holder.pack_start(&content, true, true, 0);
            holder.show_all();
            card.rearm();
        }));
    }

    fn fill_answers(self: &Rc<Self>) {
        let Form { deny, allow, allow_buttons, .. } = &self.form;
        // Enter can send a typed reason. It never approves.
        self.form.reason.connect_activate(self.handler(|card, reason: &gtk::Entry| {
            if !reason.text().trim().is_empty() {
                card.answer(Choice::Deny);
            }
        }));
        deny.connect_clicked(self.handler(|card, _| card.answer(Choice::Deny)));
        for &(choice, ref button) in allow_buttons {
            if self.waiting.choices().contains(&choice) {
                button.connect_clicked(self.handler(move |card, _| card.answer(choice)));
            } else {
                allow.remove(button);
            }
        }
    }

    fn answer(&self, choice: Choice) {
        let memory = &self.form.memory;
        let remember_denial = memory.remember_denial.is_visible() && memory.remember_denial.is_active();
        let answer =
            Answer { choice, reason: Some(self.form.reason.text().into()), remember_denial, memory: memory.chosen() };
        self.controller.send(Input::Answer(self.waiting.request.id, answer));
    }

    /// Makes the Allow buttons inert, until the person has had time to see what they now mean.
    pub fn rearm(self: &Rc<Self>) {
        self.form.allow.set_sensitive(false);
        self.arming.update(|count| count + 1);
        let (this, arming) = (Rc::downgrade(self), self.arming.get());
        glib::timeout_add_local_once(ARMING_DELAY, move || {
            this.upgrade()
                .filter(|card| card.arming.get() == arming)
                .inspect(|card| card.form.allow.set_sensitive(true));
        });
    }

    pub fn set_place(&self, number: usize, total: usize) {
        self.form.place.set_text(&format!("{number} of {total}"));
        self.form.pager.set_visible(total > 1);
    }

    pub fn report(self: &Rc<Self>, why: &str) {
        self.form.problem.set_text(&not_sent(why));
        self.form.problem.show();
        self.rearm();
    }
}

//! A form, filled in for one request. A card's buttons can only ever answer the request that it shows.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use countersign_core::message::Choice;
use countersign_home::now;
use countersign_inbox::amending::suits_an_edit;
use countersign_inbox::dialog::{ARMING_DELAY, DENY_DELAY, not_sent};
use countersign_inbox::view::CallView;
use countersign_inbox::{Answer, Waiting};
use gtk::glib;
use gtk::prelude::*;

use super::form::Form;
use super::{label, wrapping};
use crate::controller::{Controller, Input};

pub struct Card {
    pub waiting: Arc<Waiting>,
    pub form: Form,
    controller: Controller,
    /// Counts the times that the delay has restarted, so that only the latest timer arms the buttons.
    arming: Cell<u64>,
    can_allow: Cell<bool>,
    can_deny: Cell<bool>,
}

impl Card {
    pub fn new(form: Form, waiting: Arc<Waiting>, controller: &Controller, replaces_another: bool) -> Rc<Self> {
        let card = Rc::new(Self {
            waiting,
            form,
            controller: controller.clone(),
            arming: Cell::new(0),
            can_allow: Cell::new(false),
            can_deny: Cell::new(!replaces_another),
        });
        let view = card.waiting.call_view_in(card.form.call.room());
        card.fill_heading(&view);
        card.fill_asker();
        card.form.call.fill(&card.waiting, view, card.follower());
        card.form.editor.fill(&card.waiting, card.follower());
        card.form.options.fill(&card.waiting);
        card.form.memory.fill(&card.waiting, card.follower());
        card.fill_answers();
        card.changed();
        if replaces_another {
            let this = Rc::downgrade(&card);
            glib::timeout_add_local_once(DENY_DELAY, move || {
                if let Some(card) = this.upgrade() {
                    card.can_deny.set(true);
                    card.enable_answers();
                }
            });
        }
        card
    }

    /// A handler that holds the card loosely, so that the card is freed when it leaves the window.
    fn handler<W>(self: &Rc<Self>, act: impl Fn(&Rc<Self>, &W) + 'static) -> impl Fn(&W) + 'static {
        let this = Rc::downgrade(self);
        move |widget| this.upgrade().iter().for_each(|card| act(card, widget))
    }

    fn follower(self: &Rc<Self>) -> impl Fn() + 'static {
        let this = Rc::downgrade(self);
        move || this.upgrade().iter().for_each(Card::changed)
    }

    fn changed(self: &Rc<Self>) {
        let memory = &self.form.memory;
        memory.root.set_visible(!self.form.editor.is_open() || memory.remember_denial.is_active());
        self.rearm();
        if let Some(content) = self.form.root.parent() {
            self.form.call.fit(&content);
        }
    }

    fn fill_heading(self: &Rc<Self>, view: &CallView) {
        self.form.headline.set_text(&view.headline);
        for risk in view.risks.iter().map(|risk| label(risk.label(), &["risk"])) {
            risk.set_ellipsize(pango::EllipsizeMode::End);
            self.form.risks.add(&risk);
            risk.show();
        }
        self.form.risks.set_visible(!view.risks.is_empty());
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
        asker.pack_start(&wrapping(label(&self.waiting.asker_line(), &["quiet"]), 20), true, true, 0);
        if let Some((url, host)) = self.waiting.request.origin.task_link() {
            // The address is the sandbox's own word, so its host is what is shown.
            let (link, text) = (gtk::LinkButton::new(&url), gtk::Label::new(Some(&host)));
            text.set_ellipsize(gtk::pango::EllipsizeMode::Start);
            text.set_max_width_chars(24);
            link.child().inspect(|address| link.remove(address));
            link.add(&text);
            link.style_context().add_class("task");
            link.set_valign(gtk::Align::Start);
            asker.add(&label("Task", &["quiet"]));
            asker.add(&link);
        }
        asker.show_all();
    }

    fn fill_answers(self: &Rc<Self>) {
        let prompt = self.waiting.reason_prompt();
        self.form.reason.set_placeholder_text(Some(prompt));
        self.form.reason.accessible().inspect(|accessible| accessible.set_name(prompt));
        // Enter can send the person's words. It never approves a call or a plan.
        self.form.reason.connect_activate(self.handler(|card, reason: &gtk::Entry| match card.waiting.on_enter() {
            Choice::Deny if reason.text().trim().is_empty() => {}
            Choice::Deny => card.answer(Choice::Deny),
            choice => card.press(choice),
        }));
        for &(choice, ref button) in &self.form.answers {
            button.set_label(self.waiting.label(choice));
            button.set_child_visible(self.waiting.choices().contains(&choice));
            button.connect_clicked(self.handler(move |card, _| card.press(choice)));
        }
        self.form.keys.set_text(&self.waiting.keys_line("Alt+"));
    }

    fn takes(&self, choice: Choice) -> bool {
        let is_armed = if choice == Choice::Deny { self.can_deny.get() } else { self.can_allow.get() };
        is_armed
            && (suits_an_edit(choice) || !self.form.editor.is_open())
            && self.waiting.takes(choice, self.form.memory.remember_denial.is_active())
    }

    fn enable_answers(&self) {
        for (choice, button) in &self.form.answers {
            button.set_sensitive(self.takes(*choice));
        }
    }

    /// By its button or its key.
    pub fn press(&self, choice: Choice) {
        if self.takes(choice) {
            self.answer(choice);
        }
    }

    fn answer(&self, choice: Choice) {
        let memory = &self.form.memory;
        let remember_denial = memory.remember_denial.is_active();
        let answer = Answer {
            choice,
            reason: Some(self.form.reason.text().into()),
            edited: self.form.editor.text(),
            answers: self.waiting.answers_for(&self.form.options.picks()),
            remember_denial,
            memory: memory.chosen(),
        };
        self.controller.send(Input::Answer(self.waiting.request.id, answer));
    }

    /// Makes the Allow buttons inert, until the person has had time to see what they now mean.
    pub fn rearm(self: &Rc<Self>) {
        self.can_allow.set(false);
        self.enable_answers();
        self.arming.update(|count| count + 1);
        let (this, arming) = (Rc::downgrade(self), self.arming.get());
        glib::timeout_add_local_once(ARMING_DELAY, move || {
            if let Some(card) = this.upgrade().filter(|card| card.arming.get() == arming) {
                card.can_allow.set(true);
                card.enable_answers();
            }
        });
    }

    pub fn set_place(&self, number: usize, total: usize) {
        self.form.place.set_text(&format!("{number} of {total}"));
        // It keeps its room, so that a second request moves nothing.
        self.form.pager.set_child_visible(total > 1);
    }

    pub fn report(self: &Rc<Self>, why: &str) {
        self.form.problem.set_text(&not_sent(why));
        self.form.problem.show();
        self.changed();
    }
}

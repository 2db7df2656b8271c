//! The dialog's content for one request. A card's buttons can only ever answer the request that it shows.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use countersign_core::message::Choice;
use countersign_inbox::dialog::{ARMING_DELAY, DENY_DELAY, REASON_PROMPT, not_sent};
use countersign_inbox::view::CallView;
use countersign_inbox::{Answer, Memory, Waiting};
use objc2::rc::Retained;
use objc2_app_kit::{NSButton, NSButtonType, NSTextField};
use objc2_foundation::NSString;

use super::call::CallPane;
use super::controls::{Timer, button, is_on, on_action, push_button, set_name};
use super::heading::Heading;
use super::views::{
    Align, Look, View, WIDTH, blank, ends, held, label, main_thread, rewrite, row, set_width, stack, width_of,
};
use super::words::WordsEditor;
use super::{memory, panel};
use crate::controller::{Controller, Input};

pub struct Card {
    pub waiting: Arc<Waiting>,
    pub root: View,
    pub heading: Heading,
    /// Has the keyboard within the dialog, so that a stray key lands in it and not on a button.
    pub reason: Retained<NSTextField>,
    controller: Controller,
    call: RefCell<CallPane>,
    memory: Rc<RefCell<Memory>>,
    words: WordsEditor,
    remembers: Retained<NSTextField>,
    remember_denial: Retained<NSButton>,
    problem: Retained<NSTextField>,
    deny: Retained<NSButton>,
    allow: Vec<(Choice, Retained<NSButton>)>,
    arming: Cell<Option<Timer>>,
    deny_arming: Cell<Option<Timer>>,
}

fn answer_button(choice: Choice) -> Retained<NSButton> {
    let button = button(choice.label(), NSButtonType::MomentaryPushIn);
    set_width(&button, width_of(&button).max(104.0));
    button
}

impl Card {
    pub fn new(waiting: Arc<Waiting>, controller: &Controller, replaces_another: bool) -> Rc<Self> {
        let view = waiting.call_view();
        let allowing = waiting.choices().iter().filter(|choice| **choice != Choice::Deny);
        let card = Rc::new(Self {
            root: blank(0.0, 0.0),
            heading: Heading::new(&waiting, &view, controller),
            reason: NSTextField::textFieldWithString(&NSString::new(), main_thread()),
            controller: controller.clone(),
            call: RefCell::new(CallPane::shortened(&view)),
            memory: Rc::default(),
            words: WordsEditor::new(),
            remembers: label(&waiting.remembers(&Memory::default(), false), Look::Plain, WIDTH),
            remember_denial: button("Remember the denial", NSButtonType::Switch),
            problem: label("", Look::Problem, WIDTH),
            deny: answer_button(Choice::Deny),
            allow: allowing.map(|&choice| (choice, answer_button(choice))).collect(),
            arming: Cell::default(),
            deny_arming: Cell::default(),
            waiting,
        });
        card.root.addSubview(&card.heading.root);
        card.add_call(view);
        card.add_memory();
        card.add_denial();
        card.add_answers();
        card.changed();
        if replaces_another {
            let deny = card.deny.clone();
            deny.setEnabled(false);
            card.deny_arming.set(Some(Timer::once(DENY_DELAY, move || deny.setEnabled(true))));
        }
        card
    }

    /// A handler that holds the card loosely, so that the card is freed when it leaves the panel.
    fn handler<C>(self: &Rc<Self>, act: impl Fn(&Rc<Self>, &C) + 'static) -> impl Fn(&C) + 'static {
        let this = Rc::downgrade(self);
        move |control| this.upgrade().iter().for_each(|card| act(card, control))
    }

    fn add_call(self: &Rc<Self>, view: CallView) {
        self.root.addSubview(&self.call.borrow().root);
        if !view.shortened {
            return;
        }
        let is_whole = Cell::new(false);
        let toggle = self.handler(move |card, toggle: &NSButton| {
            is_whole.set(!is_whole.get());
            toggle.setTitle(&NSString::from_str(if is_whole.get() { "Show less" } else { "Show all" }));
            toggle.sizeToFit();
            let this = Rc::downgrade(card);
            let pane = match is_whole.get() {
                true => {
                    CallPane::whole(card.waiting.whole(), move || this.upgrade().iter().for_each(|card| card.rearm()))
                }
                false => CallPane::shortened(&view),
            };
            let shown = pane.root.clone();
            card.root.replaceSubview_with(&card.call.replace(pane).root, &shown);
            card.changed();
        });
        self.root.addSubview(&push_button("Show all", toggle));
    }

    fn add_memory(self: &Rc<Self>) {
        if self.waiting.can_remember() {
            let this = Rc::downgrade(self);
            let changed = move || {
                let Some(card) = this.upgrade() else { return };
                card.words.follow(&card.waiting, &mut card.memory.borrow_mut());
                let words = card.waiting.remembers(&card.memory.borrow(), is_on(&card.remember_denial));
                rewrite(&card.remembers, &words, WIDTH);
                card.changed();
            };
            self.root.addSubview(&memory::choosers(&self.waiting, &self.memory, changed.clone()));
            self.root.addSubview(&self.words.edit);
            self.root.addSubview(&self.words.field);
            self.words.follow(&self.waiting, &mut self.memory.borrow_mut());
            self.words.on_change(changed.clone());
            on_action(&*self.remember_denial, move |_| changed());
        }
        self.root.addSubview(&self.remembers);
    }

    fn add_denial(self: &Rc<Self>) {
        self.reason.setTranslatesAutoresizingMaskIntoConstraints(true);
        self.reason.setPlaceholderString(Some(&NSString::from_str(REASON_PROMPT)));
        self.reason.sizeToFit();
        set_name(&self.reason, REASON_PROMPT);
        // Enter can send a typed reason, and leaving the field cannot. Neither approves.
        self.reason.cell().inspect(|cell| cell.setSendsActionOnEndEditing(false));
        let entered = self.handler(|card, reason: &NSTextField| {
            if !reason.stringValue().to_string().trim().is_empty() {
                card.answer(Choice::Deny);
            }
        });
        on_action(&*self.reason, entered);
        let remember = self.waiting.can_remember().then(|| held(&self.remember_denial));
        set_width(&self.reason, WIDTH - remember.as_ref().map_or(0.0, |remember| width_of(remember) + 12.0));
        self.root.addSubview(&row([held(&self.reason)].into_iter().chain(remember), 12.0, Align::Middle));
        self.problem.setHidden(true);
        self.root.addSubview(&self.problem);
    }

    fn add_answers(self: &Rc<Self>) {
        for (choice, button) in self.allow.iter().cloned().chain([(Choice::Deny, self.deny.clone())]) {
            // The button may have been made inert while the mouse was down on it.
            let pressed = self.handler(move |card, button: &NSButton| {
                if button.isEnabled() {
                    card.answer(choice);
                }
            });
            on_action(&*button, pressed);
        }
        let allow = row(self.allow.iter().map(|(_, button)| held(button)), 6.0, Align::Middle);
        self.root.addSubview(&ends(held(&self.deny), allow));
    }

    fn answer(&self, choice: Choice) {
        let (reason, memory) = (Some(self.reason.stringValue().to_string()), self.memory.borrow().clone());
        let answer = Answer { choice, reason, remember_denial: is_on(&self.remember_denial), memory };
        self.controller.send(Input::Answer(self.waiting.request.id, answer));
    }

    fn changed(&self) {
        self.rearm();
        stack(&self.root, 12.0, 18.0);
        self.root.window().inspect(|window| panel::fit(window, &self.root));
    }

    /// Makes the Allow buttons inert, until the person has had time to see what they now mean.
    pub fn rearm(&self) {
        let buttons: Vec<_> = self.allow.iter().map(|(_, button)| button.clone()).collect();
        buttons.iter().for_each(|button| button.setEnabled(false));
        let arm = move || buttons.iter().for_each(|button| button.setEnabled(true));
        self.arming.set(Some(Timer::once(ARMING_DELAY, arm)));
    }

    pub fn scroll(&self, forward: bool) {
        self.call.borrow().scroll(forward);
    }

    pub fn report(&self, why: &str) {
        rewrite(&self.problem, &not_sent(why), WIDTH);
        self.problem.setHidden(false);
        self.changed();
    }
}

//! The dialog's content for one request. A card's buttons can only ever answer the request that it shows.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use countersign_core::message::Choice;
use countersign_inbox::amending::suits_an_edit;
use countersign_inbox::dialog::{ANSWERS, ARMING_DELAY, DENY_DELAY, PAGE_TURNS, SHOW_ALL, not_sent};
use countersign_inbox::remembering::{OPTIONS, REMEMBER_DENIAL};
use countersign_inbox::view::{CallView, Row};
use countersign_inbox::{Answer, Memory, Waiting};
use objc2::rc::Retained;
use objc2_app_kit::{NSButton, NSButtonType, NSTextField};
use objc2_foundation::{NSArray, NSString};

use super::call::{self, CallPane};
use super::controls::{Timer, button, is_on, on_action, push_button, set_name};
use super::editor::CommandEditor;
use super::heading::{Heading, Pager};
use super::options::Options;
use super::views::{
    Align, Look, View, WIDTH, blank, block, ends, height_of, held, label, main_thread, rewrite, row, set_width, stack,
    width_of, words,
};
use super::words::WordsEditor;
use super::{memory, panel};
use crate::controller::{Controller, Input};

const SPACING: f64 = 10.0;
const MARGIN: f64 = 18.0;

pub struct Card {
    pub waiting: Arc<Waiting>,
    pub root: View,
    heading: Heading,
    pub pager: Pager,
    /// Has the keyboard within the dialog, so that a stray key lands in it and not on a button.
    pub reason: Retained<NSTextField>,
    controller: Controller,
    view: CallView,
    call: RefCell<CallPane>,
    show_all: Retained<NSButton>,
    pages: OnceCell<Vec<Vec<Row>>>,
    page: Cell<usize>,
    page_place: Retained<NSTextField>,
    turners: OnceCell<View>,
    editor: CommandEditor,
    proposals: Options,
    memory: Rc<RefCell<Memory>>,
    remembers: Retained<NSTextField>,
    options: Retained<NSButton>,
    /// These two hold what is made anew at each change.
    sentence: View,
    choosers: View,
    words: WordsEditor,
    small_print: Retained<NSTextField>,
    remember_denial: Retained<NSButton>,
    problem: Retained<NSTextField>,
    answers: [(Choice, Retained<NSButton>); 4],
    arming: Cell<Option<Timer>>,
    deny_arming: Cell<Option<Timer>>,
}

fn answer_button(label: &str) -> Retained<NSButton> {
    let button = button(label, NSButtonType::MomentaryPushIn);
    set_width(&button, width_of(&button).max(104.0));
    button
}

fn hold(holder: &View, content: &View) {
    holder.setSubviews(&NSArray::from_slice(&[&**content]));
    stack(holder, 0.0, 0.0);
}

impl Card {
    pub fn new(waiting: Arc<Waiting>, controller: &Controller, replaces_another: bool) -> Rc<Self> {
        let view = waiting.call_view_in(call::room());
        // The reach is fixed at what the row first shows, so that changing the breadth changes nothing else.
        let memory = Memory { reach: Some(waiting.reaches(&Memory::default()).chosen), ..Memory::default() };
        let card = Rc::new(Self {
            root: blank(0.0, 0.0),
            heading: Heading::new(&waiting, &view),
            pager: Pager::new(controller),
            reason: NSTextField::textFieldWithString(&NSString::new(), main_thread()),
            controller: controller.clone(),
            call: RefCell::new(CallPane::new(&[], panel::tallest())),
            show_all: button(SHOW_ALL, NSButtonType::PushOnPushOff),
            pages: OnceCell::new(),
            page: Cell::new(0),
            page_place: block("Page 1 of 1", Look::Dim, 140.0),
            turners: OnceCell::new(),
            editor: CommandEditor::new(),
            proposals: Options::new(&waiting),
            memory: Rc::new(RefCell::new(memory)),
            remembers: label("", Look::Plain, WIDTH),
            options: button(OPTIONS, NSButtonType::PushOnPushOff),
            sentence: blank(0.0, 0.0),
            choosers: blank(0.0, 0.0),
            words: WordsEditor::new(),
            small_print: label("", Look::Dim, WIDTH),
            remember_denial: button(REMEMBER_DENIAL, NSButtonType::Switch),
            problem: label("", Look::Problem, WIDTH),
            answers: ANSWERS.map(|choice| (choice, answer_button(waiting.label(choice)))),
            arming: Cell::default(),
            deny_arming: Cell::default(),
            view,
            waiting,
        });
        card.root.addSubview(&card.heading.root);
        card.add_call();
        card.root.addSubview(&card.proposals.root);
        card.root.addSubview(&card.editor.root);
        card.editor.fill(&card.waiting, card.follower(false));
        card.add_memory();
        card.add_denial();
        card.add_answers();
        card.draw_memory(true);
        if replaces_another {
            let deny = card.answers[0].1.clone();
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

    fn add_call(self: &Rc<Self>) {
        self.root.addSubview(&self.call.borrow().root);
        if !self.view.shortened {
            return;
        }
        on_action(&*self.show_all, self.handler(|card, _: &NSButton| card.changed()));
        let turner = |(name, step): (&str, isize)| {
            let turn = self.handler(move |card, _: &NSButton| {
                card.page.set(card.page.get().saturating_add_signed(step));
                card.changed();
            });
            held(&push_button(name, turn))
        };
        let turners = row([held(&self.page_place)].into_iter().chain(PAGE_TURNS.map(turner)), 4.0, Align::Middle);
        self.root.addSubview(&ends(held(&self.show_all), self.turners.get_or_init(|| turners).clone()));
    }

    fn follower(self: &Rc<Self>, with_lists: bool) -> impl Fn() + Clone + 'static {
        let this = Rc::downgrade(self);
        move || this.upgrade().iter().for_each(|card| card.draw_memory(with_lists))
    }

    fn add_memory(self: &Rc<Self>) {
        self.options.setHidden(!self.waiting.can_remember());
        self.root.addSubview(&self.sentence);
        self.root.addSubview(&self.choosers);
        self.root.addSubview(&self.words.edit);
        self.root.addSubview(&self.words.field);
        self.root.addSubview(&self.small_print);
        self.words.on_change(self.follower(false));
        for switch in [&self.options, &self.remember_denial] {
            let changed = self.follower(true);
            on_action(&**switch, move |_| changed());
        }
    }

    fn draw_memory(self: &Rc<Self>, with_lists: bool) {
        let (waiting, is_denial, is_open) = (&self.waiting, is_on(&self.remember_denial), is_on(&self.options));
        self.words.follow(waiting, &mut self.memory.borrow_mut(), is_denial, is_open);
        let memory = self.memory.borrow().clone();
        rewrite(&self.remembers, &waiting.remembers(&memory, is_denial), WIDTH - width_of(&self.options) - SPACING);
        hold(&self.sentence, &ends(held(&self.remembers), held(&self.options)));
        if with_lists && is_open {
            hold(&self.choosers, &memory::choosers(waiting, &self.memory, is_denial, self.follower(true)));
        }
        self.choosers.setHidden(!is_open);
        let small_print = waiting.remembers_further(&memory, is_denial);
        rewrite(&self.small_print, &small_print, WIDTH);
        self.small_print.setHidden(!is_open || small_print.is_empty());
        self.changed();
    }

    /// In what the screen has left beside the rest of the dialog.
    fn draw_call(&self) {
        let pages = match is_on(&self.show_all) {
            true => &self.pages.get_or_init(|| self.waiting.pages())[..],
            false => std::slice::from_ref(&self.view.rows),
        };
        self.page.set(self.page.get().min(pages.len() - 1));
        let place = format!("Page {} of {}", self.page.get() + 1, pages.len());
        self.page_place.setStringValue(&NSString::from_str(&place));
        if let Some(turners) = self.turners.get() {
            turners.setHidden(pages.len() < 2);
        }
        stack(&self.root, SPACING, MARGIN);
        let around = height_of(&self.root) - height_of(&self.call.borrow().root);
        let pane = CallPane::new(&pages[self.page.get()], panel::tallest() - around);
        let shown = pane.root.clone();
        self.root.replaceSubview_with(&self.call.replace(pane).root, &shown);
    }

    fn add_denial(self: &Rc<Self>) {
        self.reason.setTranslatesAutoresizingMaskIntoConstraints(true);
        self.reason.setPlaceholderString(Some(&NSString::from_str(self.waiting.reason_prompt())));
        self.reason.sizeToFit();
        set_name(&self.reason, self.waiting.reason_prompt());
        // Enter can send the person's words, and leaving the field cannot. Neither approves a call or a plan.
        self.reason.cell().inspect(|cell| cell.setSendsActionOnEndEditing(false));
        let entered = self.handler(|card, reason: &NSTextField| match card.waiting.on_enter() {
            Choice::Deny if reason.stringValue().to_string().trim().is_empty() => {}
            Choice::Deny => card.answer(Choice::Deny),
            choice => card.press(choice),
        });
        on_action(&*self.reason, entered);
        let remember = self.waiting.can_remember().then(|| held(&self.remember_denial));
        let edit = self.waiting.editable_command().map(|_| held(&self.editor.toggle));
        let beside = Vec::from_iter(edit.into_iter().chain(remember));
        set_width(&self.reason, WIDTH - beside.iter().map(|control| width_of(control) + 12.0).sum::<f64>());
        self.problem.setHidden(true);
        self.root.addSubview(&self.problem);
        self.root.addSubview(&row([held(&self.reason)].into_iter().chain(beside), 12.0, Align::Middle));
    }

    fn add_answers(self: &Rc<Self>) {
        for &(choice, ref button) in &self.answers {
            on_action(&**button, self.handler(move |card, _: &NSButton| card.press(choice)));
            // It keeps its room, so that no other answer moves into its place.
            button.setHidden(!self.waiting.choices().contains(&choice));
        }
        let [(_, deny), allowing @ ..] = &self.answers;
        let allowing = row(allowing.iter().map(|(_, button)| held(button)), 6.0, Align::Middle);
        self.root.addSubview(&ends(held(deny), allowing));
        self.root.addSubview(&ends(self.pager.root.clone(), words(&self.waiting.keys_line("⌥⌘"), Look::Dim)));
    }

    /// By its key, or by its button, which may have been made inert while the mouse was down on it.
    pub fn press(&self, choice: Choice) {
        if self.answers.iter().any(|(one, button)| *one == choice && button.isEnabled()) {
            self.answer(choice);
        }
    }

    fn answer(&self, choice: Choice) {
        let (reason, memory) = (Some(self.reason.stringValue().to_string()), self.memory.borrow().clone());
        let answer = Answer {
            choice,
            reason,
            edited: self.editor.text(),
            answers: self.waiting.answers_for(&self.proposals.picks()),
            remember_denial: is_on(&self.remember_denial),
            memory,
        };
        self.controller.send(Input::Answer(self.waiting.request.id, answer));
    }

    fn changed(&self) {
        self.rearm();
        self.draw_call();
        stack(&self.root, SPACING, MARGIN);
        self.root.window().inspect(|window| panel::fit(window, &self.root));
    }

    /// Makes the Allow buttons inert, until the person has had time to see what they now mean.
    pub fn rearm(&self) {
        let mut buttons = Vec::new();
        for (choice, button) in &self.answers[1..] {
            button.setEnabled(false);
            let suits = suits_an_edit(*choice) || !self.editor.is_open();
            buttons
                .extend((suits && self.waiting.takes(*choice, is_on(&self.remember_denial))).then(|| button.clone()));
        }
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

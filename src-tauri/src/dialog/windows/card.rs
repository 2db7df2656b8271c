//! The dialog's content for one request. A card's buttons can only ever answer the request that it shows.

use std::cell::Cell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use countersign_core::message::{Choice, MAX_REASON_CHARACTERS};
use countersign_home::{now, process};
use countersign_inbox::amending::suits_an_edit;
use countersign_inbox::dialog::{ANSWERS, ARMING_DELAY, DENY_DELAY, not_sent};
use countersign_inbox::remembering::REMEMBER_DENIAL;
use countersign_inbox::{Answer, Waiting};
use windows::Win32::UI::Controls::EM_LIMITTEXT;
use windows::Win32::UI::WindowsAndMessaging::{BS_AUTOCHECKBOX, ES_AUTOHSCROLL, WS_EX_CLIENTEDGE};
use windows::core::{Result, w};

use super::call::{self, CallPanel};
use super::control::{Control, STOP};
use super::editor::CommandEditor;
use super::heading::{Heading, Pager};
use super::layout::{Item, Layout, MARGIN, button, tick_box};
use super::look::{Tone, scaled};
use super::memory::MemoryPanel;
use super::options::Options;
use crate::controller::{Controller, Input};

pub struct Card {
    pub waiting: Arc<Waiting>,
    pub controller: Controller,
    heading: Heading,
    pub call: CallPanel,
    pub editor: CommandEditor,
    options: Options,
    memory: MemoryPanel,
    prompt: Control,
    pub reason: Control,
    remember_denial: Control,
    problem: Control,
    answers: Vec<(Choice, Control)>,
    pub pager: Pager,
    keys: Control,
    can_deny_from: Instant,
    /// `None` until the person can see it.
    can_allow_from: Cell<Option<Instant>>,
}

impl Card {
    pub fn new(window: Control, waiting: Arc<Waiting>, controller: &Controller, tallest: i32) -> Result<Self> {
        let view = waiting.call_view_in(call::room(tallest));
        let answer = |&choice: &Choice| Ok((choice, window.add_button(waiting.label(choice), STOP)?));
        let card = Self {
            heading: Heading::new(window, &waiting, &view)?,
            call: CallPanel::new(window, &waiting, view)?,
            editor: CommandEditor::new(window, &waiting)?,
            options: Options::new(window, &waiting)?,
            memory: MemoryPanel::new(window, &waiting)?,
            prompt: window.add_label(waiting.reason_prompt(), Tone::Dim)?,
            reason: window.add(w!("EDIT"), "", STOP | ES_AUTOHSCROLL as u32, WS_EX_CLIENTEDGE)?,
            remember_denial: window.add_button(REMEMBER_DENIAL, STOP | BS_AUTOCHECKBOX as u32)?,
            problem: window.add_label("", Tone::Problem)?,
            answers: ANSWERS.iter().map(answer).collect::<Result<_>>()?,
            pager: Pager::new(window)?,
            keys: window.add_label(&waiting.keys_line("Alt+"), Tone::Dim)?,
            can_deny_from: Instant::now() + if window.is_visible() { DENY_DELAY } else { Duration::ZERO },
            can_allow_from: Cell::new(None),
            controller: controller.clone(),
            waiting,
        };
        card.reason.send(EM_LIMITTEXT, MAX_REASON_CHARACTERS, 0);
        card.remember_denial.set_visible(card.waiting.can_remember());
        for (choice, button) in &card.answers {
            // It keeps its room, so that no other answer moves into its place.
            button.set_visible(card.waiting.choices().contains(choice));
        }
        card.tick();
        Ok(card)
    }

    /// Places everything within `width`, and within `most` if the call can give way. Returns the height.
    pub fn lay_out(&self, width: i32, most: i32) -> i32 {
        let mut layout = Layout { width: width - 2 * scaled(MARGIN), top: scaled(MARGIN) };
        self.heading.lay_out(&mut layout);
        // Tried out of sight first, to learn its height.
        let mut trial = Layout { top: most, ..layout };
        self.lay_out_answers(&mut trial);
        let room = most - layout.top - (trial.top - most) - scaled(MARGIN);
        self.call.lay_out(&mut layout, room);
        self.lay_out_answers(&mut layout);
        layout.top
    }

    fn lay_out_answers(&self, layout: &mut Layout) {
        self.editor.lay_out(layout);
        self.options.lay_out(layout);
        self.memory.lay_out(layout);
        if !self.problem.text().is_empty() {
            layout.paragraph(self.problem);
        }
        layout.paragraph(self.prompt);
        layout.top -= scaled(5);
        let remember = self.waiting.can_remember().then(|| tick_box(self.remember_denial));
        let beside = Vec::from_iter(self.editor.button().into_iter().chain(remember));
        layout.row(&[(self.reason, (layout.width - Layout::span(&beside), scaled(24)))], &beside);
        let wide = |(control, (width, height)): Item| (control, (width.max(scaled(104)), height + scaled(4)));
        let buttons: Vec<_> = self.answers.iter().map(|(_, control)| wide(button(*control))).collect();
        layout.top += scaled(4);
        layout.row(&buttons[..1], &buttons[1..]);
        layout.row(&self.pager.items(layout.width), &[(self.keys, self.keys.size(layout.width))]);
    }

    fn takes(&self, choice: Choice) -> bool {
        let from = if choice == Choice::Deny { Some(self.can_deny_from) } else { self.can_allow_from.get() };
        from.is_some_and(|from| Instant::now() >= from)
            && (suits_an_edit(choice) || !self.editor.is_open())
            && self.waiting.takes(choice, self.remember_denial.is_checked())
    }

    /// Brings up to date what changes with time.
    pub fn tick(&self) {
        for &(choice, button) in &self.answers {
            // A disabled control would keep the keyboard, and do nothing with it.
            if !self.takes(choice) && Control::focused() == button {
                self.reason.focus();
            }
            button.set_enabled(self.takes(choice));
        }
        self.heading.time_left.set_text(&self.waiting.time_left(now()));
        self.call.follow_scroll();
    }

    /// Makes the Allow buttons inert, until the person has had time to see what they now mean.
    pub fn rearm(&self) {
        self.can_allow_from.set(Some(Instant::now() + ARMING_DELAY));
        self.tick();
    }

    /// Acts on a button that was pressed or a list that was changed. Returns whether the content changed.
    pub fn act(&self, control: Control) -> bool {
        if let Some(&(choice, _)) = self.answers.iter().find(|(_, button)| *button == control) {
            self.answer(choice);
        } else if [self.pager.previous, self.pager.next].contains(&control) {
            self.controller.send(Input::Step { forward: control == self.pager.next });
        } else if let Some((_, url)) = self.heading.task.clone().filter(|(link, _)| *link == control) {
            std::thread::spawn(move || process::open_page(&url));
        }
        self.call.press(control)
            || self.editor.act(control, &self.waiting)
            || self.memory.follow(control, self.remember_denial)
    }

    /// Enter can send the person's words. It approves only on a button that the person has gone to.
    pub fn enter(&self, focused: Control) -> bool {
        let choice = self.waiting.on_enter();
        if focused == self.reason && (choice != Choice::Deny || !self.reason.text().trim().is_empty()) {
            self.answer(choice);
        }
        self.act(focused)
    }

    /// By its button or its key.
    pub fn answer(&self, choice: Choice) {
        if self.takes(choice) {
            let (reason, memory) = (Some(self.reason.text()), self.memory.chosen.borrow().clone());
            let answer = Answer {
                choice,
                reason,
                edited: self.editor.text(),
                answers: self.waiting.answers_for(&self.options.picks()),
                remember_denial: self.remember_denial.is_checked(),
                memory,
            };
            self.controller.send(Input::Answer(self.waiting.request.id, answer));
        }
    }

    pub fn report(&self, why: &str) {
        self.problem.set_text(&not_sent(why));
    }
}

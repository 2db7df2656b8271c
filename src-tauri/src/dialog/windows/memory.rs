//! The part of the dialog that says what would be remembered, and lets the person change it.

use std::cell::RefCell;
use std::sync::Arc;

use countersign_core::memory::{Life, Reach};
use countersign_inbox::remembering::{Menu, OPTIONS};
use countersign_inbox::{Memory, Waiting};
use windows::Win32::UI::WindowsAndMessaging::{BM_SETCHECK, BS_AUTOCHECKBOX, BS_AUTORADIOBUTTON, BS_PUSHLIKE};
use windows::core::Result;

use super::control::{Control, STOP};
use super::layout::{Layout, button, tick_box};
use super::look::{Tone, scaled};
use super::words::WordsEditor;

pub struct MemoryPanel {
    waiting: Arc<Waiting>,
    choosers: Option<Choosers>,
    sentence: Control,
    pub chosen: RefCell<Memory>,
}

struct Choosers {
    disclosure: Control,
    breadths: Vec<Control>,
    reach: Chooser<Reach>,
    life: Chooser<Life>,
    words: WordsEditor,
    small_print: Control,
}

struct Chooser<T> {
    list: Control,
    menu: RefCell<Menu<T>>,
}

fn labels<T>(menu: &Menu<T>) -> Vec<String> {
    menu.options.iter().map(|(_, words)| words.clone()).collect()
}

impl<T: Copy + PartialEq> Chooser<T> {
    fn new(window: Control, name: &str, menu: Menu<T>) -> Result<Self> {
        Ok(Self { list: window.add_list(name, &labels(&menu), menu.position())?, menu: RefCell::new(menu) })
    }

    fn show(&self, menu: Menu<T>) {
        self.list.fill_list(&labels(&menu), menu.position());
        self.menu.replace(menu);
    }

    fn width(&self) -> i32 {
        let labels = labels(&self.menu.borrow());
        labels.iter().map(|words| self.list.measure(words, i32::MAX / 2).0).max().unwrap_or(0) + scaled(36)
    }

    fn chosen(&self) -> Option<T> {
        self.menu.borrow().at(self.list.chosen())
    }
}

impl Choosers {
    fn new(window: Control, waiting: &Waiting) -> Result<Self> {
        let disclosure = window.add_button(OPTIONS, STOP | (BS_AUTOCHECKBOX | BS_PUSHLIKE) as u32)?;
        let mut breadths = Vec::new();
        for offer in &waiting.offers {
            let is_first = breadths.is_empty();
            let button =
                window.add_button(offer.label(), BS_AUTORADIOBUTTON as u32 | if is_first { STOP } else { 0 })?;
            button.send(BM_SETCHECK, is_first.into(), 0);
            breadths.push(button);
        }
        let reach = Chooser::new(window, "Where", waiting.reaches(&Memory::default()))?;
        let life = Chooser::new(window, "For how long", waiting.lives(&Memory::default()))?;
        let words = WordsEditor::new(window)?;
        Ok(Self { disclosure, breadths, reach, life, words, small_print: window.add_label("", Tone::Dim)? })
    }

    fn draw(&self, waiting: &Waiting, memory: &mut Memory, is_denial: bool) {
        let is_open = self.disclosure.is_checked();
        self.words.follow(waiting, memory, is_denial, is_open);
        let breadths = waiting.breadths(memory, is_denial);
        for (offer, button) in waiting.offers.iter().zip(&self.breadths) {
            button.send(BM_SETCHECK, (offer.breadth == breadths.chosen).into(), 0);
            button.set_enabled(breadths.offers(offer.breadth));
        }
        self.small_print.set_text(&waiting.remembers_further(memory, is_denial));
        for control in self.breadths.iter().chain(&[self.reach.list, self.life.list, self.small_print]) {
            control.set_visible(is_open);
        }
    }
}

impl MemoryPanel {
    pub fn new(window: Control, waiting: &Arc<Waiting>) -> Result<Self> {
        // The reach is fixed at what the row first shows, so that changing the breadth changes nothing else.
        let mut chosen = Memory { reach: Some(waiting.reaches(&Memory::default()).chosen), ..Memory::default() };
        let sentence = window.add_label(&waiting.remembers(&chosen, false), Tone::Plain)?;
        let choosers = waiting.can_remember().then(|| Choosers::new(window, waiting)).transpose()?;
        if let Some(choosers) = &choosers {
            choosers.draw(waiting, &mut chosen, false);
        }
        Ok(Self { waiting: waiting.clone(), choosers, sentence, chosen: RefCell::new(chosen) })
    }

    /// Returns whether `changed` is one of the choosers, and the buttons so mean something new.
    pub fn follow(&self, changed: Control, remember_denial: Control) -> bool {
        let Some(choosers @ Choosers { disclosure, breadths, reach, life, words, .. }) = &self.choosers else {
            return false;
        };
        let mut memory = self.chosen.borrow().clone();
        if let Some((offer, _)) = self.waiting.offers.iter().zip(breadths).find(|(_, button)| **button == changed) {
            // A radio button also reports that it has got the keyboard.
            if !changed.is_checked() {
                return false;
            }
            memory.breadth = Some(offer.breadth);
            reach.show(self.waiting.reaches(&memory));
            life.show(self.waiting.lives(&memory));
        } else if changed == reach.list {
            memory.reach = reach.chosen();
        } else if changed == life.list {
            memory.life = life.chosen().unwrap_or(memory.life);
        } else if ![remember_denial, *disclosure].contains(&changed) && !words.act(changed, &self.waiting, &memory) {
            return false;
        }
        choosers.draw(&self.waiting, &mut memory, remember_denial.is_checked());
        self.sentence.set_text(&self.waiting.remembers(&memory, remember_denial.is_checked()));
        self.chosen.replace(memory);
        true
    }

    pub fn lay_out(&self, layout: &mut Layout) {
        let disclosure = Vec::from_iter(self.choosers.as_ref().map(|choosers| button(choosers.disclosure)));
        layout.row(&[(self.sentence, self.sentence.size(layout.width - Layout::span(&disclosure)))], &disclosure);
        let open = self.choosers.as_ref().filter(|choosers| choosers.disclosure.is_checked());
        if let Some(Choosers { breadths, reach, life, words, small_print, .. }) = open {
            layout.flow(&Vec::from_iter(breadths.iter().copied().map(tick_box)));
            let mut x = layout.corner().0;
            for (list, width) in [(reach.list, reach.width()), (life.list, life.width())] {
                // The height is that of the open list.
                list.place((x, layout.top), (width, scaled(120)));
                x += width + scaled(8);
            }
            layout.advance(scaled(24));
            words.lay_out(layout);
            layout.paragraph(*small_print);
        }
    }
}

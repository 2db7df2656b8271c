//! The part of the dialog that says what would be remembered, and lets the person change it.

use std::cell::RefCell;
use std::sync::Arc;

use countersign_core::memory::{Life, Reach};
use countersign_inbox::remembering::Menu;
use countersign_inbox::{Memory, Waiting};
use windows::Win32::UI::WindowsAndMessaging::{BM_SETCHECK, BS_AUTORADIOBUTTON};
use windows::core::Result;

use super::control::{Control, STOP};
use super::layout::{Layout, tick_box};
use super::look::{Tone, scaled};
use super::words::WordsEditor;

pub struct MemoryPanel {
    waiting: Arc<Waiting>,
    choosers: Option<Choosers>,
    sentence: Control,
    pub chosen: RefCell<Memory>,
}

/// The breadths are all in sight, since a wider one is how a person stops being asked.
struct Choosers {
    heading: Control,
    breadths: Vec<Control>,
    reach: Chooser<Reach>,
    life: Chooser<Life>,
    words: WordsEditor,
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
        let (heading, mut breadths) = (window.add_label("Remember", Tone::Dim)?, Vec::new());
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
        words.follow(waiting, &mut Memory::default());
        Ok(Self { heading, breadths, reach, life, words })
    }
}

impl MemoryPanel {
    pub fn new(window: Control, waiting: &Arc<Waiting>) -> Result<Self> {
        let choosers = waiting.can_remember().then(|| Choosers::new(window, waiting)).transpose()?;
        // The reach is fixed at what the row first shows, so that changing the breadth changes nothing else.
        let chosen = Memory { reach: Some(waiting.reaches(&Memory::default()).chosen), ..Memory::default() };
        let sentence = window.add_label(&waiting.remembers(&chosen, false), Tone::Plain)?;
        Ok(Self { waiting: waiting.clone(), choosers, sentence, chosen: RefCell::new(chosen) })
    }

    /// Returns whether `changed` is one of the choosers, and the buttons so mean something new.
    pub fn follow(&self, changed: Control, remember_denial: Control) -> bool {
        let Some(Choosers { breadths, reach, life, words, .. }) = &self.choosers else { return false };
        let mut memory = self.chosen.borrow().clone();
        if breadths.contains(&changed) {
            let offer = self.waiting.offers.iter().zip(breadths).find(|(_, button)| button.is_checked());
            memory.breadth = offer.map(|(offer, _)| offer.breadth);
            reach.show(self.waiting.reaches(&memory));
            life.show(self.waiting.lives(&memory));
        } else if changed == reach.list {
            memory.reach = reach.chosen();
        } else if changed == life.list {
            memory.life = life.chosen().unwrap_or(memory.life);
        } else if changed != remember_denial && !words.act(changed, &self.waiting, &memory) {
            return false;
        }
        words.follow(&self.waiting, &mut memory);
        self.sentence.set_text(&self.waiting.remembers(&memory, remember_denial.is_checked()));
        self.chosen.replace(memory);
        true
    }

    pub fn lay_out(&self, layout: &mut Layout) {
        if let Some(Choosers { heading, breadths, reach, life, words }) = &self.choosers {
            let heading = (*heading, heading.size(layout.width));
            layout.flow(&Vec::from_iter([heading].into_iter().chain(breadths.iter().copied().map(tick_box))));
            let mut x = layout.corner().0 + Layout::span(&[heading]);
            for (list, width) in [(reach.list, reach.width()), (life.list, life.width())] {
                // The height is that of the open list.
                list.place((x, layout.top), (width, scaled(120)));
                x += width + scaled(8);
            }
            layout.advance(scaled(24));
            words.lay_out(layout);
        }
        layout.paragraph(self.sentence);
    }
}

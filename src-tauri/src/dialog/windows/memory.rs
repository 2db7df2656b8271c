//! The part of the dialog that says what would be remembered, and lets the person change it.

use std::cell::Cell;
use std::sync::Arc;

use countersign_core::memory::{Life, Reach};
use countersign_inbox::dialog::life_words;
use countersign_inbox::{Memory, Waiting};
use windows::Win32::UI::WindowsAndMessaging::{BM_SETCHECK, BS_AUTORADIOBUTTON};
use windows::core::Result;

use super::control::{Control, STOP};
use super::layout::{Layout, tick_box};
use super::look::{Tone, scaled};

pub struct MemoryPanel {
    waiting: Arc<Waiting>,
    choosers: Option<Choosers>,
    sentence: Control,
    pub chosen: Cell<Memory>,
}

/// The breadths are all in sight, since a wider one is how a person stops being asked.
struct Choosers {
    heading: Control,
    breadths: Vec<Control>,
    reach: Chooser<Reach>,
    life: Chooser<Life>,
}

struct Chooser<T> {
    list: Control,
    options: Vec<T>,
    width: i32,
}

impl<T: Copy + PartialEq> Chooser<T> {
    fn new(
        window: Control,
        name: &str,
        options: Vec<T>,
        first: Option<T>,
        words: impl Fn(T) -> String,
    ) -> Result<Self> {
        let words: Vec<_> = options.iter().copied().map(words).collect();
        let list = window.add_list(name, &words, options.iter().position(|one| Some(*one) == first).unwrap_or(0))?;
        let widest = words.iter().map(|words| list.measure(words, i32::MAX / 2).0).max().unwrap_or(0);
        Ok(Self { list, options, width: widest + scaled(36) })
    }

    fn chosen(&self) -> Option<T> {
        self.options.get(self.list.chosen()).copied()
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
        let reaches = waiting.reaches();
        let proposed = waiting.reach(Memory::default());
        let reach = Chooser::new(window, "Where", reaches, proposed, |reach| waiting.reach_words(reach))?;
        let lives = Life::ALL.into();
        let life = Chooser::new(window, "For how long", lives, Some(Life::default()), |life| life_words(life).into())?;
        Ok(Self { heading, breadths, reach, life })
    }
}

impl MemoryPanel {
    pub fn new(window: Control, waiting: &Arc<Waiting>) -> Result<Self> {
        let choosers = waiting.can_remember().then(|| Choosers::new(window, waiting)).transpose()?;
        let sentence = window.add_label(&waiting.remembers(Memory::default()), Tone::Plain)?;
        Ok(Self { waiting: waiting.clone(), choosers, sentence, chosen: Cell::default() })
    }

    /// Returns whether `changed` is one of the choosers, and the buttons so mean something new.
    pub fn follow(&self, changed: Control) -> bool {
        let Some(Choosers { breadths, reach, life, .. }) = &self.choosers else { return false };
        if !breadths.contains(&changed) && ![reach.list, life.list].contains(&changed) {
            return false;
        }
        let offer = self.waiting.offers.iter().zip(breadths).find(|(_, button)| button.is_checked());
        let breadth = offer.map(|(offer, _)| offer.breadth);
        self.chosen.set(Memory { breadth, reach: reach.chosen(), life: life.chosen().unwrap_or_default() });
        self.sentence.set_text(&self.waiting.remembers(self.chosen.get()));
        true
    }

    pub fn lay_out(&self, layout: &mut Layout) {
        if let Some(Choosers { heading, breadths, reach, life }) = &self.choosers {
            let heading = (*heading, heading.size(layout.width));
            layout.flow(&Vec::from_iter([heading].into_iter().chain(breadths.iter().copied().map(tick_box))));
            let mut x = layout.corner().0 + Layout::span(&[heading]);
            for (list, width) in [(reach.list, reach.width), (life.list, life.width)] {
                // The height is that of the open list.
                list.place((x, layout.top), (width, scaled(120)));
                x += width + scaled(8);
            }
            layout.advance(scaled(24));
        }
        layout.paragraph(self.sentence);
    }
}

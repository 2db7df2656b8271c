//! The part of the dialog that says what would be remembered, and lets the person change it.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

use countersign_core::memory::Life;
use countersign_inbox::dialog::life_words;
use countersign_inbox::{Memory, Waiting};
use gtk::prelude::*;

use super::{label, wrapping};

pub struct MemoryPanel {
    pub root: gtk::Box,
    pub chosen: Rc<Cell<Memory>>,
    choosers: gtk::Grid,
    /// They are all in sight, since a wider one is how a person stops being asked.
    breadths: gtk::Box,
    narrowest: gtk::RadioButton,
    reach: gtk::ComboBoxText,
    life: gtk::ComboBoxText,
    sentence: gtk::Label,
}

impl MemoryPanel {
    pub fn new() -> Self {
        let panel = Self {
            root: gtk::Box::new(gtk::Orientation::Vertical, 6),
            chosen: Rc::default(),
            choosers: gtk::Grid::builder().column_spacing(10).row_spacing(4).build(),
            breadths: gtk::Box::builder().spacing(10).build(),
            narrowest: gtk::RadioButton::with_label(""),
            reach: chooser("Where"),
            life: chooser("For how long"),
            sentence: wrapping(label("", &[]), 56),
        };
        let (heading, row) = (gtk::Label::new(Some("Remember")), gtk::Box::builder().spacing(6).build());
        heading.style_context().add_class("dim-label");
        panel.breadths.add(&panel.narrowest);
        row.add(&panel.reach);
        row.add(&panel.life);
        panel.choosers.attach(&heading, 0, 0, 1, 1);
        panel.choosers.attach(&panel.breadths, 1, 0, 1, 1);
        panel.choosers.attach(&row, 1, 1, 1, 1);
        panel.root.add(&panel.choosers);
        panel.root.add(&panel.sentence);
        list(&panel.life, &Life::ALL, Some(Life::default()), |life| life_words(life).to_owned());
        panel
    }

    /// `on_change` runs after each change, since the buttons then mean something new.
    pub fn fill(&self, waiting: &Arc<Waiting>, on_change: impl Fn() + 'static) {
        self.sentence.set_text(&waiting.remembers(self.chosen.get()));
        if !waiting.can_remember() {
            return self.root.remove(&self.choosers);
        }
        let update = {
            let (waiting, chosen, sentence) = (waiting.clone(), self.chosen.clone(), self.sentence.clone());
            Rc::new(move |change: &dyn Fn(Memory) -> Memory| {
                chosen.set(change(chosen.get()));
                sentence.set_text(&waiting.remembers(chosen.get()));
                on_change();
            })
        };

        // The reach is fixed at what the row first shows, so that changing the breadth changes nothing else.
        let (proposed, reaches) = (waiting.reach(Memory::default()), waiting.reaches());
        let buttons = std::iter::once(self.narrowest.clone()).chain(std::iter::repeat_with(|| self.add_breadth()));
        for (offer, button) in waiting.offers.iter().zip(buttons) {
            let (changed, breadth) = (update.clone(), Some(offer.breadth));
            button.set_label(offer.label());
            button.connect_toggled(move |button| {
                if button.is_active() {
                    changed(&|memory| Memory { breadth, reach: memory.reach.or(proposed), ..memory });
                }
            });
        }

        list(&self.reach, &reaches, proposed, |reach| waiting.reach_words(reach));
        let changed = update.clone();
        on_choice(&self.reach, reaches, move |reach| changed(&|memory| Memory { reach: Some(reach), ..memory }));
        on_choice(&self.life, Life::ALL.into(), move |life| update(&|memory| Memory { life, ..memory }));
    }

    fn add_breadth(&self) -> gtk::RadioButton {
        let button = gtk::RadioButton::from_widget(&self.narrowest);
        self.breadths.add(&button);
        button.show();
        button
    }
}

fn chooser(name: &str) -> gtk::ComboBoxText {
    let chooser = gtk::ComboBoxText::new();
    chooser.set_tooltip_text(Some(name));
    // A wheel that passes over it must not widen a rule.
    chooser.connect_scroll_event(|_, _| gtk::glib::Propagation::Stop);
    chooser
}

fn list<T: Copy + PartialEq>(
    chooser: &gtk::ComboBoxText,
    options: &[T],
    first: Option<T>,
    words: impl Fn(T) -> String,
) {
    options.iter().for_each(|option| chooser.append_text(&words(*option)));
    chooser.set_active(Some(options.iter().position(|option| Some(*option) == first).unwrap_or(0) as u32));
    chooser.set_sensitive(options.len() > 1);
}

fn on_choice<T: Copy + 'static>(chooser: &gtk::ComboBoxText, options: Vec<T>, chosen: impl Fn(T) + 'static) {
    chooser.connect_changed(move |chooser| {
        chooser.active().and_then(|index| options.get(index as usize)).inspect(|option| chosen(**option));
    });
}

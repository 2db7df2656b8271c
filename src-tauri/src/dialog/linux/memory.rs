//! The part of the dialog that says what would be remembered, and lets the person change it.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

use countersign_approver::dialog::life_words;
use countersign_approver::{Memory, Waiting};
use countersign_core::memory::Life;
use gtk::prelude::*;

use super::label;

pub struct MemoryPanel {
    pub root: gtk::Box,
    pub chosen: Rc<Cell<Memory>>,
}

impl MemoryPanel {
    /// `on_change` runs after each change, since the buttons then mean something new.
    pub fn new(waiting: &Arc<Waiting>, on_change: impl Fn() + 'static) -> Self {
        let (root, chosen) = (gtk::Box::new(gtk::Orientation::Vertical, 6), Rc::new(Cell::new(Memory::default())));
        let sentence = label(&waiting.remembers(chosen.get()), &[]);
        if waiting.can_remember() {
            let update = {
                let (waiting, chosen, sentence) = (waiting.clone(), chosen.clone(), sentence.clone());
                Rc::new(move |change: &dyn Fn(Memory) -> Memory| {
                    chosen.set(change(chosen.get()));
                    sentence.set_text(&waiting.remembers(chosen.get()));
                    on_change();
                })
            };
            root.add(&choosers(waiting, &update));
        }
        root.add(&sentence);
        Self { root, chosen }
    }
}

/// The breadths are all in sight, since a wider one is how a person stops being asked.
fn choosers(waiting: &Arc<Waiting>, update: &Rc<impl Fn(&dyn Fn(Memory) -> Memory) + 'static>) -> gtk::Grid {
    let grid = gtk::Grid::builder().column_spacing(10).row_spacing(4).build();
    let heading = gtk::Label::new(Some("Remember"));
    heading.style_context().add_class("dim-label");
    let (breadths, row) = (gtk::Box::builder().spacing(10).build(), gtk::Box::builder().spacing(6).build());
    grid.attach(&heading, 0, 0, 1, 1);
    grid.attach(&breadths, 1, 0, 1, 1);
    grid.attach(&row, 1, 1, 1, 1);

    // The reach is fixed at what the row first shows, so that changing the breadth changes nothing else.
    let (proposed, mut first) = (waiting.reach(Memory::default()), None);
    for offer in &waiting.offers {
        let (button, changed, breadth) =
            (gtk::RadioButton::with_label(offer.label()), update.clone(), Some(offer.breadth));
        button.join_group(first.as_ref());
        button.connect_toggled(move |button| {
            if button.is_active() {
                changed(&|memory| Memory { breadth, reach: memory.reach.or(proposed), ..memory });
            }
        });
        breadths.add(&button);
        first.get_or_insert(button);
    }

    let reaches = waiting.reaches().into_iter();
    let changed = update.clone();
    row.add(&chooser(
        "Where",
        reaches.map(|reach| (reach, waiting.reach_words(reach))).collect(),
        proposed,
        move |reach| {
            changed(&|memory| Memory { reach: Some(reach), ..memory });
        },
    ));

    let lives = Life::ALL.map(|life| (life, life_words(life).to_owned()));
    let changed = update.clone();
    row.add(&chooser("For how long", lives.into(), Some(Life::default()), move |life| {
        changed(&|memory| Memory { life, ..memory });
    }));
    grid
}

fn chooser<T: Copy + PartialEq + 'static>(
    name: &str,
    options: Vec<(T, String)>,
    first: Option<T>,
    chosen: impl Fn(T) + 'static,
) -> gtk::ComboBoxText {
    let chooser = gtk::ComboBoxText::new();
    options.iter().for_each(|(_, words)| chooser.append_text(words));
    chooser.set_active(Some(options.iter().position(|(option, _)| Some(*option) == first).unwrap_or(0) as u32));
    chooser.set_sensitive(options.len() > 1);
    chooser.set_tooltip_text(Some(name));
    // A wheel that passes over it must not widen a rule.
    chooser.connect_scroll_event(|_, _| gtk::glib::Propagation::Stop);
    chooser.connect_changed(move |chooser| {
        chooser.active().and_then(|index| options.get(index as usize)).inspect(|(option, _)| chosen(*option));
    });
    chooser
}

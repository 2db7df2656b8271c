//! The part of the dialog that says what would be remembered, and lets the person change it.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use countersign_core::memory::{Breadth, Life, Reach};
use countersign_inbox::remembering::{EDIT_WORDS, Menu, OPTIONS, REMEMBER_DENIAL, WORDS_PROMPT};
use countersign_inbox::{Memory, Waiting};
use gtk::prelude::*;

use super::{label, wrapping};

const BREADTHS_IN_A_ROW: i32 = 3;

pub struct MemoryPanel {
    pub root: gtk::Box,
    pub remember_denial: gtk::CheckButton,
    chosen: RefCell<Memory>,
    disclosure: gtk::Expander,
    choosers: gtk::Box,
    breadths: gtk::Grid,
    breadth_buttons: RefCell<Vec<(Breadth, gtk::RadioButton)>>,
    /// A button that is set meanwhile is not the person's choice.
    is_drawing: Cell<bool>,
    reach: Chooser<Reach>,
    life: Chooser<Life>,
    edit: gtk::Button,
    words: gtk::Entry,
    is_editing: Cell<bool>,
    sentence: gtk::Label,
    small_print: gtk::Label,
}

impl MemoryPanel {
    pub fn new() -> Rc<Self> {
        let panel = Self {
            root: gtk::Box::new(gtk::Orientation::Vertical, 6),
            remember_denial: gtk::CheckButton::with_label(REMEMBER_DENIAL),
            chosen: RefCell::default(),
            disclosure: gtk::Expander::builder().label(OPTIONS).valign(gtk::Align::Start).build(),
            choosers: gtk::Box::new(gtk::Orientation::Vertical, 6),
            breadth_buttons: RefCell::default(),
            is_drawing: Cell::new(false),
            breadths: gtk::Grid::builder().column_spacing(10).row_spacing(2).build(),
            reach: Chooser::new("Where"),
            life: Chooser::new("For how long"),
            edit: gtk::Button::builder().label(EDIT_WORDS).no_show_all(true).build(),
            words: gtk::Entry::builder().placeholder_text(WORDS_PROMPT).hexpand(true).no_show_all(true).build(),
            is_editing: Cell::new(false),
            sentence: wrapping(label("", &[]), 40),
            small_print: wrapping(label("", &["quiet"]), 40),
        };
        let (line, row) = (gtk::Box::builder().spacing(12).build(), gtk::Box::builder().spacing(6).build());
        line.pack_start(&panel.sentence, true, true, 0);
        line.add(&panel.disclosure);
        row.add(&panel.reach.list);
        row.add(&panel.life.list);
        row.add(&panel.edit);
        panel.words.style_context().add_class("value");
        panel.words.accessible().inspect(|accessible| accessible.set_name(WORDS_PROMPT));
        panel.choosers.add(&panel.breadths);
        panel.choosers.add(&row);
        panel.choosers.add(&panel.words);
        panel.choosers.add(&panel.small_print);
        panel.root.add(&line);
        panel.root.add(&panel.choosers);
        Rc::new(panel)
    }

    pub fn chosen(&self) -> Memory {
        self.chosen.borrow().clone()
    }

    /// `on_change` runs after each change, since the buttons then mean something new.
    pub fn fill(self: &Rc<Self>, waiting: &Arc<Waiting>, on_change: impl Fn() + 'static) {
        // The reach is fixed at what the row first shows, so that changing the breadth changes nothing else.
        self.chosen.borrow_mut().reach = Some(waiting.reaches(&Memory::default()).chosen);
        self.draw(waiting);
        self.remember_denial.set_visible(waiting.can_remember());
        self.disclosure.set_visible(waiting.can_remember());
        if !waiting.can_remember() {
            return;
        }
        let update = {
            let (this, waiting) = (Rc::downgrade(self), waiting.clone());
            Rc::new(move |change: &dyn Fn(&Self)| {
                let Some(panel) = this.upgrade().filter(|panel| !panel.is_drawing.get()) else { return };
                change(&panel);
                panel.draw(&waiting);
                on_change();
            })
        };

        let mut previous: Option<gtk::RadioButton> = None;
        for (offer, index) in waiting.offers.iter().zip(0..) {
            let button = gtk::RadioButton::with_label(offer.label());
            button.join_group(previous.as_ref());
            let (changed, breadth) = (update.clone(), Some(offer.breadth));
            button.connect_toggled(move |button| {
                if button.is_active() {
                    changed(&|panel| panel.chosen.borrow_mut().breadth = breadth);
                }
            });
            self.breadths.attach(&button, index % BREADTHS_IN_A_ROW, index / BREADTHS_IN_A_ROW, 1, 1);
            button.show();
            self.breadth_buttons.borrow_mut().push((offer.breadth, button.clone()));
            previous = Some(button);
        }

        let changed = update.clone();
        self.reach.on_choice(move |reach| changed(&|panel| panel.chosen.borrow_mut().reach = Some(reach)));
        let changed = update.clone();
        self.life.on_choice(move |life| changed(&|panel| panel.chosen.borrow_mut().life = life));
        let changed = update.clone();
        self.words.connect_changed(move |_| changed(&|_| {}));
        let (changed, waiting) = (update.clone(), waiting.clone());
        self.edit.connect_clicked(move |_| changed(&|panel| panel.start_editing(&waiting)));
        let changed = update.clone();
        self.disclosure.connect_expanded_notify(move |_| changed(&|_| {}));
        self.remember_denial.connect_toggled(move |_| update(&|_| {}));
    }

    fn start_editing(&self, waiting: &Waiting) {
        self.is_editing.set(true);
        self.words.set_text(&waiting.editable_words(&self.chosen()).unwrap_or_default());
        self.words.show();
        self.words.grab_focus_without_selecting();
        self.words.set_position(-1);
    }

    fn draw(&self, waiting: &Waiting) {
        self.is_drawing.set(true);
        let is_denial = self.remember_denial.is_active();
        let breadths = waiting.breadths(&self.chosen(), is_denial);
        let is_editable = waiting.editable_words(&Memory { breadth: Some(breadths.chosen), ..self.chosen() }).is_some();
        let is_editing = is_editable && self.is_editing.get();
        self.chosen.borrow_mut().words = is_editing.then(|| self.words.text().into());
        let memory = self.chosen();
        self.edit.set_visible(is_editable && !is_editing);
        self.words.set_visible(is_editing);
        self.reach.show(waiting.reaches(&memory));
        self.life.show(waiting.lives(&memory));
        for (breadth, button) in self.breadth_buttons.borrow().iter() {
            button.set_sensitive(breadths.offers(*breadth));
            button.set_active(*breadth == breadths.chosen);
        }
        self.sentence.set_text(&waiting.remembers(&memory, is_denial));
        self.small_print.set_text(&waiting.remembers_further(&memory, is_denial));
        self.small_print.set_visible(!self.small_print.text().is_empty());
        self.choosers.set_visible(self.disclosure.is_expanded());
        self.is_drawing.set(false);
    }
}

struct Chooser<T> {
    list: gtk::ComboBoxText,
    /// `None` while the list is being filled, when a change is not the person's.
    shown: Rc<RefCell<Option<Menu<T>>>>,
}

impl<T: Copy + PartialEq + 'static> Chooser<T> {
    fn new(name: &str) -> Self {
        let list = gtk::ComboBoxText::new();
        list.set_tooltip_text(Some(name));
        // A wheel that passes over it must not widen a rule.
        list.connect_scroll_event(|_, _| gtk::glib::Propagation::Stop);
        Self { list, shown: Rc::new(RefCell::new(None)) }
    }

    fn show(&self, menu: Menu<T>) {
        if self.shown.take().is_none_or(|shown| shown.options != menu.options) {
            self.list.remove_all();
            menu.options.iter().for_each(|(_, words)| self.list.append_text(words));
        }
        self.list.set_active(Some(menu.position() as u32));
        self.list.set_sensitive(menu.options.len() > 1);
        self.shown.replace(Some(menu));
    }

    fn on_choice(&self, chosen: impl Fn(T) + 'static) {
        let shown = self.shown.clone();
        self.list.connect_changed(move |list| {
            let option = list.active().and_then(|index| shown.borrow().as_ref()?.at(index as usize));
            if let Some(option) = option {
                chosen(option);
            }
        });
    }
}

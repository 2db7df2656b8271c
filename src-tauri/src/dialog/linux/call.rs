//! The part of the dialog that shows the call: shortened, or whole a page at a time.

use std::cell::Cell;
use std::rc::Rc;

use countersign_core::text::in_order;
use countersign_inbox::dialog::{MORE_BELOW, PAGE_TURNS};
use countersign_inbox::view::{CallView, DiffLine, Field, LineKind, PartLine};
use gtk::gdk;
use gtk::prelude::*;

use super::{label, wrapping};

/// The dialog's other rows, and the desktop's panels.
const HEIGHT_AROUND: i32 = 500;
/// The blank space under the last row.
const MARGIN: f64 = 12.0;

pub struct Shortened {
    pub root: gtk::Overlay,
    scroller: gtk::ScrolledWindow,
    grid: gtk::Grid,
}

impl Shortened {
    pub fn new() -> Self {
        let grid = gtk::Grid::builder().column_spacing(14).row_spacing(5).margin(12).build();
        let scroller = scroller();
        scroller.add(&grid);
        let (root, more) = (gtk::Overlay::new(), label(MORE_BELOW, &["gap", "more"]));
        more.set_halign(gtk::Align::Center);
        more.set_valign(gtk::Align::End);
        more.set_no_show_all(true);
        root.add(&scroller);
        root.add_overlay(&more);
        let follow = move |scroll: &gtk::Adjustment| {
            more.set_visible(scroll.value() + scroll.page_size() + MARGIN < scroll.upper())
        };
        scroller.vadjustment().connect_changed(follow.clone());
        scroller.vadjustment().connect_value_changed(follow);
        Self { root, scroller, grid }
    }

    pub fn fill(&self, view: &CallView) {
        let grid = &self.grid;
        let rows = Cell::new(0);
        let add = |name: &str, name_classes: &[&str], value: gtk::Box| {
            let name = label(name, name_classes);
            name.set_xalign(1.0);
            grid.attach(&name, 0, rows.get(), 1, 1);
            grid.attach(&value, 1, rows.replace(rows.get() + 1), 1, 1);
        };
        view.subject.iter().for_each(|field| add(&field.name, &["dim-label"], value_of(field, &["value", "subject"])));
        if !view.parts.is_empty() {
            add("Parts", &["dim-label"], column(view.parts.iter().map(part_row)));
        }
        // The line keeps an argument that is named “Tool” from passing for the tool.
        if !view.arguments.is_empty() || !view.diff.is_empty() {
            let line = gtk::Separator::builder().margin_top(3).margin_bottom(3).build();
            grid.attach(&line, 0, rows.replace(rows.get() + 1), 2, 1);
        }
        if !view.diff.is_empty() {
            add(view.diff_name, &["dim-label"], column(view.diff.iter().map(diff_row)));
        }
        view.arguments.iter().for_each(|field| add(&field.name, &["dim-label", "value"], value_of(field, &["value"])));
        grid.show_all();
        self.scroller.set_max_content_height(tallest());
    }
}

fn column(rows: impl Iterator<Item = impl IsA<gtk::Widget>>) -> gtk::Box {
    let column = gtk::Box::builder().orientation(gtk::Orientation::Vertical).hexpand(true).build();
    rows.for_each(|row| column.add(&row));
    column
}

fn value_of(field: &Field, classes: &[&str]) -> gtk::Box {
    let (note, tail) = field.gap.clone().unwrap_or_default();
    let pieces =
        [(&field.head, classes), (&note, &["gap"]), (&tail, classes)].into_iter().filter(|(text, _)| !text.is_empty());
    let is_exact = classes.contains(&"subject");
    let value = column(
        pieces.map(|(text, classes)| exact_label(&if is_exact { in_order(text) } else { text.clone() }, classes)),
    );
    value.set_spacing(2);
    value
}

/// The mark has a label of its own, so that no text can imitate it.
fn marked(mark: &str, text: &str, class: &str) -> gtk::Box {
    let (row, mark, text) =
        (gtk::Box::builder().spacing(8).build(), label(mark, &["value"]), exact_label(&in_order(text), &["value"]));
    text.set_width_chars(48);
    row.style_context().add_class(class);
    row.add(&mark);
    row.pack_start(&text, true, true, 0);
    row
}

fn part_row(part: &PartLine) -> gtk::Box {
    let (mark, class) = if part.needs_answer { ("asks   ", "open") } else { ("allowed", "dim-label") };
    marked(mark, &part.text, class)
}

fn diff_row(line: &DiffLine) -> gtk::Box {
    let class = match line.kind {
        LineKind::Same => "same",
        LineKind::Removed => "removed",
        LineKind::Added => "added",
        LineKind::Heading => "subject",
        LineKind::Gap => "skipped",
    };
    marked(line.kind.mark(), &line.text, class)
}

/// A hyphen that Pango adds where it breaks a word would read as part of a command.
fn exact_label(text: &str, classes: &[&str]) -> gtk::Label {
    // The scroller asks for its height at the narrowest width, so a wide one keeps it from leaving a gap.
    let (label, attributes) = (wrapping(label(text, classes), 56), pango::AttrList::new());
    attributes.insert(pango::AttrInt::new_insert_hyphens(false));
    label.set_attributes(Some(&attributes));
    label.set_selectable(true);
    label.set_can_focus(false);
    label
}

pub fn whole(pages: Vec<String>, turned: impl Fn() + 'static) -> gtk::Widget {
    let text = gtk::TextView::builder().editable(false).monospace(true).wrap_mode(gtk::WrapMode::Char);
    let text = text.left_margin(12).right_margin(12).top_margin(8).bottom_margin(8).build();
    let scroller = scroller();
    scroller.set_max_content_height(tallest());
    scroller.set_min_content_height(tallest());
    scroller.add(&text);

    let (place, last) = (label("", &["dim-label"]), pages.len() - 1);
    let turner = gtk::Box::builder().spacing(6).build();
    turner.pack_start(&place, true, true, 0);
    let show = Rc::new(move |page: usize| {
        text.buffer().inspect(|buffer| buffer.set_text(&pages[page]));
        place.set_text(&format!("Page {} of {}", page + 1, last + 1));
        turned();
    });
    show(0);
    let current = Rc::new(Cell::new(0));
    for (name, step) in PAGE_TURNS {
        let (button, show, current) = (gtk::Button::with_label(name), show.clone(), current.clone());
        button.connect_clicked(move |_| {
            current.set(usize::saturating_add_signed(current.get(), step).min(last));
            show(current.get());
        });
        turner.add(&button);
    }
    let column = gtk::Box::new(gtk::Orientation::Vertical, 6);
    column.pack_start(&scroller, true, true, 0);
    if last > 0 {
        column.add(&turner);
    }
    column.upcast()
}

/// What the screen has room for.
fn tallest() -> i32 {
    let monitor = gdk::Display::default().and_then(|display| display.primary_monitor().or_else(|| display.monitor(0)));
    monitor.map_or(360, |monitor| (monitor.workarea().height() - HEIGHT_AROUND).clamp(120, 480))
}

/// Grows with its content. Its bar is always drawn when there is more to see.
fn scroller() -> gtk::ScrolledWindow {
    let scroller = gtk::ScrolledWindow::builder().hscrollbar_policy(gtk::PolicyType::Never).overlay_scrolling(false);
    let scroller = scroller.propagate_natural_height(true).build();
    scroller.style_context().add_class("call");
    scroller
}

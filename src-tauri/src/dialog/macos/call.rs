//! The part of the dialog that shows the call: shortened, or whole a page at a time.

use std::cell::Cell;
use std::rc::Rc;

use countersign_core::text::in_order;
use countersign_inbox::dialog::{MORE_BELOW, PAGE_TURNS};
use countersign_inbox::view::{CallView, DiffLine, Field, LineKind, PartLine};
use objc2::MainThreadOnly;
use objc2::rc::Retained;
use objc2_app_kit::{
    NSBorderType, NSColor, NSScreen, NSScrollView, NSScrollerStyle, NSTextAlignment, NSTextView, NSWritingDirection,
};
use objc2_foundation::{NSPoint, NSSize, NSString};

use super::controls::{on_scroll, push_button};
use super::views::{
    Align, Look, View, WIDTH, block, column, ends, frame, height_of, held, label, line, main_thread, row, stack,
    width_of, words,
};

/// The dialog's other rows.
const HEIGHT_AROUND: f64 = 480.0;
const MARGIN: f64 = 12.0;
const BORDERS: f64 = 2.0;
const SCROLL_BAR: f64 = 18.0;
const ROW_WIDTH: f64 = WIDTH - BORDERS - SCROLL_BAR - 2.0 * MARGIN;
const WIDEST_NAME: f64 = 220.0;
const AFTER_NAME: f64 = 12.0;

pub struct CallPane {
    pub root: View,
    scroller: Retained<NSScrollView>,
}

impl CallPane {
    pub fn shortened(view: &CallView) -> Self {
        let content = column(rows(view), 0.0);
        stack(&content, 5.0, MARGIN);
        let (needed, tallest) = (height_of(&content) + BORDERS, tallest());
        let scroller =
            NSScrollView::initWithFrame(NSScrollView::alloc(main_thread()), frame(WIDTH, needed.min(tallest)));
        dress(&scroller);
        scroller.setDocumentView(Some(&content));
        let more = (needed > tallest).then(|| words(MORE_BELOW, Look::Gap));
        if let Some(more) = more.clone() {
            on_scroll(&scroller, move |scroller| {
                more.setHidden(scroller.documentVisibleRect().max().y + MARGIN + BORDERS >= needed);
            });
        }
        Self { root: column([held(&scroller)].into_iter().chain(more), 4.0), scroller }
    }

    pub fn whole(pages: Vec<String>, turned: impl Fn() + 'static) -> Self {
        let scroller = NSTextView::scrollableTextView(main_thread());
        scroller.setTranslatesAutoresizingMaskIntoConstraints(true);
        scroller.setFrameSize(NSSize::new(WIDTH, tallest()));
        dress(&scroller);
        let text = scroller.documentView().and_then(|view| view.downcast::<NSTextView>().ok());
        let text = text.expect("AppKit puts a text view in this scroller");
        text.setEditable(false);
        text.setRichText(false);
        text.setFont(Some(&Look::Value.font()));
        text.setTextContainerInset(NSSize::new(8.0, 8.0));

        let (place, last) = (block("", Look::Dim, 160.0), pages.len().saturating_sub(1));
        let shown_place = held(&place);
        let show = Rc::new(move |page: usize| {
            text.setString(&NSString::from_str(pages.get(page).map_or("", String::as_str)));
            text.setBaseWritingDirection(NSWritingDirection::LeftToRight);
            text.scrollPoint(NSPoint::ZERO);
            place.setStringValue(&NSString::from_str(&format!("Page {} of {}", page + 1, last + 1)));
            turned();
        });
        show(0);
        let current = Rc::new(Cell::new(0));
        let turner = |(name, step): (&str, isize)| {
            let (show, current) = (show.clone(), current.clone());
            held(&push_button(name, move |_| {
                current.set(usize::saturating_add_signed(current.get(), step).min(last));
                show(current.get());
            }))
        };
        let turners = PAGE_TURNS.map(turner);
        let turners = (last > 0).then(|| ends(shown_place, row(turners, 4.0, Align::Middle)));
        Self { root: column([held(&scroller)].into_iter().chain(turners), 6.0), scroller }
    }

    /// By a little less than the part in sight.
    pub fn scroll(&self, forward: bool) {
        let seen = self.scroller.documentVisibleRect();
        let step = seen.size.height * if forward { 0.85 } else { -0.85 };
        self.scroller.documentView().inspect(|content| content.scrollPoint(NSPoint::new(0.0, seen.origin.y + step)));
    }
}

fn rows(view: &CallView) -> Vec<View> {
    let own_names = view.subject.iter().map(|field| field.name.as_str()).chain(["Parts", view.diff_name]);
    let names = own_names.map(|name| (name, Look::Dim));
    let names = names.chain(view.arguments.iter().map(|field| (field.name.as_str(), Look::DimValue)));
    let name_width = names.map(|(name, look)| width_of(&label(name, look, WIDEST_NAME))).fold(0.0, f64::max);
    let width = ROW_WIDTH - name_width - AFTER_NAME;
    let named = |name: &str, look: Look, value: View| {
        let name = block(name, look, name_width);
        name.setAlignment(NSTextAlignment::Right);
        row([held(&name), value], AFTER_NAME, Align::Top)
    };

    let subject = |field: &Field| named(&field.name, Look::Dim, value_of(field, Look::Subject, width));
    let mut rows: Vec<_> = view.subject.iter().map(subject).collect();
    if !view.parts.is_empty() {
        rows.push(named("Parts", Look::Dim, column(view.parts.iter().map(|part| part_row(part, width)), 0.0)));
    }
    // The line keeps an argument that is named “Tool” from passing for the tool.
    if !view.arguments.is_empty() || !view.diff.is_empty() {
        rows.push(line(ROW_WIDTH));
    }
    if !view.diff.is_empty() {
        rows.push(named(view.diff_name, Look::Dim, column(view.diff.iter().map(|line| diff_row(line, width)), 0.0)));
    }
    rows.extend(view.arguments.iter().map(|one| named(&one.name, Look::DimValue, value_of(one, Look::Value, width))));
    rows
}

fn value_of(field: &Field, look: Look, width: f64) -> View {
    let (note, tail) = field.gap.clone().unwrap_or_default();
    let pieces = [(&field.head, look), (&note, Look::Gap), (&tail, look)];
    let piece = |(text, look): (&String, Look)| {
        held(&block(&if matches!(look, Look::Subject) { in_order(text) } else { text.clone() }, look, width))
    };
    column(pieces.into_iter().filter(|(text, _)| !text.is_empty()).map(piece), 2.0)
}

/// The mark has a label of its own, so that no text can imitate it.
fn marked(mark: &str, mark_width: f64, text: &str, look: Look, width: f64) -> View {
    let (mark, text) = (block(mark, look, mark_width), block(&in_order(text), look, width - mark_width));
    mark.setFrameSize(NSSize::new(mark_width, height_of(&text)));
    row([held(&mark), held(&text)], 0.0, Align::Top)
}

fn part_row(part: &PartLine, width: f64) -> View {
    let (mark, look) = if part.needs_answer { ("asks", Look::Subject) } else { ("allowed", Look::DimValue) };
    marked(mark, 66.0, &part.text, look, width)
}

fn diff_row(line: &DiffLine, width: f64) -> View {
    let look = match line.kind {
        LineKind::Same => Look::Value,
        LineKind::Removed => Look::Removed,
        LineKind::Added => Look::Added,
        LineKind::Heading => Look::Subject,
        LineKind::Gap => Look::Gap,
    };
    marked(line.kind.mark(), 18.0, &line.text, look, width)
}

fn tallest() -> f64 {
    let screen = NSScreen::mainScreen(main_thread());
    screen.map_or(360.0, |screen| (screen.visibleFrame().size.height - HEIGHT_AROUND).clamp(120.0, 480.0))
}

/// Its bar is always drawn when there is more to see.
fn dress(scroller: &NSScrollView) {
    scroller.setBorderType(NSBorderType::BezelBorder);
    scroller.setBackgroundColor(&NSColor::textBackgroundColor());
    scroller.setHasVerticalScroller(true);
    scroller.setScrollerStyle(NSScrollerStyle::Legacy);
    scroller.setAutohidesScrollers(true);
}

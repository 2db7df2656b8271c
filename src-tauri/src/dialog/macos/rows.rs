//! The view's rows as labels.

use countersign_inbox::view::{Row, RowKind};
use objc2::AnyThread;
use objc2_app_kit::{NSBackgroundColorAttributeName, NSTextField};
use objc2_foundation::{NSMutableAttributedString, NSRange, NSSize};

use super::views::{Align, Look, View, block, height_of, held, label, line, row, width_of};

const WIDEST_NAME: f64 = 220.0;
const AFTER_NAME: f64 = 10.0;

/// Of its label, if it has one, and of its text.
fn looks(kind: RowKind) -> (Option<Look>, Look) {
    match kind {
        RowKind::Subject | RowKind::Heading => (None, Look::Subject),
        RowKind::Fact => (Some(Look::Dim), Look::Value),
        RowKind::Quote => (Some(Look::Dim), Look::Plain),
        RowKind::Prose => (None, Look::Plain),
        RowKind::Argument | RowKind::Same => (Some(Look::DimValue), Look::Value),
        RowKind::Removed => (Some(Look::Removed), Look::Removed),
        RowKind::Added => (Some(Look::Added), Look::Added),
        RowKind::Aside | RowKind::Divider => (None, Look::Dim),
        RowKind::Gap => (None, Look::Gap),
    }
}

pub fn views(rows: &[Row], width: f64) -> Vec<View> {
    let widest = |is_alike: fn(RowKind) -> bool| {
        let alike = rows.iter().filter(|one| is_alike(one.kind));
        let widths = alike.filter_map(|one| Some(width_of(&label(&one.label, looks(one.kind).0?, WIDEST_NAME))));
        widths.fold(0.0, f64::max) + AFTER_NAME
    };
    let (gutter, names) = (widest(RowKind::is_diff_line), widest(|kind| !kind.is_diff_line()));
    let view = |one: &Row| match looks(one.kind) {
        _ if one.kind == RowKind::Divider => line(width),
        (None, look) => held(&block(&one.text(), look, width)),
        (Some(name_look), look) => {
            let name_width = if one.kind.is_diff_line() { gutter } else { names };
            let (name, text) = (block(&one.label, name_look, name_width), block(&one.text(), look, width - name_width));
            mark(&text, one, look);
            name.setFrameSize(NSSize::new(name_width, height_of(&text).max(height_of(&name))));
            row([held(&name), held(&text)], 0.0, Align::Top)
        }
    };
    rows.iter().map(view).collect()
}

/// A second coat of the line's own tint.
fn mark(label: &NSTextField, one: &Row, look: Look) {
    let Some(tint) = look.background().filter(|_| one.spans.iter().any(|span| span.is_marked)) else { return };
    let text = NSMutableAttributedString::initWithAttributedString(
        NSMutableAttributedString::alloc(),
        &label.attributedStringValue(),
    );
    let mut start = 0;
    for span in &one.spans {
        let length = span.text.encode_utf16().count();
        if span.is_marked {
            // SAFETY: this attribute takes a colour, and the label's text is these spans.
            unsafe {
                text.addAttribute_value_range(NSBackgroundColorAttributeName, &tint, NSRange::new(start, length))
            };
        }
        start += length;
    }
    label.setAttributedStringValue(&text);
    // Selecting it would wipe the marks.
    label.setSelectable(false);
}

//! Text, and its layout. Every view gets its size when it is made, and rows and columns only place them.

use objc2::rc::Retained;
use objc2::{MainThreadMarker, MainThreadOnly, Message, define_class, msg_send};
use objc2_app_kit::{
    NSBox, NSBoxType, NSColor, NSFont, NSFontWeightBold, NSFontWeightRegular, NSTextAlignment, NSTextField, NSView,
    NSWritingDirection,
};
use objc2_foundation::{NSPoint, NSRect, NSSize, NSString};

pub type View = Retained<NSView>;

/// Of the dialog's content, in points.
pub const WIDTH: f64 = 664.0;
/// More than any text needs.
const BOUNDLESS: f64 = 1e6;

define_class!(
    /// A view whose coordinates run from the top down.
    // SAFETY: NSView asks nothing of a subclass, and `isFlipped` has its declared type.
    #[unsafe(super(NSView))]
    #[thread_kind = MainThreadOnly]
    struct Sheet;

    impl Sheet {
        #[unsafe(method(isFlipped))]
        fn is_flipped(&self) -> bool {
            true
        }
    }
);

pub fn main_thread() -> MainThreadMarker {
    MainThreadMarker::new().expect("the controller draws on the main thread")
}

pub fn held(view: &NSView) -> View {
    view.retain()
}

pub fn frame(width: f64, height: f64) -> NSRect {
    NSRect::new(NSPoint::ZERO, NSSize::new(width, height))
}

pub fn width_of(view: &NSView) -> f64 {
    view.frame().size.width
}

pub fn height_of(view: &NSView) -> f64 {
    view.frame().size.height
}

pub fn set_width(view: &NSView, width: f64) {
    view.setFrameSize(NSSize::new(width, height_of(view)));
}

pub fn blank(width: f64, height: f64) -> View {
    // SAFETY: this is NSView's own initializer, and the class has no fields.
    let sheet: Retained<Sheet> = unsafe { msg_send![Sheet::alloc(main_thread()), initWithFrame: frame(width, height)] };
    sheet.into_super()
}

pub fn line(width: f64) -> View {
    let line = NSBox::initWithFrame(NSBox::alloc(main_thread()), frame(width, 5.0));
    line.setBoxType(NSBoxType::Separator);
    line.into_super()
}

/// Puts the parts of `sheet` that are not hidden one below the other, and fits it around them.
pub fn stack(sheet: &NSView, spacing: f64, margin: f64) {
    let (mut top, mut size) = (margin, NSSize::ZERO);
    for part in sheet.subviews().iter().filter(|part| !part.isHidden()) {
        part.setFrameOrigin(NSPoint::new(margin, top));
        size = NSSize::new(size.width.max(width_of(&part) + 2.0 * margin), top + height_of(&part) + margin);
        top += height_of(&part) + spacing;
    }
    sheet.setFrameSize(size);
}

pub fn column(parts: impl IntoIterator<Item = View>, spacing: f64) -> View {
    let sheet = blank(0.0, 0.0);
    parts.into_iter().for_each(|part| sheet.addSubview(&part));
    stack(&sheet, spacing, 0.0);
    sheet
}

#[derive(Clone, Copy, PartialEq)]
pub enum Align {
    Top,
    Middle,
}

pub fn row(parts: impl IntoIterator<Item = View>, spacing: f64, align: Align) -> View {
    flow(parts, spacing, align, BOUNDLESS)
}

/// A row that goes on in a new line where it would be wider than `width`.
pub fn flow(parts: impl IntoIterator<Item = View>, spacing: f64, align: Align, width: f64) -> View {
    let (sheet, parts) = (blank(0.0, 0.0), Vec::from_iter(parts));
    let tallest = parts.iter().map(|part| height_of(part)).fold(0.0, f64::max);
    let (mut left, mut top, mut size) = (0.0, 0.0, NSSize::ZERO);
    for part in parts {
        if left > 0.0 && left + width_of(&part) > width {
            (left, top) = (0.0, top + tallest + 4.0);
        }
        let lowered = if align == Align::Middle { ((tallest - height_of(&part)) / 2.0).floor() } else { 0.0 };
        part.setFrameOrigin(NSPoint::new(left, top + lowered));
        sheet.addSubview(&part);
        size = NSSize::new(size.width.max(left + width_of(&part)), top + tallest);
        left += width_of(&part) + spacing;
    }
    sheet.setFrameSize(size);
    sheet
}

/// The dialog's whole width, with one part at each end.
pub fn ends(left: View, right: View) -> View {
    let between = (WIDTH - width_of(&left) - width_of(&right)).max(0.0);
    row([left, right], between, Align::Middle)
}

#[derive(Clone, Copy)]
pub enum Look {
    Plain,
    Dim,
    Headline,
    Risk,
    Problem,
    /// Countersign's words for what is left out.
    Gap,
    Value,
    DimValue,
    Subject,
    Added,
    Removed,
}

impl Look {
    pub fn font(self) -> Retained<NSFont> {
        // SAFETY: constants of AppKit.
        let (regular, bold) = unsafe { (NSFontWeightRegular, NSFontWeightBold) };
        match self {
            Look::Plain | Look::Dim | Look::Gap => NSFont::systemFontOfSize(13.0),
            Look::Headline => NSFont::boldSystemFontOfSize(16.0),
            Look::Risk | Look::Problem => NSFont::boldSystemFontOfSize(13.0),
            Look::Subject => NSFont::monospacedSystemFontOfSize_weight(12.0, bold),
            Look::Value | Look::DimValue | Look::Added | Look::Removed => {
                NSFont::monospacedSystemFontOfSize_weight(12.0, regular)
            }
        }
    }

    fn colour(self) -> Retained<NSColor> {
        match self {
            Look::Dim | Look::DimValue => NSColor::secondaryLabelColor(),
            Look::Problem => NSColor::systemRedColor(),
            _ => NSColor::labelColor(),
        }
    }

    pub fn background(self) -> Option<Retained<NSColor>> {
        let tint = match self {
            Look::Risk | Look::Removed => NSColor::systemRedColor(),
            Look::Added => NSColor::systemGreenColor(),
            Look::Gap => NSColor::systemOrangeColor(),
            _ => return None,
        };
        Some(tint.colorWithAlphaComponent(0.22))
    }
}

/// Plain text that wraps at `widest`. Nothing in the dialog is ever parsed as markup.
pub fn label(text: &str, look: Look, widest: f64) -> Retained<NSTextField> {
    let (label, background) =
        (NSTextField::wrappingLabelWithString(&NSString::new(), main_thread()), look.background());
    label.setTranslatesAutoresizingMaskIntoConstraints(true);
    label.setFont(Some(&look.font()));
    label.setTextColor(Some(&look.colour()));
    label.setBackgroundColor(background.as_deref());
    label.setDrawsBackground(background.is_some());
    label.setAlignment(NSTextAlignment::Left);
    label.setBaseWritingDirection(NSWritingDirection::LeftToRight);
    // A glyph with a tower of accents must not draw over the next row.
    label.setClipsToBounds(true);
    rewrite(&label, text, widest);
    label
}

/// Changes a label's text, and its size to fit.
pub fn rewrite(label: &NSTextField, text: &str, widest: f64) {
    label.setStringValue(&NSString::from_str(text));
    let size = label.cell().map_or(NSSize::ZERO, |cell| cell.cellSizeForBounds(frame(widest, BOUNDLESS)));
    label.setFrameSize(NSSize::new(size.width.ceil().min(widest), size.height.ceil()));
}

/// A label that is exactly `width` wide.
pub fn block(text: &str, look: Look, width: f64) -> Retained<NSTextField> {
    let block = label(text, look, width);
    set_width(&block, width);
    block
}

pub fn words(text: &str, look: Look) -> View {
    held(&label(text, look, WIDTH))
}

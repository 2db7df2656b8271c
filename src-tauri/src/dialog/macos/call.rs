//! The part of the dialog that shows the call: what fits, or all of it a page at a time.

use countersign_inbox::dialog::MORE_BELOW;
use countersign_inbox::view::{Room, Row};
use objc2::MainThreadOnly;
use objc2::rc::Retained;
use objc2_app_kit::{NSBorderType, NSColor, NSScrollView, NSScrollerStyle};
use objc2_foundation::NSPoint;

use super::controls::on_scroll;
use super::views::{Look, View, WIDTH, column, frame, height_of, held, main_thread, stack, width_of, words};
use super::{panel, rows};

/// About what the dialog's other rows take, with its lists closed.
const HEIGHT_AROUND: f64 = 330.0;
const MARGIN: f64 = 10.0;
const BORDERS: f64 = 2.0;
const SCROLL_BAR: f64 = 18.0;
const ROW_WIDTH: f64 = WIDTH - BORDERS - SCROLL_BAR - 2.0 * MARGIN;

pub struct CallPane {
    pub root: View,
    scroller: Retained<NSScrollView>,
}

/// What the screen has room for.
pub fn room() -> Room {
    const SAMPLE: &str = "01234567890123456789";
    let sample = words(SAMPLE, Look::Value);
    let columns = ROW_WIDTH * SAMPLE.len() as f64 / width_of(&sample).max(1.0);
    // Lines break between words, a little before their end.
    Room::new(((panel::tallest() - HEIGHT_AROUND) / height_of(&sample).max(1.0)) as i32, columns as i32 - 4)
}

impl CallPane {
    /// No taller than `most`, with its note that there is more.
    pub fn new(rows: &[Row], most: f64) -> Self {
        let content = column(rows::views(rows, ROW_WIDTH), 0.0);
        stack(&content, 0.0, MARGIN);
        let needed = height_of(&content) + BORDERS;
        let more = (needed > most).then(|| words(MORE_BELOW, Look::Gap));
        let height = more.as_ref().map_or(needed, |more| (most - height_of(more) - 4.0).max(72.0));
        let scroller = NSScrollView::initWithFrame(NSScrollView::alloc(main_thread()), frame(WIDTH, height));
        scroller.setBorderType(NSBorderType::BezelBorder);
        scroller.setBackgroundColor(&NSColor::textBackgroundColor());
        // Its bar is always drawn when there is more to see.
        scroller.setHasVerticalScroller(true);
        scroller.setScrollerStyle(NSScrollerStyle::Legacy);
        scroller.setAutohidesScrollers(true);
        scroller.setDocumentView(Some(&content));
        if let Some(more) = more.clone() {
            on_scroll(&scroller, move |scroller| {
                more.setHidden(scroller.documentVisibleRect().max().y + MARGIN + BORDERS >= needed);
            });
        }
        Self { root: column([held(&scroller)].into_iter().chain(more), 4.0), scroller }
    }

    /// By a little less than the part in sight.
    pub fn scroll(&self, forward: bool) {
        let seen = self.scroller.documentVisibleRect();
        let step = seen.size.height * if forward { 0.85 } else { -0.85 };
        self.scroller.documentView().inspect(|content| content.scrollPoint(NSPoint::new(0.0, seen.origin.y + step)));
    }
}

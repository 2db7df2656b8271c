//! The part of the dialog that shows the call: what fits, or all of it a page at a time.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;
use std::sync::Arc;

use countersign_inbox::Waiting;
use countersign_inbox::dialog::{MORE_BELOW, PAGE_TURNS, SHOW_ALL};
use countersign_inbox::view::{CallView, Room, Row};
use gtk::prelude::*;

use super::{CONTENT_WIDTH, label, place, rows};

/// About what the dialog's other rows take, with its lists closed.
const HEIGHT_AROUND: i32 = 290;
const LEAST_HEIGHT: i32 = 36;
const BORDERS: i32 = 2;
/// On both sides of a row together.
const PADDING: i32 = 24;
/// The blank space under the last row.
const MARGIN: f64 = 8.0;

pub struct CallPane {
    pub root: gtk::Box,
    scroller: gtk::ScrolledWindow,
    holder: gtk::Box,
    /// Under the call, so that nothing in it covers any of the call.
    footer: gtk::Box,
    show_all: gtk::ToggleButton,
    turner: gtk::Box,
    place: gtk::Label,
    pages: OnceCell<Vec<Vec<Row>>>,
    page: Cell<usize>,
}

impl CallPane {
    pub fn new() -> Rc<Self> {
        let scroller =
            gtk::ScrolledWindow::builder().hscrollbar_policy(gtk::PolicyType::Never).overlay_scrolling(false);
        let pane = Self {
            root: gtk::Box::new(gtk::Orientation::Vertical, 4),
            scroller: scroller.build(),
            holder: gtk::Box::new(gtk::Orientation::Vertical, 0),
            footer: gtk::Box::builder().spacing(8).build(),
            show_all: gtk::ToggleButton::with_label(SHOW_ALL),
            turner: gtk::Box::builder().spacing(4).build(),
            place: gtk::Label::new(None),
            pages: OnceCell::new(),
            page: Cell::new(0),
        };
        let more = label(MORE_BELOW, &["more"]);
        more.set_valign(gtk::Align::Center);
        more.set_ellipsize(pango::EllipsizeMode::End);
        pane.scroller.style_context().add_class("call");
        pane.footer.style_context().add_class("compact");
        pane.scroller.add(&pane.holder);
        pane.turner.add(&pane.place);
        pane.footer.add(&pane.show_all);
        pane.footer.add(&more);
        pane.footer.pack_end(&pane.turner, false, false, 0);
        pane.root.add(&pane.scroller);
        pane.root.add(&pane.footer);
        // It keeps its room, so that scrolling moves nothing.
        more.set_child_visible(false);
        let follow = move |scroll: &gtk::Adjustment| {
            more.set_child_visible(scroll.value() + scroll.page_size() + MARGIN < scroll.upper());
        };
        pane.scroller.vadjustment().connect_changed(follow.clone());
        pane.scroller.vadjustment().connect_value_changed(follow);
        Rc::new(pane)
    }

    /// What the screen has room for, in the person's own font.
    pub fn room(&self) -> Room {
        const SAMPLE: &str = "0123456789";
        let sample = label(SAMPLE, &["value"]);
        self.holder.add(&sample);
        let (width, height) = sample.create_pango_layout(Some(SAMPLE)).pixel_size();
        self.holder.remove(&sample);
        let columns = (CONTENT_WIDTH - BORDERS - PADDING) * SAMPLE.len() as i32 / width.max(1);
        // Lines break between words, a little before their end.
        Room::new((place::tallest() - HEIGHT_AROUND) / height.max(1), columns - 4)
    }

    /// `on_change` runs whenever something else is on show.
    pub fn fill(self: &Rc<Self>, waiting: &Arc<Waiting>, view: CallView, on_change: impl Fn() + 'static) {
        self.show_all.set_visible(view.shortened);
        self.draw(waiting, &view);
        let (this, waiting) = (Rc::downgrade(self), waiting.clone());
        let turn = Rc::new(move |step: isize| {
            let Some(pane) = this.upgrade() else { return };
            pane.page.set(pane.page.get().saturating_add_signed(step));
            pane.draw(&waiting, &view);
            on_change();
        });
        for (name, step) in PAGE_TURNS {
            let (button, turn) = (gtk::Button::with_label(name), turn.clone());
            button.connect_clicked(move |_| turn(step));
            button.show();
            self.turner.add(&button);
        }
        self.show_all.connect_toggled(move |_| turn(0));
    }

    fn draw(&self, waiting: &Waiting, view: &CallView) {
        let pages = match self.show_all.is_active() {
            true => &self.pages.get_or_init(|| waiting.pages())[..],
            false => std::slice::from_ref(&view.rows),
        };
        self.page.set(self.page.get().min(pages.len() - 1));
        self.place.set_text(&format!("Page {} of {}", self.page.get() + 1, pages.len()));
        self.turner.set_visible(pages.len() > 1);
        for earlier in self.holder.children() {
            self.holder.remove(&earlier);
        }
        self.holder.add(&rows::column(&pages[self.page.get()]));
        self.scroller.vadjustment().set_value(0.0);
    }

    /// Takes the height that its rows need, or else what the screen has left beside the rest of `dialog`.
    ///
    /// The height is requested outright, since a window gives a scroller only its least when its content changes.
    pub fn fit(&self, dialog: &gtk::Widget) {
        let needed = self.holder.preferred_height_for_width(CONTENT_WIDTH - BORDERS).0 + BORDERS;
        let room = || {
            let around = place::height_of(dialog) - self.scroller.preferred_height().0;
            (place::tallest() - around).max(2 * LEAST_HEIGHT)
        };
        self.footer.set_visible(self.show_all.get_visible());
        let overflows = needed > room();
        self.footer.set_visible(self.show_all.get_visible() || overflows);
        self.scroller.set_height_request(needed.min(room()).max(LEAST_HEIGHT));
        self.scroller.set_vscrollbar_policy(if overflows {
            gtk::PolicyType::Always
        } else {
            gtk::PolicyType::External
        });
    }

    /// By a little less than the part in sight.
    pub fn scroll(&self, forward: bool) {
        let scroll = self.scroller.vadjustment();
        scroll.set_value(scroll.value() + scroll.page_size() * if forward { 0.85 } else { -0.85 });
    }
}

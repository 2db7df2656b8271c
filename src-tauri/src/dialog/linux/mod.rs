//! The dialog in GTK: one window for the whole queue, which never takes the keyboard by itself.

mod call;
mod card;
mod editor;
mod form;
mod keys;
mod memory;
mod options;
mod place;
mod rows;
mod wayland;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use countersign_inbox::dialog::TITLE;
use countersign_inbox::queue::Position;
use gtk::gdk_pixbuf::{Colorspace, Pixbuf};
use gtk::prelude::*;
use gtk::{gdk, glib};

use self::card::Card;
use self::form::Form;
use super::Notice;
use crate::controller::{Controller, Input};

const WIDTH: i32 = 700;
const MARGIN: i32 = 18;
const CONTENT_WIDTH: i32 = WIDTH - 2 * MARGIN;
const FAILURE_TITLE: &str = "Countersign cannot start";

const STYLE: &str = "
    .headline { font-size: 130%; font-weight: bold; }
    .quiet, .name, .aside, .keys { color: alpha(@theme_fg_color, 0.72); }
    .keys { font-size: 88%; }
    .call { background: @theme_base_color; border: 1px solid alpha(@theme_fg_color, 0.18); border-radius: 6px; }
    .call separator { background: alpha(@theme_fg_color, 0.18); }
    .call textview, .call textview text { background: transparent; }
    .row { padding: 0 12px; }
    .value, .row label { font-family: monospace; }
    .row .text { color: @theme_text_color; }
    .row.fact .name, .row.quote label, .row.aside .text, .row.gap .text { font-family: inherit; }
    .row.aside .text { color: inherit; font-style: italic; }
    .row.prose .text { font-family: inherit; }
    .prose { padding-top: 3px; }
    .subject, .heading { font-weight: bold; }
    .fact .name { padding-top: 1px; }
    .fact, .quote { padding-top: 4px; }
    .argument { padding-top: 1px; padding-bottom: 1px; }
    .added { background: alpha(#2ec25e, 0.14); }
    .removed { background: alpha(#f65151, 0.14); }
    .gap { font-style: italic; background: alpha(@warning_color, 0.25); }
    .more { font-weight: bold; background: alpha(@warning_color, 0.3); border-radius: 3px; padding: 1px 6px; }
    .compact button { min-height: 0; min-width: 0; padding: 3px 8px; }
    .task { padding: 0; min-height: 0; border: 0; }
    .risk { font-weight: bold; background: alpha(@error_color, 0.16); border: 1px solid alpha(@error_color, 0.6); border-radius: 10px; padding: 1px 9px; }
    .floating { border: 1px solid alpha(@theme_fg_color, 0.4); }
    .problem { color: @error_color; font-weight: bold; }
";

thread_local! {
    static OPEN: RefCell<Option<Dialog>> = const { RefCell::new(None) };
}

struct Dialog {
    frame: Frame,
    card: Rc<Card>,
}

/// The window, which stays while cards come and go.
struct Frame {
    window: gtk::Window,
    content: gtk::Box,
    _click: Option<gtk::GestureMultiPress>,
}

fn shown_card() -> Option<Rc<Card>> {
    OPEN.with_borrow(|open| open.as_ref().map(|dialog| dialog.card.clone()))
}

pub fn has_display() -> bool {
    if !gtk::is_initialized() {
        wayland::choose_backend();
    }
    gtk::init().is_ok()
}

/// Loads the dialog's style.
pub fn set_up() {
    let style = gtk::CssProvider::new();
    if let (Ok(()), Some(screen)) = (style.load_from_data(STYLE.as_bytes()), gdk::Screen::default()) {
        gtk::StyleContext::add_provider_for_screen(&screen, &style, gtk::STYLE_PROVIDER_PRIORITY_APPLICATION);
    }
}

/// Shows `position`, or closes the dialog if there is none.
pub fn draw(position: Option<Position>, notice: Notice, controller: &Controller) {
    let open = OPEN.take();
    let Some(position) = position else {
        // Hiding it would not do: the desktop gives the keyboard back to a window that has had it.
        if let Some(dialog) = open {
            destroy(&dialog.frame.window);
        }
        return;
    };
    let dialog = match open {
        Some(dialog) if Arc::ptr_eq(&dialog.card.waiting, &position.waiting) => dialog,
        Some(Dialog { frame, card }) => {
            frame.content.remove(&card.form.root);
            Dialog::fill(frame, &position, controller)
        }
        None => Dialog::fill(Frame::new(controller), &position, controller),
    };
    dialog.card.set_place(position.number, position.total);
    if !dialog.frame.window.is_visible() {
        place::put(&dialog.frame.window);
        dialog.frame.window.show();
    }
    match notice {
        Notice::None => {}
        Notice::Summoned => {
            dialog.card.rearm();
            dialog.frame.window.present();
            wayland::take_keyboard(&dialog.frame.window);
        }
        Notice::NotStored(why) => dialog.card.report(&why),
    }
    OPEN.set(Some(dialog));
}

impl Dialog {
    fn fill(frame: Frame, position: &Position, controller: &Controller) -> Self {
        let form = Form::new();
        frame.content.pack_start(&form.root, true, true, 0);
        // Within the window only: a stray key lands in the text field, not on a button.
        form.reason.grab_focus();
        let card = Card::new(form, position.waiting.clone(), controller, frame.window.is_visible());
        Self { frame, card }
    }
}

impl Frame {
    fn new(controller: &Controller) -> Self {
        let (window, content) = (new_window(controller), gtk::Box::new(gtk::Orientation::Vertical, 0));
        let click = wayland::float(&window);
        if click.is_some() {
            let title_bar = gtk::HeaderBar::builder().title(TITLE).show_close_button(true).decoration_layout(":close");
            content.add(&title_bar.build());
            content.style_context().add_class("floating");
        }
        content.set_width_request(WIDTH);
        window.add(&content);
        content.show_all();
        Self { window, content, _click: click }
    }
}

fn new_window(controller: &Controller) -> gtk::Window {
    let window = gtk::Window::builder()
        .title(TITLE)
        .type_hint(gdk::WindowTypeHint::Dialog)
        .resizable(false)
        .focus_on_map(false)
        .build();
    window.set_keep_above(true);
    window.stick();
    window.set_icon(Some(&icon()));
    // The delay counts from when the person can see it, which includes coming back from being minimised.
    window.connect_map_event(|_, _| {
        shown_card().inspect(Card::rearm);
        glib::Propagation::Proceed
    });
    let closed = controller.clone();
    window.connect_delete_event(move |_, _| {
        closed.send(Input::DialogClosed);
        glib::Propagation::Stop
    });
    keys::listen(&window, controller);
    window
}

fn icon() -> Pixbuf {
    let image = &crate::tray::IDLE;
    let (pixels, width, height) = (glib::Bytes::from(image.rgba()), image.width() as i32, image.height() as i32);
    Pixbuf::from_bytes(&pixels, Colorspace::Rgb, true, 8, width, height, 4 * width)
}

fn destroy(window: &gtk::Window) {
    // SAFETY: GTK's caution is against using a widget after this, and the caller drops the last handle.
    #[allow(unsafe_code)]
    unsafe {
        window.destroy();
    }
}

/// Plain text. Nothing in the dialog is ever parsed as markup.
fn label(text: &str, classes: &[&str]) -> gtk::Label {
    let label = gtk::Label::builder().label(text).xalign(0.0).yalign(0.0).build();
    classes.iter().for_each(|class| label.style_context().add_class(class));
    label
}

/// `narrowest` is in characters. Without it GTK would try a line for each one, which is slow.
fn wrapping(label: gtk::Label, narrowest: usize) -> gtk::Label {
    label.set_line_wrap(true);
    label.set_line_wrap_mode(pango::WrapMode::WordChar);
    label.set_width_chars(narrowest as i32);
    // It asks for no more than that, so that no text widens the dialog.
    label.set_max_width_chars(narrowest as i32);
    label
}

/// For when the app cannot start and there is no notification service to say so.
pub fn report_failure(why: &str) {
    if has_display() {
        let (kind, buttons) = (gtk::MessageType::Error, gtk::ButtonsType::Close);
        let message = gtk::MessageDialog::new(None::<&gtk::Window>, gtk::DialogFlags::empty(), kind, buttons, why);
        message.set_title(FAILURE_TITLE);
        message.accessible().inspect(|accessible| accessible.set_name(FAILURE_TITLE));
        let unread = message.clone();
        glib::timeout_add_local_once(Duration::from_secs(30), move || unread.close());
        message.run();
    }
}

//! The next dialog, made ahead so that its request does not wait for the theme.

use std::cell::RefCell;

use gtk::prelude::*;

use super::Frame;
use super::form::Form;
use crate::controller::Controller;

thread_local! {
    /// Never one that has been shown: the desktop would give the keyboard to a window that has had it.
    static SPARE: RefCell<Option<(Frame, Form)>> = const { RefCell::new(None) };
}

pub fn take(controller: &Controller) -> (Frame, Form) {
    SPARE.take().unwrap_or_else(|| Frame::new(controller).with_new_form())
}

/// Lays out no text: that would save the first dialog 3 ms, and cost an app that is never asked 3 MB.
pub fn prepare_first(controller: &Controller) {
    let (frame, form) = take(controller);
    choose_fonts(frame.window.upcast_ref());
    keep(frame, form);
}

/// For after a dialog, when the fonts are in memory anyway.
pub fn prepare_next(controller: &Controller) {
    let (frame, form) = take(controller);
    form.reason();
    // Measuring makes GTK work out each control's style, and load its icons.
    frame.window.preferred_size();
    keep(frame, form);
}

/// Works out each control's style and searches the installed fonts for it, but opens none.
fn choose_fonts(widget: &gtk::Widget) {
    let text = widget.pango_context();
    text.font_description().and_then(|font| text.load_font(&font));
    if let Some(container) = widget.downcast_ref::<gtk::Container>() {
        container.forall(choose_fonts);
    }
}

fn keep(frame: Frame, form: Form) {
    SPARE.set(Some((frame, form)));
    #[cfg(target_env = "gnu")]
    return_freed_memory();
}

/// The C library keeps what was freed amid its heap, and the app may now idle for days.
#[cfg(target_env = "gnu")]
#[allow(unsafe_code)]
fn return_freed_memory() {
    // SAFETY: this is glibc's signature, and the function may be called at any time.
    unsafe extern "C" {
        safe fn malloc_trim(pad: usize) -> std::ffi::c_int;
    }
    malloc_trim(0);
}

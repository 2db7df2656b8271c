//! Keeps the dialog safe on Wayland, where a plain window cannot stay on top, and gets the keyboard whenever the compositor likes.
//!
//! A layer surface has a say in both. GNOME has no layers, and honours an X11 window's wishes through XWayland.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int};
use std::sync::LazyLock;

use gtk::ffi::GtkWindow;
use gtk::prelude::*;
use gtk::{gdk, glib};
use libloading::Library;

const OVERLAY_LAYER: c_int = 3;
const BOTTOM_EDGE: c_int = 3;
const KEYBOARD_AT_ONCE: c_int = 1;
const KEYBOARD_ON_CLICK: c_int = 2;
const NAMESPACE: &CStr = c"countersign";

/// Loaded only on Wayland, so that an X11 desktop need not have it.
static LAYERS: LazyLock<Option<Layers>> =
    LazyLock::new(|| std::env::var_os("WAYLAND_DISPLAY").and_then(|_| Layers::load()));

struct Layers {
    is_supported: unsafe extern "C" fn() -> c_int,
    init_for_window: unsafe extern "C" fn(*mut GtkWindow),
    set_namespace: unsafe extern "C" fn(*mut GtkWindow, *const c_char),
    set_layer: unsafe extern "C" fn(*mut GtkWindow, c_int),
    set_anchor: unsafe extern "C" fn(*mut GtkWindow, c_int, c_int),
    set_margin: unsafe extern "C" fn(*mut GtkWindow, c_int, c_int),
    set_keyboard_mode: unsafe extern "C" fn(*mut GtkWindow, c_int),
    _library: Library,
}

impl Layers {
    fn load() -> Option<Self> {
        // SAFETY: the types are those of gtk-layer-shell.h, and the library stays loaded beside its functions.
        unsafe {
            let library = Library::new("libgtk-layer-shell.so.0").ok()?;
            Some(Self {
                is_supported: *library.get(c"gtk_layer_is_supported").ok()?,
                init_for_window: *library.get(c"gtk_layer_init_for_window").ok()?,
                set_namespace: *library.get(c"gtk_layer_set_namespace").ok()?,
                set_layer: *library.get(c"gtk_layer_set_layer").ok()?,
                set_anchor: *library.get(c"gtk_layer_set_anchor").ok()?,
                set_margin: *library.get(c"gtk_layer_set_margin").ok()?,
                set_keyboard_mode: *library.get(c"gtk_layer_set_keyboard_mode").ok()?,
                _library: library,
            })
        }
    }

    fn in_use() -> Option<&'static Self> {
        // SAFETY: GTK has been started, and this is its thread.
        LAYERS.as_ref().filter(|layers| unsafe { (layers.is_supported)() } != 0)
    }

    fn set_keyboard(&self, window: &gtk::Window, mode: c_int) {
        // SAFETY: the window is alive, and is a layer surface whenever layers are in use.
        unsafe { (self.set_keyboard_mode)(window.as_ptr(), mode) }
    }
}

/// Before GTK starts.
pub fn choose_backend() {
    let is_gnome = std::env::var("XDG_CURRENT_DESKTOP").is_ok_and(|desktops| desktops.contains("GNOME"));
    if is_gnome || LAYERS.is_none() {
        gdk::set_allowed_backends("x11,wayland");
    }
}

/// Makes `window` a layer surface, if there are such here. It then has no title bar, and no keyboard until it is clicked.
pub fn float(window: &gtk::Window) -> Option<gtk::GestureMultiPress> {
    let layers = Layers::in_use()?;
    // SAFETY: the window is alive and not yet realised, and the library copies the name.
    unsafe {
        (layers.init_for_window)(window.as_ptr());
        (layers.set_namespace)(window.as_ptr(), NAMESPACE.as_ptr());
        (layers.set_layer)(window.as_ptr(), OVERLAY_LAYER);
        (layers.set_anchor)(window.as_ptr(), BOTTOM_EDGE, true.into());
        (layers.set_margin)(window.as_ptr(), BOTTOM_EDGE, super::place::margin());
    }
    // Once it has the keyboard, a click elsewhere may take that away again.
    window.connect_focus_in_event(|window, _| {
        layers.set_keyboard(window, KEYBOARD_ON_CLICK);
        glib::Propagation::Proceed
    });
    let (click, clicked) = (gtk::GestureMultiPress::new(window), window.downgrade());
    click.set_propagation_phase(gtk::PropagationPhase::Capture);
    click.connect_pressed(move |_, _, _, _| clicked.upgrade().iter().for_each(take_keyboard));
    Some(click)
}

pub fn take_keyboard(window: &gtk::Window) {
    Layers::in_use().filter(|_| !window.is_active()).inspect(|layers| layers.set_keyboard(window, KEYBOARD_AT_ONCE));
}

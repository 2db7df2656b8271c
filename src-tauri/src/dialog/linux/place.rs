//! Where the dialog is on the screen. Its foot stays put, and it grows upwards.

use std::cell::Cell;

use countersign_inbox::dialog::foot_margin;
use gtk::gdk;
use gtk::prelude::*;

use super::WIDTH;

const TITLE_BAR: i32 = 40;
/// A window that goes this far sideways was dragged there, and its foot stays where it is left.
const LEAST_DRAG: i32 = 8;

fn work_area() -> gdk::Rectangle {
    let monitor = gdk::Display::default().and_then(|display| display.primary_monitor().or_else(|| display.monitor(0)));
    monitor.map_or_else(|| gdk::Rectangle::new(0, 0, 1024, 768), |monitor| monitor.workarea())
}

pub fn margin() -> i32 {
    foot_margin(work_area().height())
}

/// The most that the window's content may take.
pub fn tallest() -> i32 {
    work_area().height() - margin() - TITLE_BAR
}

pub fn height_of(content: &gtk::Widget) -> i32 {
    content.preferred_height_for_width(WIDTH).0
}

/// Before it is first shown. Desktops resize a window from its top, so it is moved after each change of height.
pub fn put(window: &gtk::Window) {
    let (area, first_height) = (work_area(), height_of(window.upcast_ref()));
    let corner = (area.x() + (area.width() - WIDTH) / 2, area.y() + area.height() - margin());
    window.set_gravity(gdk::Gravity::Static);
    window.move_(corner.0, corner.1 - first_height);
    let (corner, last_height) = (Cell::new(corner), Cell::new(first_height));
    window.connect_configure_event(move |window, change| {
        let ((x, y), height, (left, foot)) = (change.position(), change.size().1 as i32, corner.get());
        if last_height.replace(height) != height {
            window.move_(left, foot - height);
        } else if (x - left).abs() > LEAST_DRAG {
            corner.set((x, y + height));
        }
        false
    });
}

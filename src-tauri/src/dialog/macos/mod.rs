//! The dialog in AppKit: one panel for the whole queue, which never takes the keyboard by itself.

// Defining classes and naming their methods cannot be checked by the compiler.
#![allow(unsafe_code)]

mod call;
mod card;
mod controls;
mod editor;
mod heading;
mod memory;
mod options;
mod panel;
mod rows;
mod views;
mod words;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use countersign_inbox::queue::Position;
use objc2::rc::Retained;
use objc2::runtime::AnyObject;
use objc2_app_kit::{NSAlert, NSApplication, NSApplicationActivationPolicy};
use objc2_foundation::NSString;

use self::card::Card;
use self::panel::Panel;
use self::views::main_thread;
use super::Notice;
use crate::controller::Controller;

thread_local! {
    static OPEN: RefCell<Option<Dialog>> = const { RefCell::new(None) };
}

struct Dialog {
    panel: Retained<Panel>,
    card: Rc<Card>,
}

#[link(name = "CoreGraphics", kind = "framework")]
unsafe extern "C" {
    fn CGSessionCopyCurrentDictionary() -> *mut AnyObject;
}

pub fn has_display() -> bool {
    // SAFETY: it gives null outside a graphical session, else a dictionary that is ours to release.
    unsafe { Retained::from_raw(CGSessionCopyCurrentDictionary()) }.is_some()
}

/// AppKit needs nothing before the first dialog.
pub fn set_up() {}

fn shown_card() -> Option<Rc<Card>> {
    OPEN.with_borrow(|open| open.as_ref().map(|dialog| dialog.card.clone()))
}

/// Shows `position`, or closes the dialog if there is none.
pub fn draw(position: Option<Position>, notice: Notice, controller: &Controller) {
    let open = OPEN.take();
    let Some(position) = position else {
        open.into_iter().for_each(|dialog| dialog.panel.close());
        return;
    };
    let dialog = match open {
        Some(dialog) if Arc::ptr_eq(&dialog.card.waiting, &position.waiting) => dialog,
        Some(Dialog { panel, card }) => {
            // First, so that nothing which the change of views sets off can answer the earlier request.
            drop(card);
            Dialog::fill(panel, &position, controller)
        }
        None => Dialog::fill(Panel::new(controller), &position, controller),
    };
    dialog.card.pager.set_place(position.number, position.total);
    match notice {
        Notice::None => {}
        Notice::Summoned => {
            dialog.card.rearm();
            dialog.panel.makeKeyAndOrderFront(None);
        }
        Notice::NotStored(why) => dialog.card.report(&why),
    }
    OPEN.set(Some(dialog));
}

impl Dialog {
    fn fill(panel: Retained<Panel>, position: &Position, controller: &Controller) -> Self {
        let card = Card::new(position.waiting.clone(), controller, panel.isVisible());
        card.pager.set_place(position.number, position.total);
        panel.fill(&card.root);
        panel.setInitialFirstResponder(Some(&card.reason));
        panel.makeFirstResponder(Some(&card.reason));
        panel.orderFrontRegardless();
        card.rearm();
        Self { panel, card }
    }
}

/// For when the app cannot start.
pub fn report_failure(why: &str) {
    if has_display() {
        let app = NSApplication::sharedApplication(main_thread());
        app.setActivationPolicy(NSApplicationActivationPolicy::Accessory);
        #[allow(deprecated)] // Its successor needs macOS 14.
        app.activateIgnoringOtherApps(true);
        let alert = NSAlert::new(main_thread());
        alert.setMessageText(&NSString::from_str("Countersign cannot start"));
        alert.setInformativeText(&NSString::from_str(why));
        alert.runModal();
    }
}

//! A floating panel that takes the keyboard only when the person clicks it, and never activates the app.

use countersign_core::message::Choice;
use countersign_inbox::dialog::{ANSWERS, TITLE, foot_margin, key_of};
use objc2::rc::Retained;
use objc2::runtime::{AnyObject, NSObject, NSObjectProtocol, ProtocolObject};
use objc2::{DefinedClass, MainThreadOnly, define_class, msg_send};
use objc2_app_kit::{
    NSBackingStoreType, NSEvent, NSEventModifierFlags, NSEventType, NSModalPanelWindowLevel, NSPanel, NSScreen, NSView,
    NSWindow, NSWindowAnimationBehavior, NSWindowCollectionBehavior, NSWindowDelegate, NSWindowStyleMask,
};
use objc2_foundation::{NSArray, NSNotification, NSPoint, NSRect, NSString};

use super::shown_card;
use super::views::{WIDTH, frame, main_thread};
use crate::controller::{Controller, Input};

const TITLE_BAR: f64 = 30.0;
const PAGE_UP: u16 = 0x74;
const PAGE_DOWN: u16 = 0x79;

define_class!(
    // SAFETY: NSPanel asks nothing of a subclass, and each method has its declared type.
    #[unsafe(super(NSPanel))]
    #[thread_kind = MainThreadOnly]
    #[ivars = Retained<Delegate>]
    pub struct Panel;

    impl Panel {
        /// The Escape key.
        #[unsafe(method(cancelOperation:))]
        fn cancel(&self, _sender: Option<&AnyObject>) {
            self.ivars().ivars().send(Input::DialogClosed);
        }

        /// The text field would keep the keys that scroll.
        #[unsafe(method(sendEvent:))]
        fn send_event(&self, event: &NSEvent) {
            match (event.r#type() == NSEventType::KeyDown).then(|| event.keyCode()) {
                Some(key @ (PAGE_UP | PAGE_DOWN)) => shown_card().iter().for_each(|card| card.scroll(key == PAGE_DOWN)),
                Some(_) if answer_of(event).is_some() => {
                    // A key that is held would answer each request in turn.
                    if let (Some(card), Some(choice), false) = (shown_card(), answer_of(event), event.isARepeat()) {
                        card.press(choice);
                    }
                }
                // SAFETY: the method that this one overrides.
                _ => unsafe { msg_send![super(self), sendEvent: event] },
            }
        }
    }
);

define_class!(
    /// Not the panel itself: a window passes some messages on to its delegate, and would pass them to itself for ever.
    // SAFETY: NSObject asks nothing of a subclass, and each method has its declared type.
    #[unsafe(super(NSObject))]
    #[thread_kind = MainThreadOnly]
    #[ivars = Controller]
    pub struct Delegate;

    unsafe impl NSObjectProtocol for Delegate {}

    unsafe impl NSWindowDelegate for Delegate {
        #[unsafe(method(windowShouldClose:))]
        fn should_close(&self, _sender: &NSWindow) -> bool {
            self.ivars().send(Input::DialogClosed);
            false
        }

        /// The delay counts from when the person can see it, which includes unlocking the screen.
        #[unsafe(method(windowDidChangeOcclusionState:))]
        fn was_covered_or_uncovered(&self, _notification: &NSNotification) {
            shown_card().inspect(|card| card.rearm());
        }
    }
);

impl Panel {
    pub fn new(controller: &Controller) -> Retained<Self> {
        let delegate = Delegate::alloc(main_thread()).set_ivars(controller.clone());
        // SAFETY: this is NSObject's own initializer.
        let delegate: Retained<Delegate> = unsafe { msg_send![super(delegate), init] };
        // A window does not keep its delegate alive.
        let this = Self::alloc(main_thread()).set_ivars(delegate);
        let style = NSWindowStyleMask::Titled | NSWindowStyleMask::Closable | NSWindowStyleMask::NonactivatingPanel;
        let (content, backing) = (frame(WIDTH, 100.0), NSBackingStoreType::Buffered);
        // SAFETY: this is NSPanel's own initializer.
        let panel: Retained<Self> = unsafe {
            msg_send![super(this), initWithContentRect: content, styleMask: style, backing: backing, defer: false]
        };
        // SAFETY: `Retained` releases it, so closing must not.
        unsafe { panel.setReleasedWhenClosed(false) };
        panel.setTitle(&NSString::from_str(TITLE));
        panel.setDelegate(Some(ProtocolObject::from_ref(&**panel.ivars())));
        panel.setFloatingPanel(true);
        panel.setLevel(NSModalPanelWindowLevel);
        panel.setCollectionBehavior(
            NSWindowCollectionBehavior::CanJoinAllSpaces | NSWindowCollectionBehavior::FullScreenAuxiliary,
        );
        panel.setHidesOnDeactivate(false);
        panel.setCanHide(false);
        panel.setBecomesKeyOnlyIfNeeded(false);
        panel.setAutorecalculatesKeyViewLoop(true);
        // The delay must not run while it is still fading in.
        panel.setAnimationBehavior(NSWindowAnimationBehavior::None);
        panel
    }

    pub fn fill(&self, content: &NSView) {
        if !self.isVisible() {
            let area = work_area();
            self.setFrameOrigin(NSPoint::new(
                area.mid().x - content.frame().size.width / 2.0,
                area.origin.y + margin(),
            ));
        }
        fit(self, content);
        self.contentView().inspect(|holder| holder.setSubviews(&NSArray::from_slice(&[content])));
    }
}

fn answer_of(key: &NSEvent) -> Option<Choice> {
    let (held, wanted) = (key.modifierFlags(), NSEventModifierFlags::Option | NSEventModifierFlags::Command);
    let has_only_those =
        held.contains(wanted) && !held.intersects(NSEventModifierFlags::Control | NSEventModifierFlags::Shift);
    let letter = key.charactersIgnoringModifiers()?.to_string().to_uppercase();
    ANSWERS.into_iter().find(|choice| has_only_those && letter == key_of(*choice).to_string())
}

fn work_area() -> NSRect {
    NSScreen::mainScreen(main_thread()).map_or(frame(1280.0, 720.0), |screen| screen.visibleFrame())
}

fn margin() -> f64 {
    foot_margin(work_area().size.height as i32).into()
}

/// The most that the panel's content may take.
pub fn tallest() -> f64 {
    work_area().size.height - margin() - TITLE_BAR
}

/// Its foot stays where it is, so that the answers do.
pub fn fit(window: &NSWindow, content: &NSView) {
    let size = window.frameRectForContentRect(content.frame()).size;
    window.setFrame_display(NSRect::new(window.frame().origin, size), true);
}

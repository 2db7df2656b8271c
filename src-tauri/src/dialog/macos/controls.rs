//! Buttons and timers that run a closure.

use std::ptr;
use std::time::Duration;

use objc2::ffi::{OBJC_ASSOCIATION_RETAIN_NONATOMIC, objc_setAssociatedObject};
use objc2::rc::{Retained, Weak};
use objc2::runtime::{AnyObject, NSObject};
use objc2::{DefinedClass, MainThreadOnly, Message, define_class, msg_send, sel};
use objc2_app_kit::{
    NSAccessibility, NSBezelStyle, NSButton, NSButtonType, NSControl, NSControlStateValueOn,
    NSControlTextDidChangeNotification, NSPopUpButton, NSScrollView, NSTextField, NSView,
    NSViewBoundsDidChangeNotification,
};
use objc2_foundation::{NSNotificationCenter, NSRect, NSRunLoop, NSRunLoopCommonModes, NSString, NSTimer};

use super::views::main_thread;

define_class!(
    // SAFETY: NSObject asks nothing of a subclass. Controls, timers and notifications all pass one object.
    #[unsafe(super(NSObject))]
    #[thread_kind = MainThreadOnly]
    #[ivars = Box<dyn Fn()>]
    struct Action;

    impl Action {
        #[unsafe(method(countersignAct:))]
        fn act(&self, _sender: Option<&AnyObject>) {
            // The closure may free the action's owner.
            let this = self.retain();
            (this.ivars())();
        }
    }
);

// By default the Tab key passes over buttons, unless the person has turned on keyboard navigation.
define_class!(
    // SAFETY: NSButton asks nothing of a subclass, and `canBecomeKeyView` has its declared type.
    #[unsafe(super(NSButton))]
    #[thread_kind = MainThreadOnly]
    struct Button;

    impl Button {
        #[unsafe(method(canBecomeKeyView))]
        fn can_become_key_view(&self) -> bool {
            is_usable(self)
        }
    }
);

define_class!(
    // SAFETY: as for `Button`.
    #[unsafe(super(NSPopUpButton))]
    #[thread_kind = MainThreadOnly]
    struct Chooser;

    impl Chooser {
        #[unsafe(method(canBecomeKeyView))]
        fn can_become_key_view(&self) -> bool {
            is_usable(self)
        }
    }
);

fn is_usable(control: &NSControl) -> bool {
    control.isEnabled() && !control.isHiddenOrHasHiddenAncestor()
}

impl Action {
    fn new(act: impl Fn() + 'static) -> Retained<Self> {
        let this = Self::alloc(main_thread()).set_ivars(Box::new(act));
        // SAFETY: this is NSObject's own initializer.
        unsafe { msg_send![super(this), init] }
    }

    /// One that lives as long as `owner`, since AppKit holds targets and observers only weakly.
    fn of<V: Message + AsRef<NSView> + 'static>(owner: &V, act: impl Fn(&V) + 'static) -> Retained<Self> {
        let weak = Weak::new(owner);
        let action = Self::new(move || weak.load().iter().for_each(|owner| act(owner)));
        let (owner, value) = (ptr::from_ref(owner).cast_mut().cast(), Retained::as_ptr(&action).cast_mut());
        // SAFETY: both are live objects, and the action's address is a key that nothing else uses.
        unsafe { objc_setAssociatedObject(owner, value.cast(), value.cast(), OBJC_ASSOCIATION_RETAIN_NONATOMIC) };
        action
    }
}

pub fn on_action<C: Message + AsRef<NSControl> + AsRef<NSView> + 'static>(control: &C, act: impl Fn(&C) + 'static) {
    let (action, control): (_, &NSControl) = (Action::of(control, act), control.as_ref());
    // SAFETY: the action has this method, and lives as long as the control.
    unsafe {
        control.setTarget(Some(&action));
        control.setAction(Some(sel!(countersignAct:)));
    }
}

pub fn on_scroll(scroller: &NSScrollView, act: impl Fn(&NSScrollView) + 'static) {
    let (action, clip) = (Action::of(scroller, act), scroller.contentView());
    clip.setPostsBoundsChangedNotifications(true);
    // SAFETY: the action has this method, and the centre forgets an observer that is freed.
    unsafe {
        let (centre, name) = (NSNotificationCenter::defaultCenter(), NSViewBoundsDidChangeNotification);
        centre.addObserver_selector_name_object(&action, sel!(countersignAct:), Some(name), Some(&clip));
    }
}

pub fn on_typing(field: &NSTextField, act: impl Fn(&NSTextField) + 'static) {
    let action = Action::of(field, act);
    // SAFETY: the action has this method, and the centre forgets an observer that is freed.
    unsafe {
        let (centre, name) = (NSNotificationCenter::defaultCenter(), NSControlTextDidChangeNotification);
        centre.addObserver_selector_name_object(&action, sel!(countersignAct:), Some(name), Some(field));
    }
}

/// It has no key equivalent, so Enter never presses it.
pub fn button(title: &str, kind: NSButtonType) -> Retained<NSButton> {
    // SAFETY: this is NSButton's own initializer, and the class has no fields.
    let button: Retained<Button> = unsafe { msg_send![Button::alloc(main_thread()), initWithFrame: NSRect::ZERO] };
    if kind != NSButtonType::Radio && kind != NSButtonType::Switch {
        button.setBezelStyle(NSBezelStyle::Push);
    }
    button.setButtonType(kind);
    button.setTitle(&NSString::from_str(title));
    button.sizeToFit();
    button.into_super()
}

pub fn push_button(title: &str, act: impl Fn(&NSButton) + 'static) -> Retained<NSButton> {
    let button = button(title, NSButtonType::MomentaryPushIn);
    on_action(&*button, act);
    button
}

pub fn is_on(button: &NSButton) -> bool {
    button.state() == NSControlStateValueOn
}

/// For the pointer and for VoiceOver.
pub fn set_name(view: &NSView, name: &str) {
    let name = NSString::from_str(name);
    view.setToolTip(Some(&name));
    view.setAccessibilityLabel(Some(&name));
}

pub fn chooser<T: Copy + PartialEq + 'static>(
    name: &str,
    options: Vec<(T, String)>,
    first: Option<T>,
    chosen: impl Fn(T) + 'static,
) -> Retained<NSPopUpButton> {
    // SAFETY: this is NSPopUpButton's own initializer, and the class has no fields.
    let chooser: Retained<Chooser> =
        unsafe { msg_send![Chooser::alloc(main_thread()), initWithFrame: NSRect::ZERO, pullsDown: false] };
    let chooser = chooser.into_super();
    options.iter().for_each(|(_, words)| chooser.addItemWithTitle(&NSString::from_str(words)));
    chooser.selectItemAtIndex(options.iter().position(|(option, _)| Some(*option) == first).unwrap_or(0) as isize);
    chooser.setEnabled(options.len() > 1);
    chooser.sizeToFit();
    set_name(&chooser, name);
    on_action(&*chooser, move |chooser| {
        options.get(chooser.indexOfSelectedItem() as usize).inspect(|(option, _)| chosen(*option));
    });
    chooser
}

/// Dropping it stops it.
pub struct Timer(Retained<NSTimer>);

impl Timer {
    pub fn once(delay: Duration, act: impl Fn() + 'static) -> Self {
        Self::start(delay, false, &Action::new(act))
    }

    pub fn every(delay: Duration, act: impl Fn() + 'static) -> Self {
        Self::start(delay, true, &Action::new(act))
    }

    fn start(delay: Duration, repeats: bool, action: &Action) -> Self {
        // SAFETY: the action has this method, the timer holds the action, and it fires on the main thread.
        unsafe {
            let (seconds, method) = (delay.as_secs_f64(), sel!(countersignAct:));
            let timer =
                NSTimer::timerWithTimeInterval_target_selector_userInfo_repeats(seconds, action, method, None, repeats);
            NSRunLoop::mainRunLoop().addTimer_forMode(&timer, NSRunLoopCommonModes);
            Self(timer)
        }
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        self.0.invalidate();
    }
}

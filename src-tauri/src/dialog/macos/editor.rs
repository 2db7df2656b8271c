//! Lets the person change a command before they allow it. The agent's stays in sight above.

use countersign_inbox::Waiting;
use countersign_inbox::amending::{EDIT, EDIT_PROMPT, EDIT_RUNS_ONCE};
use objc2::MainThreadOnly;
use objc2::rc::Retained;
use objc2_app_kit::{NSAutoresizingMaskOptions, NSBorderType, NSButton, NSButtonType, NSScrollView, NSTextView};
use objc2_foundation::{NSSize, NSString};

use super::controls::{button, is_on, on_action, set_name};
use super::views::{Look, View, WIDTH, column, frame, held, main_thread, words};

const HEIGHT: f64 = 88.0;

pub struct CommandEditor {
    pub root: View,
    pub toggle: Retained<NSButton>,
    field: Retained<NSTextView>,
}

impl CommandEditor {
    pub fn new() -> Self {
        let scroller = NSScrollView::initWithFrame(NSScrollView::alloc(main_thread()), frame(WIDTH, HEIGHT));
        scroller.setBorderType(NSBorderType::BezelBorder);
        scroller.setHasVerticalScroller(true);
        let inside = scroller.contentSize();
        let field = NSTextView::initWithFrame(NSTextView::alloc(main_thread()), frame(inside.width, inside.height));
        field.setVerticallyResizable(true);
        field.setMinSize(NSSize::new(0.0, inside.height));
        field.setMaxSize(NSSize::new(f64::MAX, f64::MAX));
        field.setAutoresizingMask(NSAutoresizingMaskOptions::ViewWidthSizable);
        field.setRichText(false);
        field.setAllowsUndo(true);
        field.setFont(Some(&Look::Value.font()));
        // Each of these would change what the shell reads.
        field.setAutomaticQuoteSubstitutionEnabled(false);
        field.setAutomaticDashSubstitutionEnabled(false);
        field.setAutomaticTextReplacementEnabled(false);
        field.setAutomaticSpellingCorrectionEnabled(false);
        field.setSmartInsertDeleteEnabled(false);
        set_name(&field, EDIT_PROMPT);
        scroller.setDocumentView(Some(&field));
        let root = column([held(&scroller), words(EDIT_RUNS_ONCE, Look::Plain)], 6.0);
        root.setHidden(true);
        Self { root, toggle: button(EDIT, NSButtonType::PushOnPushOff), field }
    }

    /// `changed` runs when it opens or closes, since the buttons then mean something new.
    pub fn fill(&self, waiting: &Waiting, changed: impl Fn() + 'static) {
        let command = NSString::from_str(waiting.editable_command().unwrap_or_default());
        let (root, field) = (self.root.clone(), self.field.clone());
        on_action(&*self.toggle, move |toggle| {
            root.setHidden(!is_on(toggle));
            field.setString(&command);
            changed();
            if let Some(window) = field.window().filter(|_| is_on(toggle)) {
                window.makeFirstResponder(Some(&field));
            }
        });
    }

    pub fn is_open(&self) -> bool {
        is_on(&self.toggle)
    }

    pub fn text(&self) -> Option<String> {
        self.is_open().then(|| self.field.string().to_string())
    }
}

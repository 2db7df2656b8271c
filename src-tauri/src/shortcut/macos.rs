//! A system hot key, which needs no permission to watch the keyboard. Keys are named by their place on a US keyboard.

use std::cell::RefCell;
use std::error::Error;

use global_hotkey::hotkey::{HotKey, Modifiers};
use global_hotkey::{GlobalHotKeyEvent, GlobalHotKeyManager, HotKeyState};

const UNUSABLE: &str = "use Control, Option or Command with a letter, a digit or a function key";

thread_local! {
    /// On the main thread.
    static HOLDER: RefCell<Holder> = const { RefCell::new(Holder { manager: None, held: None }) };
}

struct Holder {
    manager: Option<GlobalHotKeyManager>,
    held: Option<HotKey>,
}

pub struct Shortcut;

impl Shortcut {
    pub fn new(pressed: impl Fn() + Send + Sync + 'static) -> Self {
        GlobalHotKeyEvent::set_event_handler(Some(move |event: GlobalHotKeyEvent| {
            if event.state == HotKeyState::Pressed {
                pressed();
            }
        }));
        Self
    }

    /// If the new keys cannot be had, the earlier ones stay.
    pub fn set(&self, keys: Option<&str>) -> Result<(), Box<dyn Error>> {
        let is_usable = |keys: &HotKey| keys.mods.intersects(Modifiers::CONTROL | Modifiers::ALT | Modifiers::SUPER);
        let wanted = keys.map(|keys| keys.parse().ok().filter(is_usable).ok_or(UNUSABLE)).transpose()?;
        let held = dispatch2::run_on_main(|_| HOLDER.with_borrow_mut(|holder| holder.hold(wanted)));
        held.map_err(|_| "macOS or another program has these keys; choose others".into())
    }
}

impl Holder {
    fn hold(&mut self, wanted: Option<HotKey>) -> global_hotkey::Result<()> {
        if wanted == self.held {
            return Ok(());
        }
        // There can be only one at a time.
        let manager = match &mut self.manager {
            Some(manager) => manager,
            none => none.insert(GlobalHotKeyManager::new()?),
        };
        wanted.map_or(Ok(()), |keys| manager.register(keys))?;
        std::mem::replace(&mut self.held, wanted).map_or(Ok(()), |earlier| manager.unregister(earlier))
    }
}

//! A system hot key, which needs no permission to watch the keyboard. Keys are named by their place on a US keyboard.

use std::cell::RefCell;
use std::error::Error;

use global_hotkey::hotkey::{HotKey, Modifiers};
use global_hotkey::{GlobalHotKeyEvent, GlobalHotKeyManager, HotKeyState};

const UNUSABLE: &str = "use Control, Option or Command with a letter, a digit or a function key";

thread_local! {
    /// On the main thread. Dropping it gives its keys back.
    static HELD: RefCell<Option<(GlobalHotKeyManager, HotKey)>> = const { RefCell::new(None) };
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
        Ok(dispatch2::run_on_main(|_| hold(wanted))?)
    }
}

fn hold(wanted: Option<HotKey>) -> Result<(), &'static str> {
    let take = |keys| {
        let manager = GlobalHotKeyManager::new().and_then(|manager| manager.register(keys).map(|()| manager));
        manager.map(|manager| (manager, keys)).map_err(|_| "macOS or another program has these keys; choose others")
    };
    if HELD.with_borrow(|held| held.as_ref().map(|(_, keys)| *keys)) != wanted {
        HELD.set(wanted.map(take).transpose()?);
    }
    Ok(())
}

//! A hot key, held by a thread of its own that sleeps until the keys are pressed.

#![allow(unsafe_code)]

use std::error::Error;
use std::sync::{Arc, Mutex, PoisonError, mpsc};

use windows::Win32::Foundation::{LPARAM, WPARAM};
use windows::Win32::System::Threading::GetCurrentThreadId;
use windows::Win32::UI::Input::KeyboardAndMouse::{
    HOT_KEY_MODIFIERS, MOD_ALT, MOD_CONTROL, MOD_NOREPEAT, MOD_SHIFT, MOD_WIN, RegisterHotKey, UnregisterHotKey, VK_F1,
};
use windows::Win32::UI::WindowsAndMessaging::{GetMessageW, MSG, PostThreadMessageW, WM_HOTKEY, WM_QUIT};

use super::keys::{self, Key};

type Keys = (HOT_KEY_MODIFIERS, u32);

pub struct Shortcut {
    pressed: Arc<dyn Fn() + Send + Sync>,
    held: Mutex<Option<Held>>,
}

struct Held {
    keys: Keys,
    thread: u32,
}

impl Shortcut {
    pub fn new(pressed: impl Fn() + Send + Sync + 'static) -> Self {
        Self { pressed: Arc::new(pressed), held: Mutex::default() }
    }

    /// If the new keys cannot be had, the earlier ones stay.
    pub fn set(&self, keys: Option<&str>) -> Result<(), Box<dyn Error>> {
        let (wanted, mut held) =
            (keys.map(read).transpose()?, self.held.lock().unwrap_or_else(PoisonError::into_inner));
        if wanted != held.as_ref().map(|held| held.keys) {
            *held = wanted.map(|keys| Held::take(keys, self.pressed.clone())).transpose()?;
        }
        Ok(())
    }
}

impl Held {
    fn take(keys: Keys, pressed: Arc<dyn Fn() + Send + Sync>) -> Result<Self, &'static str> {
        let (taken, result) = mpsc::channel();
        // SAFETY: `message` is writable, and nothing else takes a pointer.
        std::thread::spawn(move || unsafe {
            let Ok(()) = RegisterHotKey(None, 0, keys.0 | MOD_NOREPEAT, keys.1) else { return };
            let (_, mut message) = (taken.send(GetCurrentThreadId()), MSG::default());
            while GetMessageW(&mut message, None, 0, 0).0 > 0 {
                if message.message == WM_HOTKEY {
                    pressed();
                }
            }
            let _ = UnregisterHotKey(None, 0);
        });
        result.recv().map(|thread| Self { keys, thread }).map_err(|_| "another program has these keys; choose others")
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        // SAFETY: the message carries no pointer.
        let _ = unsafe { PostThreadMessageW(self.thread, WM_QUIT, WPARAM(0), LPARAM(0)) };
    }
}

fn read(named: &str) -> Result<Keys, &'static str> {
    match keys::read(named, [MOD_CONTROL, MOD_ALT, MOD_SHIFT, MOD_WIN]) {
        Some((modifiers, Key::Character(only))) => Ok((modifiers, only.to_ascii_uppercase().into())),
        Some((modifiers, Key::Function(number))) => Ok((modifiers, u32::from(VK_F1.0) + number)),
        None => Err("use Ctrl, Alt or the Windows key with a letter, a digit or a function key"),
    }
}

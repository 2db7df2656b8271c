//! A key grab on a connection of its own. Its thread sleeps until the keys are pressed; the crates for this poll.

use std::error::Error;
use std::sync::{Arc, Mutex, PoisonError};

use x11rb::connection::Connection;
use x11rb::protocol::Event;
use x11rb::protocol::xproto::{ConnectionExt, GrabMode, Keycode, ModMask};
use x11rb::rust_connection::RustConnection;

use super::keys::{self, Key};

const ON_WAYLAND: &str = "on Wayland only the desktop can take keys; give `countersign-desktop --oldest` a shortcut in \
                          its keyboard settings";
const KEYSYM_F1: u32 = 0xffbe;

pub struct Shortcut {
    pressed: Arc<dyn Fn() + Send + Sync>,
    grabber: Mutex<Option<Grabber>>,
}

struct Grabber {
    connection: Arc<RustConnection>,
    root: u32,
    held: Option<(ModMask, Keycode)>,
}

impl Shortcut {
    pub fn new(pressed: impl Fn() + Send + Sync + 'static) -> Self {
        Self { pressed: Arc::new(pressed), grabber: Mutex::default() }
    }

    /// If the new keys cannot be had, the earlier ones stay.
    pub fn set(&self, keys: Option<&str>) -> Result<(), Box<dyn Error>> {
        let mut grabber = self.grabber.lock().unwrap_or_else(PoisonError::into_inner);
        if grabber.is_none() && keys.is_some() {
            *grabber = Some(Grabber::connect(self.pressed.clone())?);
        }
        grabber.as_mut().map_or(Ok(()), |grabber| grabber.hold(keys))
    }
}

impl Grabber {
    fn connect(pressed: Arc<dyn Fn() + Send + Sync>) -> Result<Self, Box<dyn Error>> {
        if std::env::var_os("WAYLAND_DISPLAY").is_some() {
            return Err(ON_WAYLAND.into());
        }
        let (connection, screen) = RustConnection::connect(None)?;
        let (root, connection) = (connection.setup().roots[screen].root, Arc::new(connection));
        let listening = connection.clone();
        std::thread::spawn(move || {
            while let Ok(event) = listening.wait_for_event() {
                if matches!(event, Event::KeyPress(_)) {
                    pressed();
                }
            }
        });
        Ok(Self { connection, root, held: None })
    }

    fn hold(&mut self, keys: Option<&str>) -> Result<(), Box<dyn Error>> {
        let wanted = keys.map(|keys| self.find(keys)).transpose()?;
        if wanted == self.held {
            return Ok(());
        }
        // Caps Lock and Num Lock count as modifiers.
        let locks = [ModMask::default(), ModMask::LOCK, ModMask::M2, ModMask::LOCK | ModMask::M2];
        if let Some((modifiers, key)) = wanted {
            for lock in locks {
                let grab =
                    self.connection.grab_key(false, self.root, modifiers | lock, key, GrabMode::ASYNC, GrabMode::ASYNC);
                grab?.check().map_err(|_| "another program has these keys; choose others")?;
            }
        }
        if let Some((modifiers, key)) = std::mem::replace(&mut self.held, wanted) {
            for lock in locks {
                self.connection.ungrab_key(key, self.root, modifiers | lock)?.check()?;
            }
        }
        Ok(())
    }

    fn find(&self, named: &str) -> Result<(ModMask, Keycode), Box<dyn Error>> {
        let (modifiers, keysym) = match keys::read(named, [ModMask::CONTROL, ModMask::M1, ModMask::SHIFT, ModMask::M4])
        {
            Some((modifiers, Key::Character(only))) => (modifiers, u32::from(only.to_ascii_lowercase())),
            Some((modifiers, Key::Function(number))) => (modifiers, KEYSYM_F1 + number),
            None => return Err("use Ctrl, Alt or Super with a letter, a digit or a function key".into()),
        };
        let (first, last) = (self.connection.setup().min_keycode, self.connection.setup().max_keycode);
        let layout = self.connection.get_keyboard_mapping(first, last - first + 1)?.reply()?;
        let mut by_key = (first..=last).zip(layout.keysyms.chunks(usize::from(layout.keysyms_per_keycode).max(1)));
        Ok((modifiers, by_key.find(|(_, keysyms)| keysyms.contains(&keysym)).ok_or("your keyboard has no such key")?.0))
    }
}

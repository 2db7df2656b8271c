//! A real Wayland compositor, Sway, in a window of the test's desktop, whose pointer and keyboard it takes.

use std::process::Command;

use tempfile::TempDir;

use crate::desktop::xdotool;
use crate::eventually;
use crate::process::{Running, folder_of_nobody, unprivileged};
use crate::world::write;

pub struct Compositor {
    _sway: Running,
    _folder: TempDir,
    socket: String,
    window: String,
}

impl Compositor {
    pub fn start() -> Self {
        let folder = folder_of_nobody();
        let (config, socket) = (folder.path().join("config"), folder.path().join("wayland-1"));
        write(&config, "xwayland disable\nfocus_follows_mouse no\n");
        let mut command = Command::new("sway");
        command.arg("--config").arg(config).env_clear().env("DISPLAY", std::env::var("DISPLAY").unwrap());
        command.env("XDG_RUNTIME_DIR", folder.path()).env("WLR_BACKENDS", "x11").env("WLR_RENDERER", "pixman");
        let mut sway = Running::start(unprivileged(&mut command));
        eventually("Sway", || {
            assert!(sway.is_running(), "Sway ended: {}", sway.err());
            socket.exists().then_some(())
        });
        // Its window has only the newer kind of title, which `xdotool search` does not read.
        let window = eventually("Sway's window", || {
            let windows = Running::start(Command::new("xwininfo").args(["-root", "-tree"])).end().out;
            Some(windows.lines().find(|line| line.contains("\"wlroots"))?.split_whitespace().next()?.to_owned())
        });
        xdotool(&["windowactivate", "--sync", &window]);
        Self { _sway: sway, socket: socket.display().to_string(), _folder: folder, window }
    }

    /// What makes a program its client.
    pub fn variables(&self) -> [(&str, &str); 2] {
        [("WAYLAND_DISPLAY", &self.socket), ("GDK_BACKEND", "wayland")]
    }

    /// From the middle of its screen.
    pub fn click(&self, right: i32, down: i32) {
        let (x, y) = ((512 + right).to_string(), (384 + down).to_string());
        xdotool(&["mousemove", "--window", &self.window, &x, &y, "sleep", "0.2", "click", "1"]);
    }
}

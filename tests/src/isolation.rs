//! Runs a test inside namespaces of its own, and inside a desktop of its own.

use std::path::Path;
use std::process::Command;

use crate::rig;

const INSIDE: &str = "COUNTERSIGN_TESTS_INSIDE";

/// Starts this test again under `wrapper`, where `body` then runs.
fn again_under(wrapper: &[&std::ffi::OsStr], body: impl FnOnce()) {
    if std::env::var_os(INSIDE).is_some() {
        return body();
    }
    let name = std::thread::current().name().unwrap().to_owned();
    let mut command = Command::new(rig("isolated"));
    command.args(wrapper).arg(std::env::current_exe().unwrap()).args([
        "--exact",
        &name,
        "--nocapture",
        "--test-threads=2",
    ]);
    let output = command.env(INSIDE, "1").output().unwrap();
    let said = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && said.contains("1 passed"), "{said}");
}

/// With loopback as the only network, and mounts of its own.
pub fn isolated(body: impl FnOnce()) {
    again_under(&[], body);
}

/// The same, where the user appears as root. Some agents pass over an administrator's file that root does not own.
pub fn isolated_as_root(body: impl FnOnce()) {
    if rustix::process::geteuid().is_root() {
        return isolated(body);
    }
    // Root has to own `/` too, so that is a new folder with all of the real one's entries.
    let entries = Vec::from_iter(std::fs::read_dir("/").unwrap().map(|entry| entry.unwrap().path()));
    let binds = entries.iter().flat_map(|entry| ["--dev-bind-try".as_ref(), entry.as_os_str(), entry.as_os_str()]);
    let as_root = "setpriv --ambient-caps=-all --inh-caps=-all bwrap --unshare-user --uid 0 --gid 0 --cap-add ALL";
    again_under(&Vec::from_iter(as_root.split(' ').map(std::ffi::OsStr::new).chain(binds)), body);
}

/// With a display, a window manager, a tray, notifications and a keyring, less the parts in `without`.
pub fn on_a_desktop(without: &[&str], body: impl FnOnce()) {
    // Desktops in different network namespaces would pick the same display number.
    let turn = std::fs::File::open(std::env::temp_dir()).unwrap();
    if std::env::var_os(INSIDE).is_none() {
        turn.lock().unwrap();
    }
    let (session, parts) = (rig("desktop-session"), without.join(","));
    again_under(&[session.as_os_str(), "--without".as_ref(), parts.as_ref()], || {
        // Set up writes there wherever the administrator needs no password.
        let scratch = tempfile::tempdir().unwrap();
        private_etc(scratch.path());
        body();
    });
}

/// A small disk at `folder`, inside an [`isolated`] test.
pub struct Disk<'a>(&'a Path);

impl<'a> Disk<'a> {
    pub fn mount(folder: &'a Path) -> Self {
        assert!(std::env::var_os(INSIDE).is_some());
        std::fs::create_dir_all(folder).unwrap();
        assert!(
            Command::new("mount")
                .args(["-t", "tmpfs", "-o", "size=8m", "tmpfs"])
                .arg(folder)
                .status()
                .unwrap()
                .success()
        );
        Self(folder)
    }

    /// Makes the root file system read-only, so that a program under test can write only to this disk.
    pub fn protect_the_rest(&self) {
        assert!(Command::new("mount").args(["-o", "remount,bind,ro", "/"]).status().unwrap().success());
    }

    pub fn fill(&self) {
        assert!(std::fs::write(self.0.join("filler"), vec![0; 8 << 20]).is_err());
    }

    pub fn free(&self) {
        std::fs::remove_file(self.0.join("filler")).unwrap();
    }
}

impl Drop for Disk<'_> {
    fn drop(&mut self) {
        let _ = Command::new("mount").args(["-o", "remount,bind,rw", "/"]).status();
        let _ = Command::new("umount").arg("--lazy").arg(self.0).status();
    }
}

/// Inside an [`isolated`] test, makes `/etc` writable with nothing reaching the real one.
pub fn private_etc(scratch: &Path) {
    assert!(std::env::var_os(INSIDE).is_some());
    let copy = scratch.join("etc");
    // An ordinary user cannot read all of it, and no agent needs the rest.
    Command::new("cp").arg("-a").arg("/etc").arg(&copy).output().unwrap();
    assert!(Command::new("mount").arg("--bind").arg(&copy).arg("/etc").status().unwrap().success());
}

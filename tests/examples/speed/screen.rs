//! From the start of a gate to the dialog's pixels being in the X server's frame buffer.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::thread::sleep;
use std::time::{Duration, Instant};

use countersign_tests::PATIENCE;
use countersign_tests::desktop::{self, DIALOG, dialog_shows, ui};
use countersign_tests::world::Machine;

use crate::Times;

const ROW_BYTES: usize = 1280 * 4;
const ROWS: usize = 800;

struct Screen(File);

impl Screen {
    /// The pixels are the end of the file.
    fn row(&self, row: usize) -> Vec<u8> {
        let mut pixels = vec![0; ROW_BYTES];
        self.0
            .read_exact_at(&mut pixels, self.0.metadata().unwrap().len() - ((ROWS - row) * ROW_BYTES) as u64)
            .unwrap();
        pixels
    }
}

pub fn run() {
    let session = PathBuf::from(std::env::var_os("DESKTOP_SESSION_DIR").expect("run this through scripts/bench"));
    let (screen, laptop) = (Screen(File::open(session.join("Xvfb_screen0")).unwrap()), Machine::default());
    let ask =
        || laptop.ask(&["--server", "github", "--tool", "create_issue", "--args", r#"{"title":"Checkout fails"}"#]);

    // The row with the most detail runs through the dialog's text.
    let app = desktop::start(&laptop);
    let call = ask();
    dialog_shows("create_issue");
    sleep(Duration::from_secs(1));
    let detail = |pixels: &[u8]| pixels.windows(5).filter(|pair| pair[0] != pair[4]).count();
    let (row, drawn) = (300..560).map(|row| (row, screen.row(row))).max_by_key(|(_, pixels)| detail(pixels)).unwrap();
    drop(call);
    ui(&["gone", DIALOG]);
    drop(app);

    let time = || {
        sleep(Duration::from_millis(700));
        assert!(screen.row(row) != drawn);
        let (started, _call) = (Instant::now(), ask());
        while screen.row(row) != drawn {
            assert!(started.elapsed() < PATIENCE);
            sleep(Duration::from_micros(500));
        }
        started.elapsed()
    };
    let mut firsts = Vec::new();
    for _ in 0..5 {
        let _app = desktop::start(&laptop);
        laptop.kill_link();
        sleep(Duration::from_secs(1));
        firsts.push(time());
        sleep(Duration::from_millis(500));
    }
    Times(firsts).print("call to dialog drawn, first after start, no link", None);

    let app = desktop::start(&laptop);
    sleep(Duration::from_secs(2));
    let status = std::fs::read_to_string(format!("/proc/{}/status", app.child.id())).unwrap();
    Times((0..41).map(|_| time()).skip(1).collect()).print("call to dialog drawn", None);
    println!("idle in the tray: {}", status.lines().find(|line| line.starts_with("VmRSS")).unwrap());
}

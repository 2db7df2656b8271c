//! Until the pixels of the dialog, or of the window, are in the X server's frame buffer.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::thread::sleep;
use std::time::{Duration, Instant};

use countersign_approver::control::{self, Command};
use countersign_home::Home;
use countersign_tests::desktop::{self, DIALOG, WINDOW, descendants, dialog_shows, sees, ui};
use countersign_tests::process::Running;
use countersign_tests::window::{Page, start_driven};
use countersign_tests::world::Machine;
use countersign_tests::{TIMEOUT, history};
use serde_json::json;

use crate::Times;

const ROW_BYTES: usize = 1280 * 4;
const ROWS: usize = 800;
/// Leaves out the scroll bar, which fades.
const COLUMN_BYTES: usize = 1100 * 4;
const ENTRIES: u64 = 1_000_000;

struct Screen(File);

impl Screen {
    /// The pixels are the end of the file.
    fn row(&self, row: usize) -> Vec<u8> {
        let mut pixels = vec![0; COLUMN_BYTES];
        self.0
            .read_exact_at(&mut pixels, self.0.metadata().unwrap().len() - ((ROWS - row) * ROW_BYTES) as u64)
            .unwrap();
        pixels
    }

    fn open() -> Self {
        let session = PathBuf::from(std::env::var_os("DESKTOP_SESSION_DIR").expect("run this through scripts/bench"));
        Self(File::open(session.join("Xvfb_screen0")).unwrap())
    }

    /// Of these rows, the one with the most detail runs through text.
    fn telling_row(&self, rows: Range<usize>) -> (usize, Vec<u8>) {
        sleep(Duration::from_secs(2));
        let detail = |pixels: &[u8]| pixels.windows(5).filter(|pair| pair[0] != pair[4]).count();
        rows.map(|row| (row, self.row(row))).max_by_key(|(_, pixels)| detail(pixels)).unwrap()
    }

    fn time_to_draw<T>(&self, (row, drawn): &(usize, Vec<u8>), cause: impl FnOnce() -> T) -> Duration {
        sleep(Duration::from_millis(700));
        assert!(!looks_like(&self.row(*row), drawn));
        let (started, _cause) = (Instant::now(), cause());
        while !looks_like(&self.row(*row), drawn) {
            assert!(started.elapsed() < TIMEOUT / 6, "row {row} was never drawn again");
            sleep(Duration::from_micros(500));
        }
        started.elapsed()
    }
}

/// By the contrast in each stretch of the row, since text may lie a fraction of a pixel off from one time to the next.
fn looks_like(pixels: &[u8], drawn: &[u8]) -> bool {
    let contrast = |stretch: &[u8]| stretch.windows(5).map(|pair| u32::from(pair[0].abs_diff(pair[4]))).sum::<u32>();
    let stretches = pixels.chunks(256).map(contrast).zip(drawn.chunks(256).map(contrast));
    stretches.map(|(now, wanted)| now.abs_diff(wanted)).sum::<u32>() < contrast(drawn) / 3
}

pub fn run() {
    let (screen, laptop) = (Screen::open(), Machine::default());
    // Each in a session of its own, since the dialog stops opening for one that is never answered.
    let ask = || {
        let (session, args) = (rand::random::<u64>().to_string(), r#"{"title":"Checkout fails"}"#);
        laptop.ask(&["--server", "github", "--tool", "create_issue", "--args", args, "--session", &session])
    };

    let app = desktop::start(&laptop);
    let call = ask();
    dialog_shows("create_issue");
    let drawn = screen.telling_row(300..560);
    drop(call);
    ui(&["gone", DIALOG]);
    drop(app);

    let time = || screen.time_to_draw(&drawn, ask);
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
    print_idle("idle in the tray", app.child.id());
    Times((0..41).map(|_| time()).skip(1).collect()).print("call to dialog drawn", None);
    clicks(&laptop);
    print_idle("idle in the tray, after those dialogs", app.child.id());
}

/// From the release of the mouse button to the gate's exit.
fn clicks(laptop: &Machine) {
    let mut mouse = Running::start(laptop.program("xdotool").arg("-"));
    let mut first = laptop.ask_shell("make 10");
    desktop::click("Allow once");
    first.child.wait().unwrap();
    let click = |number| {
        ui(&["gone", DIALOG]);
        let mut call = laptop.ask_shell(&format!("make {number}"));
        sees(&["buttons", DIALOG], "Allow once\tenabled");
        mouse.type_line("mousedown 1");
        sleep(Duration::from_millis(150));
        let started = Instant::now();
        mouse.type_line("mouseup 1");
        assert!(call.child.wait().unwrap().success());
        started.elapsed()
    };
    Times((11..42).map(click).collect()).print("a click on Allow once to the gate's exit", None);
}

fn print_idle(name: &str, app: u32) {
    const WATCHED: Duration = Duration::from_secs(30);
    let read = |file| std::fs::read_to_string(format!("/proc/{app}/{file}")).unwrap();
    let ticks = || read("stat").split(' ').skip(13).take(2).map(|ticks| ticks.parse::<u64>().unwrap()).sum::<u64>();
    sleep(Duration::from_secs(3));
    let before = ticks();
    sleep(WATCHED);
    let (status, busy) = (read("status"), (ticks() - before) * 10);
    let resident = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap().trim();
    println!(
        "{name}: {resident} resident, {} child processes, {busy} ms of CPU in {WATCHED:?}",
        descendants(app).len()
    );
}

pub fn window() {
    let (screen, laptop) = (Screen::open(), Machine::default());
    let home = Home::locate(Some(laptop.home.clone())).unwrap();
    drop(desktop::start(&laptop));
    history::fill(&laptop.home, ENTRIES);
    let app = desktop::start(&laptop);
    let open = || control::send(&home, &Command::ShowWindow, || {}).unwrap();
    let close = || (ui(&["key", "ctrl+w"]), ui(&["gone", WINDOW]));
    let go_to_history = || desktop::xdotool(&["key", "--delay", "0", "ctrl+2"]);

    // Nothing may be lit up by the pointer.
    desktop::xdotool(&["mousemove", "0", "799"]);
    open();
    sees(&["text", WINDOW], "Nothing is waiting");
    let inbox = screen.telling_row(300..560);
    go_to_history();
    sees(&["text", WINDOW], "allowed at once");
    let history = screen.telling_row(400..560);
    close();
    let time = |_| (screen.time_to_draw(&inbox, open), screen.time_to_draw(&history, go_to_history), close());
    let (opening, turning) = (0..10).map(time).map(|(opening, turning, _)| (opening, turning)).unzip();
    Times(opening).print("window opened, with 1,000,000 entries", None);
    Times(turning).print("from its inbox to its history drawn", None);
    print_idle("idle in the tray, after the window", app.child.id());
    drop(app);
    scroll(&laptop);
}

/// A row further at each frame, which is a brisk pace, and brings in a new page of history every 100 frames.
fn scroll(laptop: &Machine) {
    const FRAMES: &str = "
        const list = document.querySelector('[role=listbox]'), nextFrame = () => new Promise(requestAnimationFrame);
        return (async () => {
            const times = [await nextFrame()];
            while (times.length <= 500) {
                list.scrollTop += 52;
                times.push(await nextFrame());
            }
            return { times, rows: list.scrollTop / 52 };
        })();";
    let _app = start_driven(laptop, "Adwaita");
    let page = Page::open(laptop);
    page.click("History");
    page.sees("allowed at once");
    let scrolled = page.run(FRAMES, json!([]));
    let times: Vec<f64> = serde_json::from_value(scrolled["times"].clone()).unwrap();
    let frames = Times(times.windows(2).map(|pair| Duration::from_secs_f64((pair[1] - pair[0]) / 1000.0)).collect());
    frames.print(&format!("a frame, while scrolling {} rows in 500", scrolled["rows"]), None);
}

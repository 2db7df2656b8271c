//! `countersign console`: the approver in a terminal, for a person or for a program.

mod answering;
mod json;
mod terminal;

use std::io::{self, BufRead, Read};

use countersign_approver::{Approver, Front, Snapshot, Started};
use countersign_home::Home;
use tokio::sync::mpsc;

use crate::failure::Failure;
use crate::output;

const MAX_LINE_BYTES: u64 = 1 << 20;

trait Screen {
    fn show(&mut self, snapshot: Snapshot) -> io::Result<()>;

    async fn read(&mut self, line: &str, approver: &Approver) -> io::Result<()>;
}

pub async fn run(home: &Home, json: bool) -> Result<(), Failure> {
    let Started { approver, key_file } = Approver::start(home, Front::Console).await?;
    if let Some(path) = key_file {
        output::remark(format!(
            "No keyring is in use, so the key is a file that only you can read (0600): {}",
            path.display()
        ));
    }
    let served = match json {
        true => serve(json::Json::start()?, &approver).await,
        false => serve(terminal::Terminal::start()?, &approver).await,
    };
    approver.finish().await;
    Ok(served?)
}

/// Runs until standard input ends.
async fn serve(mut screen: impl Screen, approver: &Approver) -> io::Result<()> {
    let (mut lines, mut snapshots) = (input_lines(), approver.snapshots());
    snapshots.mark_changed();
    loop {
        tokio::select! {
            biased;
            Ok(()) = snapshots.changed() => {
                let snapshot = snapshots.borrow_and_update().clone();
                screen.show(snapshot)?;
            }
            line = lines.recv() => match line {
                Some(line) => screen.read(line.trim_start_matches('\u{feff}').trim(), approver).await?,
                None => return Ok(()),
            },
        }
    }
}

fn input_lines() -> mpsc::UnboundedReceiver<String> {
    let (sender, lines) = mpsc::unbounded_channel();
    std::thread::spawn(move || {
        let (mut input, mut line) = (io::stdin().lock(), Vec::new());
        while (&mut input).take(MAX_LINE_BYTES).read_until(b'\n', &mut line).is_ok_and(|read| read > 0) {
            if !line.ends_with(b"\n") {
                let _ = input.skip_until(b'\n');
            }
            let _ = sender.send(String::from_utf8_lossy(&line).into_owned());
            line.clear();
        }
    });
    lines
}

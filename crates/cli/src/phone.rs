//! `countersign phone`, and the code that pairs one.

use std::io::IsTerminal;
use std::path::PathBuf;

use clap::Subcommand;
use countersign_approver::control::{self, Command};
use countersign_approver::phone_app;
use countersign_home::Home;

use crate::failure::Failure;
use crate::{changes, output};

#[derive(Subcommand)]
pub enum PhoneCommand {
    /// Write the app as static files, with their hashes
    Export { folder: PathBuf },
}

pub fn run(PhoneCommand::Export { folder }: PhoneCommand) -> Result<(), Failure> {
    let digest = phone_app::export(&folder)?;
    output::line(format!("{digest}  {}", folder.join("SHA256SUMS").display()))?;
    output::remark(
        "Serve the folder over https, from a host name that serves nothing else. Then run \
         `countersign devices add --phone --app ADDRESS`.",
    );
    Ok(())
}

pub fn pair(home: &Home, app: Option<String>) -> Result<(), Failure> {
    let mut done = control::send(home, &Command::MakePhoneCode { app }, changes::say_waiting)?;
    output::remark(drawn(&phone_app::qr_code(&done.output)?, std::io::stderr().is_terminal()));
    done.remarks.push(
        "Scan this with the phone's camera, add the app to the Home Screen, and scan it again inside the app, or paste \
         the link there.\nThen confirm here, within 15 minutes, that both screens show the same key."
            .into(),
    );
    changes::print(&done)
}

/// Two rows to a line. A terminal is told the colours, since its own may be either way round.
fn drawn(rows: &[Vec<bool>], is_terminal: bool) -> String {
    let (start, end) = if is_terminal { ("\x1b[38;5;16;48;5;231m", "\x1b[0m") } else { ("", "") };
    let line = |pair: &[Vec<bool>]| {
        let cell = |x: usize| match (pair[0][x], pair.get(1).is_some_and(|lower| lower[x])) {
            (true, true) => '█',
            (true, false) => '▀',
            (false, true) => '▄',
            (false, false) => ' ',
        };
        format!("{start}{}{end}", String::from_iter((0..pair[0].len()).map(cell)))
    };
    Vec::from_iter(rows.chunks(2).map(line)).join("\n")
}

//! `countersign-lite`: the hook alone. An agent starts it for every call, and a program's start grows with its size.

mod hook;
mod values;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use countersign_home::{process, program};

/// Nearly every agent takes this exit code as a refusal.
const REFUSED: u8 = 2;

/// The hook of the `countersign` program beside this one, which has every other command.
#[derive(Parser)]
#[command(name = "countersign-lite", version)]
struct Lite {
    /// Where state is kept [default: $COUNTERSIGN_HOME, else the platform's data folder]
    #[arg(long, global = true, value_name = "DIR")]
    home: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Answer one hook event of an agent; `countersign install` sets this up
    Hook(hook::Hook),
}

fn main() -> ExitCode {
    // Calls must not go on being judged by the old build after an upgrade of the command line alone.
    if let Some(whole) = program::parted_whole() {
        let error = process::hand_over(std::process::Command::new(&whole).args(std::env::args_os().skip(1)));
        eprintln!("countersign-lite: cannot start {}: {error}; install Countersign again", whole.display());
        return ExitCode::from(REFUSED);
    }
    let Lite { home, command: Command::Hook(hook) } = Lite::parse();
    hook.run(home)
}

//! `countersign-lite`: the hook alone. An agent starts it for every call, and a program's start grows with its size.

mod hook;
mod values;

use std::path::PathBuf;

use clap::{Parser, Subcommand};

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

fn main() {
    let Lite { home, command: Command::Hook(hook) } = Lite::parse();
    hook.run(home)
}

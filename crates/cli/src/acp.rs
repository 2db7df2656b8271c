//! `countersign acp`.

use std::ffi::OsString;
use std::time::Duration;

use clap::Args;
use countersign_core::message::DEFAULT_WAIT;
use countersign_fronts::acp;
use countersign_home::Home;

use crate::failure::Failure;
use crate::values::wait;

#[derive(Args)]
pub struct Acp {
    /// How long to wait for an answer [default: 30m]
    #[arg(long, value_name = "DURATION", value_parser = wait)]
    timeout: Option<Duration>,
    /// The command that starts the agent in its ACP mode
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub fn run(home: &Home, Acp { timeout, command }: &Acp) -> Result<(), Failure> {
    let (program, args) = command.split_first().expect("the parser requires it");
    match acp::run(home, program, args, timeout.unwrap_or(DEFAULT_WAIT))? {
        0 => Ok(()),
        code => Err(Failure::quiet(code)),
    }
}

//! `countersign posthog`.

use std::time::Duration;

use clap::Args;
use countersign_core::message::DEFAULT_WAIT;
use countersign_fronts::posthog;
use countersign_gate::Refusal;
use countersign_home::Home;

use crate::failure::Failure;
use crate::output;
use crate::values::wait;

#[derive(Args)]
pub struct Posthog {
    /// Such as https://us.posthog.com/api/projects/PROJECT/tasks/TASK/runs/RUN
    #[arg(value_name = "URL")]
    run: String,
    /// How long a request waits for an answer before it is rejected [default: 30m]
    #[arg(long, value_name = "DURATION", value_parser = wait)]
    timeout: Option<Duration>,
}

pub fn run(home: &Home, Posthog { run, timeout }: &Posthog) -> Result<(), Failure> {
    posthog::run(home, run, timeout.unwrap_or(DEFAULT_WAIT)).map_err(|refusal| match refusal {
        Refusal::Failed(cause) | Refusal::Unreachable(cause) => Failure::failed(cause),
        other => other.into(),
    })?;
    Ok(output::line("The run has ended.")?)
}

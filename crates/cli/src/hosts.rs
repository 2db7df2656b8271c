//! `countersign invite --for`.

use countersign_agents::Agent;
use countersign_agents::hosts::{Host, HostError};
use countersign_approver::control::{self, Command};
use countersign_home::Home;
use url::Url;

use crate::failure::Failure;
use crate::{changes, output};

impl From<HostError> for Failure {
    fn from(error: HostError) -> Self {
        if matches!(error, HostError::BadInput(_)) { Failure::bad_input(error) } else { Failure::failed(error) }
    }
}

pub fn invite_for(
    home: &Home,
    invite: &Command,
    host: Host,
    program: Option<&Url>,
    agents: &[&'static Agent],
) -> Result<(), Failure> {
    let set_up = host.set_up(program.cloned(), agents)?;
    let done = control::send(home, invite, changes::say_waiting)?;
    let (steps, warning) = set_up.steps(&done.output)?;
    output::line(steps)?;
    done.remarks.iter().map(String::as_str).chain(warning).for_each(output::remark);
    Ok(())
}

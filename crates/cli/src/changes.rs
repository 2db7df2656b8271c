//! Commands that the running approver carries out.

use countersign_approver::control::{self, Command, Done};
use countersign_core::text::visible;
use countersign_home::Home;
use countersign_wire::network::Network;
use countersign_wire::{SECRET_VARIABLE, address};

use crate::failure::Failure;
use crate::output;

pub fn say_waiting() {
    output::remark("Waiting for you to allow this in Countersign…");
}

pub fn send(home: &Home, command: &Command) -> Result<(), Failure> {
    print(&control::send(home, command, say_waiting)?)
}

pub fn print(done: &Done) -> Result<(), Failure> {
    done.remarks.iter().for_each(|remark| output::remark(visible(remark)));
    if !done.output.is_empty() {
        output::line(visible(&done.output))?;
    }
    Ok(())
}

pub fn relay_secret() -> Option<String> {
    std::env::var(SECRET_VARIABLE).ok().map(|secret| secret.trim().to_owned()).filter(|secret| !secret.is_empty())
}

pub fn connect(home: &Home, url: String) -> Result<(), Failure> {
    let address = (url != "local").then(|| address::normalize(&url)).transpose().map_err(Failure::bad_input)?;
    send(home, &Command::Connect { address, secret: relay_secret(), network: Some(Network::of_this_process()) })
}

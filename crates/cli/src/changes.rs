//! Commands that the running approver carries out.

use std::time::Duration;

use countersign_approver::control::{self, Command};
use countersign_core::text::visible;
use countersign_home::Home;
use countersign_relay::{SECRET_VARIABLE, address};

use crate::failure::Failure;
use crate::output;

pub fn send(home: &Home, command: &Command) -> Result<(), Failure> {
    let done = control::send(home, command, || output::remark("Waiting for you to allow this in Countersign…"))?;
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
    send(home, &Command::Connect { address, secret: relay_secret() })
}

pub fn invite(home: &Home, name: String, expires: Option<Duration>) -> Result<(), Failure> {
    send(home, &Command::Invite { name, expires_in_seconds: expires.map(|expires| expires.as_secs().max(1)) })
}

pub fn unpin(home: &Home) -> Result<(), Failure> {
    if home.owner().map_err(Failure::failed)?.is_some() {
        return Err(Failure::failed(format!(
            "{} has an approver of its own, and trusts only that person; for someone else's token use another --home",
            home.path().display()
        )));
    }
    home.unpin().map_err(Failure::failed)?;
    Ok(output::line("This home now trusts whoever made the next token that it sees.")?)
}

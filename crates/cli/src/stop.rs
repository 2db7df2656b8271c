//! `countersign stop`. This computer's gates stop first, and need no approver for that.

use countersign_approver::Reader;
use countersign_approver::control::{self, Command};
use countersign_core::id::Nonce;
use countersign_home::Home;

use crate::failure::Failure;
use crate::{block_on, changes, output};

pub fn run(home: &Home) -> Result<(), Failure> {
    let stopped_here = home.local_token().exists().then(|| home.stop_here(Nonce::random(&mut rand::rng())));
    let why = match control::send(home, &Command::Stop, || {}) {
        Ok(done) => return changes::print(&done),
        Err(why) => why,
    };
    match stopped_here {
        None => Err(why.into()),
        Some(Err(error)) => Err(Failure::failed(format!("nothing is stopped: {error}. And {why}"))),
        Some(Ok(())) if reaches_further(home) => Err(Failure::failed(format!(
            "every call on this computer is refused, but your sandboxes and other devices have NOT been stopped: {why}. \
             They stop as soon as it runs"
        ))),
        Some(Ok(())) => {
            output::remark(format!("Note that {why}."));
            Ok(output::line("Stopped. Every call is refused until you run `countersign resume`.")?)
        }
    }
}

/// Whether the person has any gates but this computer's, or may have.
fn reaches_further(home: &Home) -> bool {
    let Ok(Reader { policy, local_invite, .. }) = block_on(async { Ok(Reader::open(home).await?) }) else {
        return true;
    };
    policy.invites.keys().any(|invite| *invite != local_invite && !policy.revoked_invites.contains_key(invite))
}

//! The proxy and the authorities that `connect` was given. They are sealed, since a proxy may have a password.

use std::path::PathBuf;

use countersign_core::keys::Keys;
use countersign_home::{Home, files};
use countersign_wire::network::Network;

use crate::Error;

fn file(home: &Home) -> PathBuf {
    home.approver_folder().join("network.sealed")
}

pub fn store(home: &Home, keys: &Keys, network: &Network) -> Result<(), Error> {
    let sealed = keys.public().seal.seal(countersign_core::to_json(network).as_bytes(), &mut rand::rng())?;
    Ok(files::replace(&file(home), &sealed)?)
}

/// A damaged file must not keep the approver from starting. The next `connect` writes it anew.
pub fn take_up(home: &Home, keys: &Keys) -> Result<(), Error> {
    let Some(sealed) = files::read(&file(home))? else { return Ok(()) };
    match keys.unseal(&sealed).ok().and_then(|json| serde_json::from_slice::<Network>(&json).ok()) {
        Some(network) => drop(network.keep()),
        None => tracing::warn!("the kept proxy cannot be read; run `countersign connect` again"),
    }
    Ok(())
}

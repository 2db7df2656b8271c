//! `countersign backup` and `restore`.

use std::io::IsTerminal;
use std::path::Path;

use countersign_approver::control::{self, Command};
use countersign_approver::restore::{self, Restored};
use countersign_core::backup;
use countersign_core::id::Nonce;
use countersign_home::{Home, files};

use crate::devices::how_to_start;
use crate::failure::Failure;
use crate::{block_on, changes, output};

const PASSPHRASE_VARIABLE: &str = "COUNTERSIGN_BACKUP_PASSPHRASE";
const SHORTEST_PASSPHRASE: usize = 12;

fn passphrase(prompt: &str) -> Result<String, Failure> {
    match std::env::var(PASSPHRASE_VARIABLE) {
        Ok(passphrase) => Ok(passphrase),
        Err(_) if std::io::stdin().is_terminal() => rpassword::prompt_password(prompt).map_err(Failure::failed),
        Err(_) => Err(Failure::bad_input(format!(
            "there is no terminal to ask for the passphrase; set {PASSPHRASE_VARIABLE}"
        ))),
    }
}

pub fn back_up(home: &Home, file: &Path) -> Result<(), Failure> {
    let chosen = passphrase("Passphrase for the backup: ")?;
    if chosen.chars().count() < SHORTEST_PASSPHRASE {
        return Err(Failure::bad_input(format!(
            "the passphrase protects your key; use at least {SHORTEST_PASSPHRASE} characters"
        )));
    }
    if passphrase("The same again: ")? != chosen {
        return Err(Failure::bad_input("the two passphrases differ"));
    }
    let salt = Nonce::random(&mut rand::rng());
    let done = control::send(home, &Command::BackUp(backup::keys(&chosen, salt).public().seal), changes::say_waiting)?;
    let (sealed, path) =
        (hex::decode(done.output).map_err(Failure::failed)?, std::path::absolute(file).map_err(Failure::bad_input)?);
    files::replace(&path, &backup::wrap(salt, &sealed)).map_err(Failure::failed)?;
    Ok(output::line(format!("Wrote {}. Keep it away from this computer.", file.display()))?)
}

pub fn restore(home: &Home, file: &Path) -> Result<(), Failure> {
    let unusable =
        |why: &dyn std::fmt::Display| Failure::bad_input(format!("cannot restore from {}: {why}", file.display()));
    let bytes = std::fs::read(file).map_err(|error| unusable(&error))?;
    let content = backup::open(&bytes, &passphrase("Passphrase of the backup: ")?).map_err(|error| unusable(&error))?;
    let rules = match block_on(async { Ok(restore::restore(home, &content).await?) })? {
Restored::UpToDate { revoked: 0 } => "The relay had its later changes, and none revokes a rule of the backup.".into(),
Restored::UpToDate { revoked } => {
format!("The relay had its later changes, which revoke {revoked} of the backup's rules.")
}
Restored::AsOfTheBackup => {
"No relay or other device could be asked what has changed since, so rules and invites are as of the backup. If \
 one can be reached later, the approver catches up with it. Otherwise, revoke again what you have revoked since."
    .into()
}
};
    output::remark(format!("The backed-up device is now revoked. {rules}"));
    Ok(output::line(format!("Restored. {}", how_to_start(home)))?)
}

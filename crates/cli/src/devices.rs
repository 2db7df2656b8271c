//! `countersign devices`.

use clap::Subcommand;
use countersign_approver::control::Command;
use countersign_approver::{Reader, enrol};
use countersign_core::policy::Policy;
use countersign_home::Home;
use serde_json::json;

use crate::failure::Failure;
use crate::{block_on, changes, output, rules};

#[derive(Subcommand)]
pub enum DevicesCommand {
    /// List the devices that can answer
    List {
        /// Print one JSON object a line
        #[arg(long)]
        json: bool,
    },
    /// Print a one-time code for a new device
    Add {
        /// Show a QR code that pairs a phone
        #[arg(long)]
        phone: bool,
        /// Where the phone's app is served from [default: as for your other phones, else this computer, over Tailscale]
        #[arg(long, value_name = "URL", requires = "phone")]
        app: Option<String>,
    },
    /// Make this home one of your devices, with a code from `devices add`
    Join {
        code: String,
        /// [default: this machine's name]
        #[arg(long)]
        name: Option<String>,
    },
    /// Change a device's name
    Rename { device: String, name: String },
    /// Shut a device out, for good
    Revoke { device: String },
}

pub fn run(home: &Home, command: DevicesCommand) -> Result<(), Failure> {
    let id = |name: &str| find(&rules::policy(home)?, name);
    match command {
        DevicesCommand::List { json } => block_on(list(home, json)),
        DevicesCommand::Add { phone: true, app } => crate::phone::pair(home, app),
        DevicesCommand::Add { .. } => changes::send(home, &Command::MakeCode),
        DevicesCommand::Join { code, name } => {
            let waiting = |key| output::remark(format!("Confirm on your other device that it shows the key {key}."));
            block_on(async { Ok(enrol::join(home, &code, name, waiting).await?) })?;
            Ok(output::line(format!("Joined. {}", how_to_start(home)))?)
        }
        DevicesCommand::Rename { device, name } => changes::send(home, &Command::RenameDevice(id(&device)?, name)),
        DevicesCommand::Revoke { device } => changes::send(home, &Command::RevokeDevice(id(&device)?)),
    }
}

pub fn how_to_start(home: &Home) -> String {
    format!("Now start `{}` or `{} console`.", home.command("countersign-desktop"), home.command("countersign"))
}

fn find(policy: &Policy, name: &str) -> Result<countersign_core::id::KeyId, Failure> {
    let live =
        policy.devices.keys().chain(policy.phones.keys()).filter(|id| !policy.version.revoked_devices.contains(id));
    let named = live.filter(|id| policy.device_name(**id).is_some_and(|its| its == name) || id.fingerprint() == name);
    match named.collect::<Vec<_>>()[..] {
        [device] => Ok(*device),
        _ => Err(Failure::failed(format!(
            "“{name}” is not one live device; give the id that `countersign devices list` shows"
        ))),
    }
}

async fn list(home: &Home, json: bool) -> Result<(), Failure> {
    let Reader { policy, device: own, .. } = Reader::open(home).await?;
    let computers = policy.devices.iter().map(|(key, device)| (key, &device.name, "computer"));
    for (key, name, kind) in computers.chain(policy.phones.iter().map(|(key, phone)| (key, &phone.name, "phone"))) {
        let id = key.fingerprint();
        let remark = match kind {
            "phone" => "  (phone)",
            _ if *key == own => "  (this one)",
            _ => "",
        };
        let state = if policy.version.revoked_devices.contains(key) { "revoked" } else { "live" };
        match json {
            true => output::json(&json!({ "id": id, "name": name, "kind": kind, "state": state, "this": *key == own })),
            false => output::line(format!("{id}  {state:<7}  {name}{remark}")),
        }?;
    }
    Ok(())
}

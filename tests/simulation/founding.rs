//! The homes that a seed starts from. They are made once, by the real code, and copied for each seed.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use countersign_approver::control::Command;
use countersign_approver::{Approver, Front, enrol};
use countersign_core::change::Change;
use countersign_core::device::Admission;
use countersign_core::id::{InviteId, KeyId};
use countersign_core::keys::{Keys, Seed};
use countersign_core::policy::{Device, Invite, Route, Setting};
use countersign_core::signed::Signed;
use countersign_core::token::Token;
use countersign_home::{Home, files};

use crate::system::{self, Fate};
use crate::world::{self, Process};
use crate::{device, relay};

/// Addresses are only names here. Nothing is dialled.
const SHARED_RELAY: &str = "wss://shared.invalid";

#[derive(Clone, Copy, Debug)]
pub struct Layout {
    /// The relay is the first device's own, and the first sandbox is that device's home.
    pub is_own_relay: bool,
    pub devices: usize,
}

pub const LAYOUTS: [Layout; 4] = [
    Layout { is_own_relay: false, devices: 1 },
    Layout { is_own_relay: false, devices: 2 },
    Layout { is_own_relay: true, devices: 1 },
    Layout { is_own_relay: true, devices: 2 },
];

impl Layout {
    pub fn folder(self, root: &Path) -> PathBuf {
        root.join(format!("founded-{}-{}", self.is_own_relay, self.devices))
    }

    pub fn relay_address(self) -> String {
        if self.is_own_relay { device::own_relay(0) } else { SHARED_RELAY.into() }
    }

    /// The processes of one machine share its clock, its disk and its home.
    pub fn machine(self, process: Process) -> usize {
        match process {
            Process::Relay | Process::Link(0) | Process::Gate { sandbox: 0, .. } if self.is_own_relay => 0,
            Process::Device(device) => device,
            Process::Relay => 2,
            Process::Link(sandbox) | Process::Gate { sandbox, .. } => 3 + sandbox,
        }
    }

    pub fn home(self, folder: &Path, process: Process) -> Home {
        Home::locate(Some(folder.join(self.machine(process).to_string()))).unwrap()
    }

    pub fn found(self, root: &Path) {
        let folder = self.folder(root);
        let clock = system::Clock { wall: world::EPOCH, steady: None };
        system::run(clock, Fate::Sound, || world::runtime().block_on(self.set_up(&folder)));
        world::wait_for_databases_to_close(&folder);
    }

    async fn set_up(self, folder: &Path) {
        let home = |process| self.home(folder, process);
        let own_relay = |_| async { Ok(device::own_relay(0)) };
        let first = home(Process::Device(0));
        let first = Approver::open(&first, Front::Console, own_relay, Box::new(|_, _| Box::new(())));
        let first = first.await.unwrap().approver;
        let keys = back_up(&first).await.0;
        let (person, relay, rng) = (keys.id(), self.relay_address(), &mut rand::rng());

        let (id, seed) = (InviteId::random(rng), Seed::random(rng));
        let invite = Invite {
            id,
            name: "Cloud".into(),
            keys: Keys::new(&seed).public(),
            route: if self.is_own_relay { Route::Device(person) } else { Route::Url(relay.clone()) },
            expires: None,
            unattended: None,
            is_for_joining: false,
            phone_app: None,
        };
        let setting = Setting::Relay((!self.is_own_relay).then(|| relay.clone()));
        first.change(vec![Change::Set(setting), Change::PutInvite(invite)]).await.unwrap();
        let rules_floor = first.with_policy(|policy| policy.version.total()).await;
        let token = Token { person, invite: id, seed, rules_floor, relay: relay.clone() };
        for sandbox in [0, 1].map(|sandbox| home(Process::Link(sandbox))) {
            files::create_folder(sandbox.path()).unwrap();
            files::replace(&sandbox.kept_token(), token.encode().as_bytes()).unwrap();
        }

        if self.devices > 1 {
            let second = home(Process::Device(1));
            let joining = enrol::join_by(&second, person, |new| async move {
                let (admission, name) = (Some(Admission::new(&keys, new.id())), "Second".into());
                let device = Device { keys: new.public(), name, admission, joined_through: Some(relay) };
                first.change(vec![Change::PutDevice(device)]).await?;
                Ok(back_up(&first).await.1)
            });
            joining.await.unwrap();
        }
        relay::open(&home(Process::Relay), person).await.unwrap();
    }
}

async fn back_up(approver: &Approver) -> (Keys, BTreeMap<KeyId, Vec<Signed>>) {
    let reader = Keys::new(&Seed::random(&mut rand::rng()));
    let sealed = approver.carry_out_for_the_person(Command::BackUp(reader.public().seal)).await.unwrap().output;
    let backup = reader.unseal(&hex::decode(sealed).unwrap()).unwrap();
    let mut backup: serde_json::Value = serde_json::from_slice(&backup).unwrap();
    let seed = Seed::from_hex(backup["seed"].as_str().unwrap()).unwrap();
    (Keys::new(&seed), serde_json::from_value(backup["logs"].take()).unwrap())
}

pub fn copy(from: &Path, to: &Path) {
    files::create_folder(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        if entry.path().is_dir() {
            copy(&entry.path(), &to.join(entry.file_name()));
        } else if entry.path().is_file() {
            fs::copy(entry.path(), to.join(entry.file_name())).unwrap();
        }
    }
}

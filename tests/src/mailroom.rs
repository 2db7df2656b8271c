//! A person's device and sandboxes as a relay sees them: keys, and letters that are only bytes.

use std::sync::Arc;

use countersign_core::id::{InviteId, KeyId};
use countersign_core::keys::Keys;
use countersign_core::message::Pass;
use countersign_core::version::Version;
use countersign_wire::client::{ClientIdentity, Trouble};
use countersign_wire::protocol::{FromRelay, InviteListing, Role, ToRelay};

use crate::impostor::{Wire, new_keys};

pub struct Person(Arc<Keys>);

pub struct Invite {
    person: KeyId,
    keys: Arc<Keys>,
    pub listing: InviteListing,
}

impl Person {
    pub fn random() -> Self {
        Self(new_keys())
    }

    pub fn id(&self) -> KeyId {
        self.0.id()
    }

    pub fn caller(&self, relay: &str) -> ClientIdentity {
        let role = Role::Device { chain: Vec::new(), secret: None };
        ClientIdentity { address: relay.into(), person: self.id(), keys: self.0.clone(), role }
    }

    pub fn device(&self, relay: &str) -> Wire {
        Wire::open(self.caller(relay)).unwrap()
    }

    /// Registers a new invite.
    pub fn invite(&self, relay: &str) -> Invite {
        let (keys, id) = (new_keys(), InviteId::random(&mut rand::rng()));
        let listing = InviteListing::new(id, keys.id(), Version::default());
        self.device(relay).list(&listing, b"rules").unwrap();
        Invite { person: self.id(), keys, listing }
    }
}

impl Invite {
    pub fn enter(&self, relay: &str, keys: Arc<Keys>) -> Result<Wire, Trouble> {
        let role = Role::Sandbox { pass: Pass::new(self.listing.id, &self.keys, keys.public()) };
        Wire::open(ClientIdentity { address: relay.into(), person: self.person, keys, role })
    }

    pub fn sandbox(&self, relay: &str) -> Wire {
        self.enter(relay, new_keys()).unwrap()
    }
}

impl Wire {
    /// Waits for the next reply, passing over any mail. The error is the relay's reason.
    pub fn reply(&mut self) -> Result<(), String> {
        let reply = std::cell::RefCell::new(Ok(()));
        let is_reply = |frame: &FromRelay| {
            match frame {
                FromRelay::Rejected { why, .. } => *reply.borrow_mut() = Err(why.clone()),
                FromRelay::Outdated { .. } => *reply.borrow_mut() = Err("outdated".into()),
                _ => {}
            }
            frame.tag().is_some()
        };
        self.wait_for(is_reply).map_err(|trouble| trouble.to_string())?;
        reply.into_inner()
    }

    pub fn store(&mut self, to: KeyId, letter: impl AsRef<[u8]>) -> Result<(), String> {
        self.post(to, letter.as_ref());
        self.reply()
    }

    pub fn list(&mut self, listing: &InviteListing, rules: &[u8]) -> Result<(), String> {
        self.send(&ToRelay::PutInvite { tag: 0, invite: listing.clone() }, rules);
        self.reply()
    }

    pub fn rules(&mut self) -> Vec<u8> {
        self.wait_for(|frame| matches!(frame, FromRelay::Rules { .. })).unwrap()
    }

    /// The next letter, with its number.
    pub fn numbered_mail(&mut self) -> (i64, Vec<u8>) {
        let number = std::cell::Cell::new(0);
        let letter = self.wait_for(|frame| matches!(*frame, FromRelay::Mail { seq, .. } if { number.set(seq); true }));
        (number.get(), letter.unwrap())
    }

    /// Returns once the acknowledgement is on disk, since a letter to `anyone` that was sent after it is.
    pub fn acknowledge(&mut self, seq: i64, anyone: KeyId) {
        self.send(&ToRelay::Ack { seq }, &[]);
        self.store(anyone, "after an acknowledgement").unwrap();
    }
}

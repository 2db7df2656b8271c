//! The real relay, from a client's hello down to SQLite. This file stands in for its transport.

use bytes::Bytes;
use countersign_core::id::{KeyId, Nonce};
use countersign_home::{Home, files};
use countersign_relay::database::{DatabaseError, Survives};
use countersign_relay::{Registration, Relay, Storage};
use countersign_wire::limits::Limits;
use countersign_wire::protocol::{RelayRefusal, ToRelay, decode};
use rand::RngExt;
use tokio::runtime::Runtime;

use crate::network::Arrival;
use crate::world::{self, Happening, Process, World};

pub struct Server {
    relay: Relay,
    runtime: Runtime,
}

pub async fn open(home: &Home, person: KeyId) -> Result<Relay, DatabaseError> {
    let folder = home.path().join("relay");
    files::create_folder(&folder).unwrap();
    let storage = Storage::Sqlite(folder.join("relay.db"), Survives::PowerLoss);
    Relay::open(storage, Registration::Only(person), Limits::DEFAULT).await
}

impl World {
    pub fn start_relay(&mut self) {
        if self.relay.is_some() {
            return;
        }
        self.note(format_args!("Relay starts"));
        self.step(Process::Relay, |world| {
            let runtime = world::runtime();
            let relay = runtime.block_on(open(&world.home(Process::Relay), world.token.person));
            world.relay = relay.ok().map(|relay| Server { relay, runtime });
            if world.relay.is_none() {
                world.stop_relay();
            }
        });
        if self.relay.is_none() {
            self.plan(self.now + 3_000, Happening::Start(Process::Relay));
        }
    }

    pub fn stop_relay(&mut self) {
        self.network.wires.iter_mut().for_each(|wire| wire.seat = None);
        self.relay = None;
        world::wait_for_databases_to_close(&self.home(Process::Relay).path().join("relay"));
    }

    fn turn_away(&mut self, wire: usize, refusal: RelayRefusal) {
        self.network.wires[wire].seat = None;
        self.send_to_client(wire, Arrival::Refused(refusal));
    }

    pub fn admit(&mut self, wire: usize) {
        if self.relay.is_none() {
            return self.send_to_client(wire, Arrival::Lost);
        }
        let nonce = Nonce(self.dice.random());
        let hello = self.client_of(wire).caller.hello(nonce);
        let admitted = self.step(Process::Relay, |world| {
            let Server { relay, runtime } = world.relay.as_ref().unwrap();
            runtime.block_on(relay.admit(&hello, nonce))
        });
        match admitted {
            (Ok(seat), true) => {
                self.network.wires[wire].seat = Some(seat);
                self.send_to_client(wire, Arrival::Welcome);
                self.deliver_soon(wire);
            }
            (Err(refusal), true) => self.turn_away(wire, refusal),
            (_, false) => {}
        }
    }

    pub fn reach_relay(&mut self, wire: usize, frame: Bytes) {
        if self.network.wires[wire].seat.is_none() {
            return;
        }
        let head = String::from_utf8_lossy(frame.split(|byte| *byte == b'\n').next().unwrap());
        self.note(format_args!("Relay gets from {:?} {head:.70}", self.client_of(wire).owner));
        let (reply, has_lived) = self.step(Process::Relay, |world| {
            let (server, seat) = (world.relay.as_ref().unwrap(), world.network.wires[wire].seat.as_ref().unwrap());
            server.runtime.block_on(async { seat.settle(seat.take(frame.clone()).await?).await })
        });
        match reply {
            _ if !has_lived => return,
            Ok(reply) => reply.into_iter().for_each(|(head, body)| self.say(wire, head, body)),
            Err(refusal) => self.turn_away(wire, refusal),
        }
        let head = decode(&frame).unwrap().0;
        for other in self.seated() {
            let reader = self.client_of(other);
            let has_news = match head {
                ToRelay::Send { to, .. } | ToRelay::SendHistory { to, .. } => to == reader.caller.keys.id(),
                ToRelay::AckHistory { .. } => other == wire,
                ToRelay::PutInvite { .. } | ToRelay::UpdateInvite { .. } | ToRelay::PutRules { .. } => {
                    matches!(reader.owner, Process::Link(_))
                }
                ToRelay::Join { .. } => true,
                _ => false,
            };
            if has_news {
                self.deliver_soon(other);
            }
        }
    }

    fn deliver_soon(&mut self, wire: usize) {
        if !std::mem::replace(&mut self.network.wires[wire].is_delivery_due, true) {
            let at = self.now + self.latency();
            self.plan(at, Happening::Deliver(wire));
        }
    }

    pub fn deliver(&mut self, number: usize) {
        self.network.wires[number].is_delivery_due = false;
        if self.network.wires[number].seat.is_none() {
            return;
        }
        let mut frames = Vec::new();
        let (end, _) = self.step(Process::Relay, |world| {
            let wire = &mut world.network.wires[number];
            world.relay.as_ref().unwrap().runtime.block_on(async {
                let mut delivery = wire.seat.as_ref().unwrap().delivery(wire.cursor);
                while let Some((head, body)) = delivery.ready().await? {
                    frames.push((head, Bytes::copy_from_slice(&body)));
                }
                wire.cursor = delivery.cursor;
                Ok(())
            })
        });
        frames.into_iter().for_each(|(head, body)| self.say(number, head, body));
        end.unwrap_or_else(|refusal| self.turn_away(number, refusal));
    }
}

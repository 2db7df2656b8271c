//! Stands in for WebSockets and for reconnecting. A wire carries frames in order, late, until it is cut.

use std::rc::Rc;
use std::sync::{Arc, Mutex, Weak};

use bytes::Bytes;
use countersign_approver::Inlet;
use countersign_core::keys::PublicKeys;
use countersign_relay::Seat;
use countersign_wire::client::{ClientIdentity, Event, Outbox, Trouble};
use countersign_wire::poll::Cursor;
use countersign_wire::protocol::{FromRelay, RelayRefusal};
use tokio::sync::mpsc;

use crate::world::{Happening, Process, World};
use crate::{system, trace};

#[derive(Default)]
pub struct Network {
    pub clients: Vec<Client>,
    pub wires: Vec<Wire>,
    /// What has been sent in this step, and on which wire.
    sent: Arc<Mutex<Vec<(usize, Bytes)>>>,
    /// Every letter and rule set that the relay has handed out, and to whom.
    pub overheard: Vec<(PublicKeys, FromRelay, Bytes)>,
}

/// One connection that a process keeps up, over one wire after another.
pub struct Client {
    pub owner: Process,
    pub caller: ClientIdentity,
    pub listener: Listener,
    /// Until its process lets go of it, or dies.
    pub wanted: Weak<()>,
}

#[derive(Clone)]
pub enum Listener {
    Approver(Rc<Inlet>),
    Link(mpsc::Sender<Event>),
}

#[derive(Default)]
pub struct Wire {
    pub client: usize,
    pub seat: Option<Seat>,
    pub cursor: Cursor,
    pub is_delivery_due: bool,
    is_welcomed: bool,
    is_cut: bool,
    /// The client has noticed, and moved on.
    is_given_up: bool,
    last_to_relay: i64,
    last_to_client: i64,
}

#[derive(Clone)]
pub enum Arrival {
    Welcome,
    Frame(FromRelay, Bytes),
    Refused(RelayRefusal),
    Lost,
}

impl World {
    pub fn client_of(&self, wire: usize) -> &Client {
        &self.network.clients[self.network.wires[wire].client]
    }

    pub fn seated(&self) -> Vec<usize> {
        Vec::from_iter((0..self.network.wires.len()).filter(|wire| self.network.wires[*wire].seat.is_some()))
    }

    /// A client of any other relay is never answered.
    pub fn connect(&mut self, client: Client) {
        if client.caller.address == self.layout.relay_address() {
            self.network.clients.push(client);
            let at = self.now + self.latency();
            self.plan(at, Happening::Dial(self.network.clients.len() - 1));
        }
    }

    pub fn dial(&mut self, client: usize) {
        if self.network.clients[client].wanted.strong_count() > 0 {
            self.network.wires.push(Wire { client, ..Wire::default() });
            let wire = self.network.wires.len() - 1;
            self.note(format_args!("{:?} dials wire {wire}", self.client_of(wire).owner));
            self.admit(wire);
        }
    }

    /// How long these bytes keep a wire busy.
    fn crossing(&self, wire: usize, bytes: &[u8]) -> i64 {
        self.faults.bytes_per_ms.filter(|_| self.is_exposed(wire)).map_or(0, |speed| (bytes.len() / speed) as i64)
    }

    pub fn collect_frames(&mut self) {
        let sent = std::mem::take(&mut *self.network.sent.lock().unwrap());
        for (wire, frame) in sent {
            let at =
                (self.now + self.latency()).max(self.network.wires[wire].last_to_relay) + self.crossing(wire, &frame);
            self.network.wires[wire].last_to_relay = at;
            if !self.mishears(wire, &frame) {
                self.plan(at, Happening::ToRelay(wire, frame));
            }
        }
    }

    pub fn send_to_client(&mut self, wire: usize, arrival: Arrival) {
        let crossing = if let Arrival::Frame(_, body) = &arrival { self.crossing(wire, body) } else { 0 };
        let at = (self.now + self.latency()).max(self.network.wires[wire].last_to_client) + crossing;
        self.network.wires[wire].last_to_client = at;
        self.plan(at, Happening::ToClient(wire, arrival));
    }

    pub fn beat(&mut self) {
        for wire in self.seated() {
            if matches!(self.client_of(wire).owner, Process::Link(_)) {
                self.send_to_client(wire, Arrival::Frame(FromRelay::Beat, Bytes::new()));
            }
        }
    }

    /// Whatever is on its way is lost. The client may take until the end of the silence that it allows to notice.
    pub fn cut(&mut self, number: usize) {
        let wire = &mut self.network.wires[number];
        wire.seat = None;
        if !std::mem::replace(&mut wire.is_cut, true) {
            self.note(format_args!("wire {number} is cut"));
            let at = self.now + self.some_time(45_000);
            self.plan(at, Happening::ToClient(number, Arrival::Lost));
        }
    }

    /// Some of what a dead process had sent may still arrive.
    pub fn hang_up(&mut self, process: Process) {
        for wire in 0..self.network.wires.len() {
            if !self.network.wires[wire].is_cut && [Process::Relay, self.client_of(wire).owner].contains(&process) {
                let at = self.now + self.latency();
                self.plan(at, Happening::Cut(wire));
            }
        }
    }

    pub fn reach_client(&mut self, number: usize, arrival: Arrival) {
        let (wire, client) = (&self.network.wires[number], self.client_of(number));
        if client.wanted.strong_count() == 0 {
            return self.cut(number);
        }
        let is_early = !wire.is_welcomed && matches!(arrival, Arrival::Frame(..));
        if wire.is_given_up || is_early || (wire.is_cut && !matches!(arrival, Arrival::Lost)) {
            return;
        }
        let (owner, listener, address) = (client.owner, client.listener.clone(), client.caller.address.clone());
        let event = match arrival {
            Arrival::Welcome => {
                self.network.wires[number].is_welcomed = true;
                let sent = self.network.sent.clone();
                Event::Up(Outbox::new(move |frame| {
                    sent.lock().unwrap().extend((!system::is_dead()).then_some((number, frame)));
                }))
            }
            Arrival::Frame(head, body) => Event::Frame(head, body),
            Arrival::Refused(refusal) => Event::Down(Trouble::Refused(refusal)),
            Arrival::Lost => Event::Down(Trouble::Unreachable { address, why: "the connection was lost".into() }),
        };
        match &event {
            Event::Up(_) => self.note(format_args!("{owner:?} is connected by wire {number}")),
            Event::Frame(head, _) => self.note(format_args!("{owner:?} gets {head:?}")),
            Event::Down(trouble) => {
                self.note(format_args!("{owner:?} hears: {trouble}"));
                trace::count("reconnections");
                let wire = &mut self.network.wires[number];
                (wire.seat, wire.is_cut, wire.is_given_up) = (None, true, true);
                let (client, at) = (wire.client, self.now + 200 + self.some_time(4_000));
                self.plan(at, Happening::Dial(client));
            }
        }
        match (listener, owner) {
            (Listener::Approver(inlet), Process::Device(device)) => {
                self.at_device(device, async |_| inlet.take(event).await);
            }
            (Listener::Link(events), Process::Link(sandbox)) => {
                assert!(events.try_send(event).is_ok());
                self.run_link(sandbox);
            }
            _ => unreachable!(),
        }
    }
}

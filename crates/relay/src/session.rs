//! What a relay does for a client, whatever the transport.
//!
//! A transport gets a [`Seat`] from [`Shared::admit`], hands it the client's frames with [`Seat::take`], and sends
//! whatever a [`Delivery`](crate::delivery::Delivery) yields. Nothing that a client needs stays behind in a node: one
//! whose requests may each reach another node brings a ticket and a cursor with it (see `tickets` and `delivery`).

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use countersign_core::device::is_vouched_for;
use countersign_core::id::{Digest, InviteId, KeyId, Nonce};
use countersign_core::keys::Purpose;
use countersign_core::version::Version;
use countersign_wire::limits::{Exceeded, Limit, Limits};
use countersign_wire::protocol::{
    FromRelay, MAX_FRAME_BYTES, PART_BYTES, PROTOCOL, RelayRefusal, Role, ToRelay, add_to_list, decode,
};
use tokio::sync::watch;

use crate::database::DatabaseError;
use crate::mailbox::{Account, Listed, Mailbox, Pieces, Receipt, Roster, Unstored, Write, Written, history_of};
use crate::meter::{Held, Use};
use crate::monitor::Monitor;
use crate::origins;
use crate::people::{People, Person};
use crate::push::Pusher;

/// The most that a relay reads from someone who has not yet shown who they are.
pub const MAX_HELLO_BYTES: usize = 64 << 10;

/// A client that sends on past its rate is read no faster than this.
const PAUSE_PER_REFUSAL: Duration = Duration::from_millis(1);

/// Who may start to use a relay.
#[derive(Clone)]
pub enum Registration {
    Anyone,
    WithSecret(String),
    Only(KeyId),
}

pub struct Shared {
    pub mailbox: Mailbox,
    pub registration: Registration,
    pub limits: Limits,
    pub people: People,
    pub pusher: Pusher,
    pub monitor: Arc<Monitor>,
    /// Turns true at shutdown, which then waits for every receiver to be dropped.
    pub stopping: watch::Sender<bool>,
}

/// Someone who has proved who they are.
#[derive(Clone, Copy)]
pub struct Client {
    pub person: KeyId,
    pub key: KeyId,
    /// `None` for a device.
    pub invite: Option<InviteId>,
}

/// A client while this node serves it. It counts as one connection.
pub struct Seat {
    pub shared: Arc<Shared>,
    pub client: Client,
    pub(crate) person: Arc<Person>,
    _connection: Held,
}

/// The reply to one frame. Frames are stored in the order in which they were taken, so many can be on their way.
pub enum Reply {
    None,
    Rejected { tag: u64, why: String },
    Frame(Box<FromRelay>, Bytes),
    Later { tag: Option<u64>, receipt: Receipt },
}

impl Reply {
    /// Waits for the disk. A transport that does so after each large frame holds only one in memory.
    pub async fn finished(self) -> Self {
        match self {
            Reply::Later { tag, receipt } => Reply::Later { tag, receipt: Receipt::Done(receipt.outcome().await) },
            other => other,
        }
    }
}

pub fn fault(why: impl ToString) -> RelayRefusal {
    RelayRefusal::Fault { why: why.to_string() }
}

/// The operator gets the details; a client gets only the kind of fault.
pub(crate) fn database_fault(error: Arc<DatabaseError>) -> RelayRefusal {
    fault(match *error {
        DatabaseError::Full(_) => "the relay's disk is full",
        _ => "the relay's database is unreachable or failing",
    })
}

impl Shared {
    /// Checks a client's first frame, which answers the challenge `nonce`. `page` is the origin that a browser gave.
    pub async fn admit(
        self: &Arc<Self>,
        hello: &Bytes,
        nonce: Nonce,
        page: Option<&str>,
    ) -> Result<Seat, RelayRefusal> {
        let Ok((ToRelay::Hello { protocol, person, key, signature, role }, _)) = decode(hello) else {
            return Err(fault("the first frame must be a hello"));
        };
        if protocol != PROTOCOL {
            return Err(RelayRefusal::Protocol { protocols: vec![PROTOCOL] });
        }
        key.verify(Purpose::RelayHello, &nonce.0, &signature).map_err(|_| fault("the hello's signature is wrong"))?;
        let roster = self.current_roster(person).await?;
        origins::check(page, &role, key, &roster)?;
        let invite = match role {
            Role::Phone if roster.is_live_phone(key) => None,
            Role::Phone => return Err(RelayRefusal::UnknownDevice),
            Role::Sandbox { pass } => {
                let invite = roster.invites.get(&pass.invite).filter(|invite| pass.check(invite.key, key).is_ok());
                invite.ok_or(RelayRefusal::UnknownInvite)?;
                Some(pass.invite)
            }
            Role::Device { chain, secret } => {
                let with = |revoked| roster.devices.iter().filter(move |device| *device.1 == revoked).map(|d| *d.0);
                let is_new = roster.devices.is_empty();
                let trusted: Vec<_> = if is_new { vec![person] } else { with(false).collect() };
                if roster.phones.contains_key(&key) || !is_vouched_for(key, &chain, &trusted, &with(true).collect()) {
                    return Err(RelayRefusal::UnknownDevice);
                }
                if is_new {
                    self.registration.admits(person, secret.as_deref())?;
                    self.mailbox.register(person).await.map_err(database_fault)?;
                }
                if !roster.devices.contains_key(&key) {
                    let receipt = self.mailbox.write(person, Write::Device { device: key, revoked: false }, None);
                    receipt.outcome().await.map_err(|unstored| match unstored {
                        Unstored::Past(exceeded) => RelayRefusal::Limit(exceeded),
                        Unstored::Failed(error) => database_fault(error),
                    })?;
                }
                None
            }
        };
        self.seat(Client { person, key, invite }).await
    }

    /// Asks the database, since news from another node may still be on its way.
    pub(crate) async fn current_roster(&self, person: KeyId) -> Result<Arc<Roster>, RelayRefusal> {
        match self.mailbox.epoch(person).await.map_err(database_fault)? {
            Some(epoch) => {
                Ok(self.people.get(person, &self.mailbox).roster(&self.mailbox, epoch).await.map_err(database_fault)?)
            }
            None => Ok(Arc::default()),
        }
    }

    pub(crate) async fn seat(self: &Arc<Self>, client: Client) -> Result<Seat, RelayRefusal> {
        let person = self.people.get(client.person, &self.mailbox);
        let held = person.meter.hold(client.invite, Use::Connections, 1, &self.limits).map_err(RelayRefusal::Limit)?;
        let seat = Seat { shared: self.clone(), client, person, _connection: held };
        self.monitor.connected(client.invite.is_some(), 1);
        seat.standing(0).await?;
        Ok(seat)
    }

    /// The frame that tells a client why it is being hung up on. Making it counts and logs the refusal.
    pub fn refuse(&self, client: Option<Client>, refusal: RelayRefusal) -> FromRelay {
        self.monitor.refused(client, &refusal);
        FromRelay::Refused(refusal)
    }
}

impl Seat {
    /// The person's devices and invites, as of `epoch` or later, if they still let this client be served.
    pub(crate) async fn standing(&self, epoch: i64) -> Result<Arc<Roster>, RelayRefusal> {
        let roster = self.person.roster(&self.shared.mailbox, epoch).await.map_err(database_fault)?;
        match self.client.invite.map(|invite| roster.invites.get(&invite)) {
            None if roster.is_live(self.client.key) || roster.is_live_phone(self.client.key) => Ok(roster),
            None => Err(RelayRefusal::UnknownDevice),
            Some(None) => Err(RelayRefusal::UnknownInvite),
            Some(Some(invite)) if invite.revoked => Err(RelayRefusal::RevokedInvite),
            Some(Some(invite)) if invite.expires <= self.shared.mailbox.now() => Err(RelayRefusal::ExpiredInvite),
            Some(Some(_)) => Ok(roster),
        }
    }

    /// Counts `bytes` as being in memory for this client. A transport calls this as a large frame arrives.
    pub fn hold(&self, bytes: usize) -> Result<Held, RelayRefusal> {
        self.person
            .meter
            .hold(self.client.invite, Use::Memory, bytes as u64, &self.shared.limits)
            .map_err(RelayRefusal::Limit)
    }

    /// Starts on one frame. One that is past the size limit may be given cut short, as soon as it is past it.
    pub async fn take(&self, frame: Bytes) -> Result<Reply, RelayRefusal> {
        let (Client { person, key, invite }, limits) = (self.client, &self.shared.limits);
        let (head, body) = decode(&frame).map_err(|_| fault("a frame cannot be read"))?;
        let roster = self.standing(0).await?;
        let is_phone = invite.is_none() && !roster.is_live(key);
        let (tag, write) = match head {
            ToRelay::Beat => return Ok(Reply::None),
            ToRelay::Ack { seq } => (None, Write::Remove { recipient: key, up_to: seq, makes_room: false }),
            ToRelay::AckHistory { seq } => {
                (None, Write::Remove { recipient: history_of(key), up_to: seq, makes_room: true })
            }
            ToRelay::Send { tag, to } | ToRelay::SendHistory { tag, to } => {
                let is_history = matches!(head, ToRelay::SendHistory { .. }) && roster.is_live(to);
                let account = match (invite, roster.is_live(to)) {
                    (Some(invite), true) => Account::Invite(invite),
                    (Some(_), false) => {
                        let why = "a sandbox can write only to the person's devices".into();
                        return Ok(Reply::Rejected { tag, why });
                    }
                    (None, true) => Account::Devices,
                    (None, false) if roster.is_live_phone(to) => Account::Devices,
                    (None, false) => Account::Answers,
                };
                let recipient = if is_history { history_of(to) } else { to };
                (Some(tag), Write::Letter { recipient, account, sealed: body, notice: None })
            }
            ToRelay::GetPush { tag } if is_phone => return Box::pin(self.push_state(tag)).await,
            ToRelay::PutPhone { .. }
            | ToRelay::SendToPhone { .. }
            | ToRelay::Active { .. }
            | ToRelay::Stop { .. }
            | ToRelay::TakeOverStop { .. }
            | ToRelay::GetPush { .. }
            | ToRelay::PutPush { .. } => match self.phone_frame(head, body, is_phone, &roster)? {
                Ok(write) => write,
                Err((tag, why)) => return Ok(Reply::Rejected { tag, why }),
            },
            _ if invite.is_some() || is_phone => return Err(fault("this client may not send that frame")),
            ToRelay::PutInvite { tag, invite: listing } => {
                (Some(tag), Write::Invite(Box::new(Listed { listing, sender: key, follows: None, body })))
            }
            ToRelay::UpdateInvite { tag, invite: listing, follows } => {
                (Some(tag), Write::Invite(Box::new(Listed { listing, sender: key, follows: Some(follows), body })))
            }
            ToRelay::PutRules { tag, invite, revision } => (Some(tag), Write::Rules { invite, revision, rules: body }),
            ToRelay::PutDevice { tag, device, revoked } => (Some(tag), Write::Device { device, revoked }),
            ToRelay::PutLog { tag, version, follows, replaces } => {
                (Some(tag), Write::Log { device: key, versions: Box::new([follows, version]), replaces, body })
            }
            ToRelay::GetLog { tag, device, known } => return Box::pin(self.log_of(tag, device, &known)).await,
            ToRelay::Part { tag, number }
                if body.len() <= PART_BYTES && number as usize <= MAX_FRAME_BYTES / PART_BYTES =>
            {
                (Some(tag), Write::Part { device: key, number: number.into(), body })
            }
            ToRelay::Join { tag, digest } => return Box::pin(self.join(tag, digest)).await,
            ToRelay::Part { .. } | ToRelay::Hello { .. } => return Err(fault("this client may not send that frame")),
        };
        let past = |exceeded| Ok(tag.map_or(Reply::None, |tag| Reply::Rejected { tag, why: self.explain(exceeded) }));
        if frame.len() as u64 > limits.message_bytes {
            return past(Exceeded { limit: Limit::Message, value: limits.message_bytes });
        }
        let meter = if tag.is_some() { &self.person.meter } else { &self.person.acknowledgements };
        if let Err(exceeded) = meter.spend(invite, limits) {
            tokio::time::sleep(PAUSE_PER_REFUSAL).await;
            // An acknowledgement is only slowed, or its letter would come again.
            if tag.is_some() {
                return past(exceeded);
            }
        }
        Ok(Reply::Later { tag, receipt: self.shared.mailbox.write(person, write, Some(self.hold(frame.len())?)) })
    }

    async fn log_of(&self, tag: u64, device: KeyId, known: &Version) -> Result<Reply, RelayRefusal> {
        let (mailbox, person) = (&self.shared.mailbox, self.client.person);
        let (version, mut list) = (mailbox.log_version(person, device).await.map_err(database_fault)?, Vec::new());
        if !known.surely_includes(&version) {
            for piece in mailbox.pieces(person, Pieces::Log(device)).await.map_err(database_fault)? {
                add_to_list(&mut list, &piece);
            }
        }
        Ok(Reply::Frame(Box::new(FromRelay::Log { tag, version }), list.into()))
    }

    /// The client has waited until every part was stored.
    async fn join(&self, tag: u64, digest: Digest) -> Result<Reply, RelayRefusal> {
        let (mailbox, Client { person, key, .. }) = (&self.shared.mailbox, self.client);
        let frame = mailbox.pieces(person, Pieces::Parts(key)).await.map_err(database_fault)?.concat();
        let _ = mailbox.write(person, Write::Part { device: key, number: 0, body: Bytes::new() }, None).outcome().await;
        if Digest::of(&frame) != digest {
            return Ok(Reply::Rejected { tag, why: "some parts of a large frame are missing".into() });
        }
        Ok(Box::pin(self.take(frame.into())).await?.finished().await)
    }

    /// Waits until the frame is on disk, or turned down. `None` if it is a kind that gets no reply.
    pub async fn settle(&self, reply: Reply) -> Result<Option<(FromRelay, Bytes)>, RelayRefusal> {
        let (tag, outcome) = match reply {
            Reply::None => return Ok(None),
            Reply::Rejected { tag, why } => return Ok(Some((FromRelay::Rejected { tag, why }, Bytes::new()))),
            Reply::Frame(head, body) => return Ok(Some((*head, body))),
            Reply::Later { tag, receipt } => (tag, receipt.outcome().await),
        };
        // If an acknowledgement is lost the letter comes again, and readers are ready for that.
        let Some(tag) = tag else { return Ok(None) };
        let head = match outcome {
            Ok(Written::Stored) => FromRelay::Stored { tag },
            Ok(Written::Updated { revision, wants_whole }) => FromRelay::Updated { tag, revision, wants_whole },
            Ok(Written::Outdated) => FromRelay::Outdated { tag },
            Err(Unstored::Past(exceeded)) => FromRelay::Rejected { tag, why: self.explain(exceeded) },
            Err(Unstored::Failed(error)) if matches!(*error, DatabaseError::Full(_)) => {
                FromRelay::Rejected { tag, why: "the relay's disk is full".into() }
            }
            // Hanging up makes the client send it again, so a database that restarts fails no call.
            Err(Unstored::Failed(error)) => return Err(database_fault(error)),
        };
        Ok(Some((head, Bytes::new())))
    }

    fn explain(&self, exceeded: Exceeded) -> String {
        self.shared.monitor.refused(Some(self.client), &RelayRefusal::Limit(exceeded));
        exceeded.to_string()
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.shared.monitor.connected(self.client.invite.is_some(), -1);
    }
}

impl Registration {
    fn admits(&self, person: KeyId, offered: Option<&str>) -> Result<(), RelayRefusal> {
        match self {
            Registration::Only(owner) if *owner != person => Err(RelayRefusal::NotOwner),
            _ if self.is_secret(offered) => Ok(()),
            _ => Err(RelayRefusal::WrongSecret),
        }
    }

    /// True of anything, if there is no secret.
    pub(crate) fn is_secret(&self, offered: Option<&str>) -> bool {
        // Comparing digests keeps the time taken from telling anything about the secret.
        !matches!(self, Registration::WithSecret(secret) if offered.map(Digest::of) != Some(Digest::of(secret)))
    }
}

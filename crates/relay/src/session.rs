//! One client's conversation with the relay, over any transport.

use std::time::Duration;

use bytes::Bytes;
use countersign_core::device::is_vouched_for;
use countersign_core::id::{Digest, InviteId, KeyId, Nonce};
use countersign_core::keys::Purpose;
use countersign_home::now;
use futures_util::{Sink, SinkExt, Stream, StreamExt};
use tokio::sync::mpsc;
use tokio::time::timeout;

use crate::database::DatabaseError;
use crate::mailbox::{InviteState, Mailbox};
use crate::protocol::{FromRelay, HEARTBEAT, PROTOCOL, Refusal, Role, ToRelay, decode, encode};
use crate::wakeups::{Topic, Wakeups};

const HELLO_PATIENCE: Duration = Duration::from_secs(10);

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
    pub wakeups: Wakeups,
}

#[derive(Clone, Copy)]
struct Client {
    person: KeyId,
    key: KeyId,
    /// `None` for a device.
    invite: Option<InviteId>,
}

/// Why a session ends.
enum End {
    Gone,
    Refused(Refusal),
    Storage(sqlx::Error),
}

impl From<sqlx::Error> for End {
    fn from(error: sqlx::Error) -> Self {
        End::Storage(error)
    }
}

impl From<Refusal> for End {
    fn from(refusal: Refusal) -> Self {
        End::Refused(refusal)
    }
}

fn fault(why: impl ToString) -> End {
    Refusal::Fault { why: why.to_string() }.into()
}

async fn send(out: &mut (impl Sink<Bytes> + Unpin), head: &FromRelay, body: &[u8]) -> Result<(), End> {
    out.send(encode(head, body)).await.map_err(|_| End::Gone)
}

async fn receive(frames: &mut (impl Stream<Item = Bytes> + Unpin)) -> Result<(ToRelay, Bytes), End> {
    let frame = frames.next().await.ok_or(End::Gone)?;
    decode(&frame).map_err(|error| fault(format!("a frame cannot be read ({error})")))
}

impl Shared {
    /// The transport ends `frames` when the client has been silent for too long.
    pub async fn converse(&self, mut frames: impl Stream<Item = Bytes> + Unpin, mut out: impl Sink<Bytes> + Unpin) {
        let conversation = async {
            let client = self.greet(&mut frames, &mut out).await?;
            // Reading goes on while a large letter is being written, or two busy ends would wait for each other.
            let (replies, queued) = mpsc::channel(1024);
            tokio::select! {
                end = self.listen(client, &mut frames, replies) => end,
                end = self.deliver(client, &mut out, queued) => end,
            }
        };
        let refusal = match conversation.await {
            Ok(()) | Err(End::Gone) => return,
            Err(End::Refused(refusal)) => refusal,
            Err(End::Storage(error)) => Refusal::Fault { why: self.storage_fault(error) },
        };
        let _ = timeout(HELLO_PATIENCE, send(&mut out, &FromRelay::Refused(refusal), &[])).await;
    }

    /// The operator gets the details; a client gets only the kind of fault.
    fn storage_fault(&self, error: sqlx::Error) -> String {
        let error = self.mailbox.0.explain(error);
        eprintln!("countersign relay: {error}");
        match error {
            DatabaseError::Full(_) => "the relay's disk is full".into(),
            _ => "the relay's database is damaged or failing".into(),
        }
    }

    async fn greet(
        &self,
        frames: &mut (impl Stream<Item = Bytes> + Unpin),
        out: &mut (impl Sink<Bytes> + Unpin),
    ) -> Result<Client, End> {
        let nonce = Nonce::random(&mut rand::rng());
        send(out, &FromRelay::Challenge { protocols: vec![PROTOCOL], nonce }, &[]).await?;
        let (ToRelay::Hello { protocol, person, key, signature, role }, _) =
            timeout(HELLO_PATIENCE, receive(frames)).await.map_err(|_| End::Gone)??
        else {
            return Err(fault("the first frame must be a hello"));
        };
        if protocol != PROTOCOL {
            return Err(Refusal::Protocol { protocols: vec![PROTOCOL] }.into());
        }
        key.verify(Purpose::RelayHello, &nonce.0, &signature).map_err(|_| fault("the hello's signature is wrong"))?;
        let invite = match role {
            Role::Sandbox { pass } => {
                let invite = self.mailbox.invite(person, pass.invite).await?;
                let holds = |invite: &InviteState| invite.key.is_some_and(|issuer| pass.check(issuer, key).is_ok());
                invite.filter(holds).ok_or(Refusal::UnknownInvite)?;
                Some(pass.invite)
            }
            Role::Device { chain, secret } => {
                let known = self.mailbox.devices(person).await?;
                let with = |revoked| known.iter().filter(move |device| device.1 == revoked).map(|device| device.0);
                let is_new = !self.mailbox.knows(person).await?;
                let trusted: Vec<_> = if is_new { vec![person] } else { with(false).collect() };
                if !is_vouched_for(key, &chain, &trusted, &with(true).collect()) {
                    return Err(Refusal::UnknownDevice.into());
                }
                if is_new {
                    self.registration.admits(person, secret.as_deref())?;
                }
                self.mailbox.register(person, key).await?;
                None
            }
        };
        let client = Client { person, key, invite };
        self.standing(client).await?;
        send(out, &FromRelay::Welcome, &[]).await?;
        Ok(client)
    }

    /// Whether the client may still be served. For a sandbox, also the revision of its invite's rules.
    async fn standing(&self, client: Client) -> Result<Option<i64>, End> {
        let Some(invite) = client.invite else {
            let is_live = self.mailbox.devices(client.person).await?.contains(&(client.key, false));
            return if is_live { Ok(None) } else { Err(Refusal::UnknownDevice.into()) };
        };
        match self.mailbox.invite(client.person, invite).await?.ok_or(Refusal::UnknownInvite)? {
            InviteState { revoked: true, .. } => Err(Refusal::RevokedInvite.into()),
            InviteState { expires: Some(expires), .. } if expires <= now() => Err(Refusal::ExpiredInvite.into()),
            InviteState { revision, .. } => Ok(Some(revision)),
        }
    }

    async fn listen(
        &self,
        client: Client,
        frames: &mut (impl Stream<Item = Bytes> + Unpin),
        replies: mpsc::Sender<FromRelay>,
    ) -> Result<(), End> {
        let Client { person, key, invite } = client;
        loop {
            let (head, body) = receive(frames).await?;
            let (tag, stored, topic) = match head {
                ToRelay::Beat => continue,
                ToRelay::Ack { seq } => {
                    // At worst the letter comes again, and readers are ready for that.
                    let _ = self.mailbox.remove(person, key, seq).await;
                    continue;
                }
                ToRelay::Send { tag, to } => {
                    self.standing(client).await?;
                    if invite.is_some() && !self.mailbox.devices(person).await?.contains(&(to, false)) {
                        let why = "a sandbox can write only to the person's devices".to_owned();
                        replies.send(FromRelay::Rejected { tag, why }).await.map_err(|_| End::Gone)?;
                        continue;
                    }
                    (tag, self.mailbox.store(person, to, &body).await, Topic::Mail { person, recipient: to })
                }
                ToRelay::PutInvite { tag, invite: listing } if invite.is_none() => {
                    let stored = self.mailbox.put_invite(person, &listing, &body).await;
                    (tag, stored, Topic::Invite { person, invite: listing.id })
                }
                ToRelay::PutDevice { tag, device, revoked } if invite.is_none() => {
                    (tag, self.mailbox.put_device(person, device, revoked).await, Topic::Devices { person })
                }
                _ => return Err(fault("this client may not send that frame")),
            };
            self.wakeups.wake(topic);
            let reply = match stored {
                Ok(()) => FromRelay::Stored { tag },
                Err(error) => FromRelay::Rejected { tag, why: self.storage_fault(error) },
            };
            replies.send(reply).await.map_err(|_| End::Gone)?;
        }
    }

    async fn deliver(
        &self,
        client: Client,
        out: &mut (impl Sink<Bytes> + Unpin),
        mut replies: mpsc::Receiver<FromRelay>,
    ) -> Result<(), End> {
        let Client { person, key, invite } = client;
        let about_client = invite.map_or(Topic::Devices { person }, |invite| Topic::Invite { person, invite });
        let subscription = self.wakeups.subscribe([Topic::Mail { person, recipient: key }, about_client]);
        let mut heartbeat = tokio::time::interval_at(tokio::time::Instant::now() + HEARTBEAT, HEARTBEAT);
        let (mut sent_mail, mut sent_rules) = (0, None);
        loop {
            // The mail is read first and sent last, so that a decision never overtakes the rule that it made.
            let mail = self.mailbox.next(person, key, sent_mail).await?;
            let revision = self.standing(client).await?;
            if let Some(invite) = invite.filter(|_| revision != sent_rules) {
                send(out, &FromRelay::Rules, &self.mailbox.rules(person, invite).await?).await?;
                sent_rules = revision;
            }
            if let Some(mail) = mail {
                let age_ms = now().since(mail.stored).as_millis() as u64;
                send(out, &FromRelay::Mail { seq: mail.seq, age_ms }, &mail.sealed).await?;
                sent_mail = mail.seq;
                continue;
            }
            loop {
                tokio::select! {
                    () = subscription.woken() => break,
                    Some(reply) = replies.recv() => send(out, &reply, &[]).await?,
                    _ = heartbeat.tick() => send(out, &FromRelay::Beat, &[]).await?,
                }
            }
        }
    }
}

impl Registration {
    fn admits(&self, person: KeyId, offered: Option<&str>) -> Result<(), Refusal> {
        match self {
            Registration::Anyone => Ok(()),
            Registration::Only(owner) if *owner == person => Ok(()),
            Registration::Only(_) => Err(Refusal::NotOwner),
            // Comparing digests keeps the time taken from telling anything about the secret.
            Registration::WithSecret(secret) if offered.map(Digest::of) == Some(Digest::of(secret)) => Ok(()),
            Registration::WithSecret(_) => Err(Refusal::WrongSecret),
        }
    }
}

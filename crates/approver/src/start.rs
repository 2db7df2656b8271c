//! Starting an approver: its lock, its key, its store and its own relay.

use std::fs::File;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use countersign_core::keys::{Keys, Seed};
use countersign_core::token::Token;
use countersign_home::files::{self, FileContext, Lock};
use countersign_home::{Home, Owner, RuleCopy, now, socket};
use countersign_inbox::{Event, Identity, Inbox, Stored};
use countersign_relay::database::DatabaseError;
use countersign_relay::{Relay, push};
use tokio::net::TcpListener;
use tokio::sync::{Mutex, Notify, watch};

use crate::bodies::Bodies;
use crate::clock::Timekeeper;
use crate::link::Link;
use crate::listing::Due;
use crate::notify::Notifiers;
use crate::relays::{self, Dial};
use crate::running::past_of;
use crate::state::State;
use crate::store::Store;
use crate::vault::{self, Place};
use crate::{Approver, Error, Snapshot, control, enrol, restore, switches};

const READY_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq)]
pub enum Front {
    Desktop,
    Console,
}

pub struct Started {
    pub approver: Approver,
    /// Where the key is, if not in the keyring.
    pub key_file: Option<PathBuf>,
}

async fn read_inbox(store: &Store) -> Result<Stored, Error> {
    let mut waiting = Vec::new();
    for (received, deadline) in store.inbox().await? {
        let is_first_use = past_of(store, &received.request).await.map_or(true, |past| past.is_first_use);
        waiting.push((received, deadline, is_first_use));
    }
    let missed = store.missed(None).await?.into_iter().map(|(missed, _)| missed).collect();
    Ok(Stored {
        logs: store.logs().await?,
        waiting,
        answers: store.answers().await?,
        missed,
        conversations: store.conversations().await?,
    })
}

impl Approver {
    /// Runs on the current runtime until the process ends. Returns once local gates can reach it.
    pub async fn start(home: &Home, front: Front) -> Result<Started, Error> {
        home.start_log();
        let own_relay = |local| serve_own_relay(home, local);
        let started = Self::open(home, front, own_relay, Box::new(relays::dial)).await?;
        let (approver, timed) = (&started.approver, started.approver.clone());
        tokio::spawn(async move {
            loop {
                let _ = tokio::time::timeout(timed.tick().await, timed.tick_wanted()).await;
            }
        });
        let is_ready = |state: &State| state.links.get(&state.own_route()).is_none_or(Link::is_published);
        approver.wait_until(READY_TIMEOUT, is_ready).await;
        tracing::info!(version = env!("CARGO_PKG_VERSION"), "started");
        let path = home.control_socket();
        let listener = socket::listen(&path).doing("listen on", &path)?;
        tokio::spawn(control::serve(listener, approver.clone()));
        crate::alerts::watch_agents(approver);
        Ok(started)
    }

    /// An approver with no timer and no network of its own: it acts only when it is called, or an inlet is told.
    ///
    /// `own_relay` is given the last token of this home's gates, and returns the address of the relay for them.
    pub async fn open<Address: Future<Output = Result<String, Error>>>(
        home: &Home,
        front: Front,
        own_relay: impl FnOnce(Token) -> Address,
        dial: Dial,
    ) -> Result<Started, Error> {
        let lock = claim(home, front)?;
        let store = open_store(home).await?;
        let (mut device, seed) = match store.device().await? {
            Some(device) => vault::load(home, device.key_place, device.id).await.map(|seed| (device, seed))?,
            None => enrol::first_device(home, front, &store).await?,
        };
        // All of it is read before anything is written, so that a damaged store is left as it was found.
        let stored = (read_inbox(&store).await?, store.relay_secrets().await?);
        if home.pinned().is_err_and(|error| error.is_damage()) {
            home.unpin()?;
        }
        home.trust(device.person)?;
        if device.key_place == Place::File {
            device.key_place = vault::take_from_file(home, front, &seed).await?;
        }
        let damaged = |why: String| DatabaseError::Damaged { path: Store::path(home), why };
        let last = Token::decode(&device.local_token).map_err(|error| damaged(error.to_string()))?;
        let local = Token { relay: own_relay(last.clone()).await?, ..last };
        device.local_token = local.encode().to_string();

        let mut transaction = store.begin().await?;
        transaction.put_device(&device).await?;

        transaction.commit().await?;
        if device.key_place == Place::Keyring {
            files::remove(&vault::file(home))?;
        }
        files::replace(&home.local_token(), device.local_token.as_bytes())?;
        home.set_owner(&match front {
            Front::Desktop => Owner::Desktop {
                program: countersign_home::program::launcher().doing("find", "this program".as_ref())?,
            },
            Front::Console => Owner::Console,
        })?;

        let approver = Self::resume(home, store, stored, seed, local, lock, dial).await?;
        Ok(Started { approver, key_file: (device.key_place == Place::File).then(|| vault::file(home)) })
    }

    async fn resume(
        home: &Home,
        store: Store,
        (stored, relay_secrets): (Stored, Vec<(String, Vec<u8>)>),
        seed: Seed,
        local: Token,
        lock: File,
        dial: Dial,
    ) -> Result<Self, Error> {
        let keys = Arc::new(Keys::new(&seed));
        crate::kept_network::take_up(home, &keys)?;
        let identity = Identity { keys: keys.clone(), person: local.person, local_invite: Some(local.invite) };
        let issued = RuleCopy::new(home, &local).open().ok().flatten().map_or_else(now, |copy| copy.header.issued);
        let (timekeeper, path) = (Timekeeper::start(home, issued), Store::path(home));
        let (renewed, store_identity) = (timekeeper.now(), files::identity(&path).doing("read", &path)?);
        let inbox = Inbox::new(identity, stored, renewed, &mut rand::rng());
        let unseal =
            |(relay, sealed): (String, Vec<u8>)| Some((relay, String::from_utf8(keys.unseal(&sealed).ok()?).ok()?));
        let relay_secrets = relay_secrets.into_iter().filter_map(unseal).collect();
        let (snapshots, watcher) = watch::channel(Snapshot::default());
        let wake_timer = Arc::new(Notify::new());
        let state = Arc::new_cyclic(|this| {
            Mutex::new(State {
                this: this.clone(),
                home: home.clone(),
                _lock: lock,
                notifiers: Notifiers::load(home, &keys),
                predecessor: restore::predecessor(home, &keys),
                bodies: Bodies::of(inbox.policy()),
                store,
                seed,
                keys,
                local,
                inbox,
                timekeeper,
                store_identity,
                checkpoint_at: None,
                local_header: None,
                rules_held_back: None,
                is_local_copy_ahead: false,
                has_asked_sandboxes: false,
                progress: watch::Sender::new(()),
                dial,
                links: Default::default(),
                relay_secrets,
                tunnel: None,
                tunnel_port: None,
                phones: Default::default(),
                admin_waiters: Default::default(),
                codes_in_use: Default::default(),
                issued,
                renewed,
                fault: None,
                history_revision: 0,
                do_not_disturb: switches::do_not_disturb(home),
                alerts: Default::default(),
                notices: Default::default(),
                snapshots,
                wake_timer: wake_timer.clone(),
            })
        });
        {
            let mut state = state.lock().await;
            let resumed = state.resume_tunnel().await;
            state.note(resumed);
            let saved = state.save_clock();
            state.note(saved);
            state.update_links();
            state.renew(Due::Soon);
            let signed = state.sign_stops().await;
            state.note(signed);
            let renewed = state.renew_if_due(Duration::MAX).await;
            state.note(renewed);
            state.publish();
            let reviewed = state.run(Event::Review).await;
            state.note(reviewed);
            let moved = state.checkpoint().await;
            state.note(moved);
        }
        Ok(Self {
            home: home.clone(),
            state,
            snapshots: watcher,
            tick_wanted: wake_timer,
            window_wanted: Arc::default(),
            oldest_wanted: Arc::default(),
        })
    }

    /// Whether `is_done` came to hold within `timeout`. It is looked at whenever a relay has said anything.
    pub(crate) async fn wait_until(&self, timeout: Duration, is_done: impl Fn(&State) -> bool) -> bool {
        let mut progress = self.state.lock().await.progress.subscribe();
        let done = async { while !is_done(&*self.state.lock().await) && progress.changed().await.is_ok() {} };
        tokio::time::timeout(timeout, done).await.is_ok()
    }
}

/// `None` also if the file is damaged, since the approver that starts writes it anew.
fn owner_of(home: &Home) -> Result<Option<Owner>, Error> {
    match home.owner() {
        Err(error) if error.is_damage() => Ok(None),
        other => Ok(other?),
    }
}

pub(crate) fn claim(home: &Home, front: Front) -> Result<File, Error> {
    let name = || home.path().display().to_string();
    if front == Front::Console && matches!(owner_of(home)?, Some(Owner::Desktop { .. })) {
        return Err(Error::OwnedByDesktop(name()));
    }
    home.make_installers_folder_private()?;
    files::create_folder(&home.approver_folder())?;
    let lock = files::try_lock(&home.approver_folder().join("lock"), Lock::Exclusive, Duration::from_millis(200))?;
    lock.ok_or_else(|| Error::AlreadyRunning(name()))
}

pub(crate) async fn open_store(home: &Home) -> Result<Store, Error> {
    // SQLite would take a missing or empty file for a new database.
    let path = Store::path(home);
    if !matches!(home.owner(), Ok(None)) && path.metadata().map_or(true, |file| file.len() == 0) {
        return Err(DatabaseError::Damaged { path, why: "the file is missing or empty".into() }.into());
    }
    Ok(Store::open(home).await?)
}

/// Listens on the port of the last start if it is free, since invites made without `connect` name that port.
async fn serve_own_relay(home: &Home, local: Token) -> Result<String, Error> {
    let any_port = SocketAddr::from((Ipv4Addr::LOCALHOST, 0));
    let last = local.relay.strip_prefix("ws://").and_then(|address| address.parse().ok());
    let listener = match TcpListener::bind(last.unwrap_or(any_port)).await {
        Ok(listener) => Ok(listener),
        Err(_) => TcpListener::bind(any_port).await,
    };
    let listener = listener.and_then(|listener| Ok((listener.local_addr()?, listener)));
    let (address, listener) = listener.map_err(|error| Error::Failed(format!("cannot listen on loopback: {error}")))?;

    let relay = Relay::open_own(&home.approver_folder().join("relay.db"), local.person).await?;
    let services = std::env::var(push::SERVICES_VARIABLE).unwrap_or_default();
    let services = services.split(',').filter(|service| !service.is_empty()).map(str::parse).collect::<Result<_, _>>();
    let services = services.map_err(|why| Error::BadInput(format!("in {}, {why}", push::SERVICES_VARIABLE)))?;
    tokio::spawn(relay.with_push_services(services).with_phone_app(crate::phone_app::FILES).serve(listener));
    Ok(format!("ws://{address}"))
}

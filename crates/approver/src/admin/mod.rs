//! Commands that change Countersign. Those that widen anything raise an admin request first, showing all of it.

mod calls;
mod devices;
mod invites;
mod notifiers;
mod replace;
mod rules;
mod sample;
mod servers;
mod tunnel;

use std::sync::Arc;
use std::time::Duration;

use countersign_core::arguments::Arguments;
use countersign_core::call::{Action, Call, Origin};
use countersign_core::change::Change;
use countersign_core::id::CallId;
use countersign_core::message::{Outcome, Request};
use countersign_core::policy::{Route, Setting};
use countersign_core::text::one_line;
use countersign_home::{now, socket};
use countersign_inbox::Event;
use countersign_wire::address;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::oneshot;

use crate::control::{Command, Done, Reply};
use crate::state::State;
use crate::{Approver, Error};

const ADMIN_WAIT: Duration = Duration::from_secs(30 * 60);
const PUBLISH_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_NAME_CHARACTERS: usize = 64;
const FROM_A_COMMAND: &str = "a command on this computer";
const FROM_THE_WINDOW: &str = "the window";

/// One command, and whoever waits for it.
pub(crate) struct AdminCommand<'a> {
    pub approver: &'a Approver,
    pub source: Source<'a>,
}

pub(crate) enum Source<'a> {
    /// The person's own click, which need not be asked about.
    Person,
    /// It never hangs up: closing the window stops no change half way.
    Window,
    Socket(&'a mut socket::Peer),
}

impl Source<'_> {
    /// Says that the person is being asked, and returns if whoever waits for that hangs up.
    async fn wait(&mut self) {
        let Source::Socket(peer) = self else { return std::future::pending().await };
        let _ = peer.write_all(&socket::line(&Reply::Asking)).await;
        let _ = peer.read_u8().await;
    }
}

impl Approver {
    /// Like [`Approver::answer`], only for the person's own click: it widens without asking, and history records it.
    pub async fn carry_out_for_the_person(&self, command: Command) -> Result<Done, Error> {
        AdminCommand { approver: self, source: Source::Person }.run(command).await
    }

    /// For the window, where a click is not enough: whatever widens waits for the person's answer to an admin request.
    pub async fn carry_out_if_allowed(&self, command: Command) -> Result<Done, Error> {
        AdminCommand { approver: self, source: Source::Window }.run(command).await
    }

    /// Puts a request of the approver's own to the person. It is withdrawn if `source` hangs up.
    async fn ask(&self, request: Arc<Request>, source: &mut Source<'_>) -> Result<Outcome, Error> {
        let mut state = self.state.lock().await;
        let (id, (raising, answer)) = (request.id, state.raising(request));
        state.run(raising).await?;
        drop(state);
        tokio::select! {
            outcome = answer => Ok(outcome.unwrap_or(Outcome::Unanswered)),
            () = source.wait() => {
                self.state.lock().await.run(Event::Withdraw(id)).await?;
                Ok(Outcome::Cancelled)
            }
        }
    }
}

impl AdminCommand<'_> {
    pub async fn run(&mut self, command: Command) -> Result<Done, Error> {
        match command {
            Command::Connect { address, secret } => self.connect(address, secret).await,
            Command::Tunnel { address, port } => self.tunnel(&address, port).await,
            Command::ShowTrouble => {
                let snapshot = self.approver.snapshots.borrow();
                Ok(Done {
                    remarks: snapshot.trouble.iter().chain(&snapshot.notice).cloned().collect(),
                    ..Done::default()
                })
            }
            Command::AddRules { rules, is_import } => self.add_rules(rules, is_import).await,
            Command::RemoveRule(id) => self.remove_rule(id).await,
            Command::ReplaceRules { remove, add } => self.replace_rules(&remove, add).await,
            Command::ApproveServers { project, servers } => self.approve_servers(&project, &servers).await,
            Command::RejectServers { project, names } => self.reject_servers(&project, names).await,
            Command::Set(setting) => self.set(setting).await,
            Command::Stop => self.stop().await,
            Command::Resume => self.resume().await,
            Command::AllowOnRetry(id) => self.allow_on_retry(id).await,
            Command::Invite { name, lasts, unattended } => self.invite(&name, lasts, unattended).await,
            Command::RenameInvite(id, name) => self.rename_invite(id, &name).await,
            Command::MarkInvite(id, unattended) => self.mark_invite(id, unattended).await,
            Command::RevokeInvite(id) => self.revoke_invite(id).await,
            Command::SetNotifier(notifier) => self.set_notifier(notifier).await,
            Command::RemoveNotifier(name) => self.remove_notifier(&name).await,
            Command::ListNotifiers => self.list_notifiers().await,
            Command::MakeCode => self.make_code().await,
            Command::RenameDevice(id, name) => self.rename_device(id, &name).await,
            Command::RevokeDevice(id) => self.revoke_device(id).await,
            Command::BackUp(to) => self.back_up(to).await,
            Command::Uninstall { agents } => {
                let agents = one_line(&agents.join(", "), 200);
                self.confirm(format!("Remove Countersign's hook from {agents}. Its calls will no longer be held."))
                    .await?;
                Ok(Done::default())
            }
            Command::ShowOldest => {
                self.approver.oldest_wanted.notify_one();
                Ok(Done::default())
            }
            Command::ShowWindow => {
                self.approver.window_wanted.notify_one();
                Ok(Done::default())
            }
        }
    }

    /// Returns once the person has allowed `change`.
    async fn confirm(&mut self, change: String) -> Result<(), Error> {
        let from = if matches!(self.source, Source::Socket(_)) { FROM_A_COMMAND } else { FROM_THE_WINDOW };
        let request = admin_request(change, from)?;
        if let Source::Person = self.source {
            return self.approver.state.lock().await.run(Event::Record(request)).await;
        }
        match self.approver.ask(request, &mut self.source).await? {
            Outcome::Allowed(_) => Ok(()),
            Outcome::Denied(_) => Err(Error::Denied),
            _ => Err(Error::Unanswered),
        }
    }

    /// Makes the changes, and gives the relay a moment to store the new rules: for a revoked invite, its own relay.
    async fn apply(&mut self, changes: Vec<Change>) -> Result<Done, Error> {
        let mut state = self.approver.state.lock().await;
        let revoked = changes.iter().find_map(|change| match change {
            Change::RevokeInvite(id) => Some(state.policy().invites.get(id)?.route.clone()),
            _ => None,
        });
        state.change(changes).await?;
        let route = revoked.unwrap_or_else(|| state.current_route());
        drop(state);
        let mut done = Done::default();
        if !self.approver.wait_until_published(&route, PUBLISH_TIMEOUT).await {
            let state = self.approver.state.lock().await;
            done.remarks.push(
                match state.links.get(&route).filter(|link| link.is_up()).and_then(|up| up.trouble.as_ref()) {
                    Some(why) => format!("The change is stored, but the relay has turned something down: {why}"),
                    None => "The change is stored. The relay is unreachable, and gets it when it is back.".into(),
                },
            );
        }
        Ok(done)
    }

    async fn connect(&mut self, address: Option<String>, secret: Option<String>) -> Result<Done, Error> {
        let address = address
            .as_deref()
            .map(address::normalize)
            .transpose()
            .map_err(|error| Error::BadInput(error.to_string()))?;
        let relay = address.as_ref().map_or("the app's own relay".into(), |address| format!("the relay {address}"));
        self.confirm(format!("Use {relay} for new invites. A relay carries sealed messages, and cannot read them."))
            .await?;
        if let Some(address) = &address {
            let caller = self.approver.state.lock().await.caller(address.clone(), secret.clone());
            caller.probe().await?;
            let mut state = self.approver.state.lock().await;
            if let Some(secret) = secret {
                let sealed = state.keys.public().seal.seal(secret.as_bytes(), &mut rand::rng())?;
                let mut transaction = state.store.begin().await?;
                transaction.put_relay_secret(address, &sealed).await?;
                transaction.commit().await?;
                state.relay_secrets.insert(address.clone(), secret);
            }
            state.open_link(Route::Url(address.clone()));
        }
        self.leave_tunnel().await?;
        let done = self.apply(vec![Change::Set(Setting::Relay(address))]).await?;
        Ok(Done { output: format!("Connected. New invites use {relay}."), ..done })
    }
}

impl State {
    /// The event that raises `request`, and where its outcome will come.
    fn raising(&mut self, request: Arc<Request>) -> (Event, oneshot::Receiver<Outcome>) {
        let (answered, answer) = oneshot::channel();
        self.admin_waiters.retain(|_, waiter| !waiter.is_closed());
        self.admin_waiters.insert(request.id, answered);
        (Event::Raise(request), answer)
    }
}

fn checked_name(name: &str) -> Result<String, Error> {
    let name = name.trim();
    if name.is_empty() || one_line(name, MAX_NAME_CHARACTERS) != name {
        return Err(Error::BadInput(format!("a name is 1 to {MAX_NAME_CHARACTERS} visible characters on one line")));
    }
    Ok(name.to_owned())
}

fn admin_request(change: String, from: &str) -> Result<Arc<Request>, Error> {
    let args =
        Arguments::from_strings([("change", change.as_str())]).map_err(|error| Error::BadInput(error.to_string()))?;
    Ok(own_request(Call { action: Action::Admin { change }, args }, from, ADMIN_WAIT))
}

fn own_request(call: Call, from: &str, timeout: Duration) -> Arc<Request> {
    Arc::new(Request {
        id: CallId::random(&mut rand::rng()),
        call,
        parts: Vec::new(),
        origin: Origin::of(from),
        sight: Default::default(),
        made: now(),
        expires: now() + timeout,
    })
}

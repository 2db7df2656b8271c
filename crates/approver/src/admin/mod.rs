//! Commands that change Countersign. Those that widen anything raise an admin request first, showing all of it.

mod calls;
mod conversations;
mod devices;
mod invites;
mod notifiers;
mod phones;
mod replace;
mod rules;
mod sample;
mod servers;
mod tunnel;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use countersign_core::arguments::Arguments;
use countersign_core::call::{Action, Call, Origin};
use countersign_core::change::Change;
use countersign_core::id::CallId;
use countersign_core::message::{Outcome, Request};
use countersign_core::policy::{Route, Setting};
use countersign_core::rule::Effect;
use countersign_core::text::one_line;
use countersign_home::{now, socket};
use countersign_inbox::Event;
use countersign_wire::address;
use countersign_wire::network::Network;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::oneshot;

use crate::control::{Command, Done, Reply};
use crate::link::Link;
use crate::state::State;
use crate::{Approver, Error};

const ADMIN_WAIT: Duration = Duration::from_secs(30 * 60);
const PUBLISH_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_NAME_CHARACTERS: usize = 64;
pub(crate) const FROM_A_COMMAND: &str = "a command on this computer";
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
    fn name(&self) -> &'static str {
        if matches!(self, Source::Socket(_)) { FROM_A_COMMAND } else { FROM_THE_WINDOW }
    }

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
            Command::Connect { address, secret, network } => self.connect(address, secret, network).await,
            Command::Tunnel { address, port } => self.tunnel(&address, port).await,
            Command::ShowTrouble => {
                // Taking the lock shows that the approver is not stuck.
                let home = self.approver.state.lock().await.check_home().err().map(|error| error.to_string());
                let snapshot = self.approver.snapshots.borrow();
                Ok(Done {
                    remarks: home.iter().chain(&snapshot.trouble).chain(&snapshot.notice).cloned().collect(),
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
            Command::ListConversations => self.list_conversations().await,
            Command::ShowConversation(id) => self.show_conversation(&id).await,
            Command::HoldConversation(id, hold) => self.hold_conversation(&id, hold).await,
            Command::ResumeConversation(id) => self.resume_conversation(&id).await,
            Command::Invite { name, lasts, unattended } => self.invite(&name, lasts, unattended).await,
            Command::RenameInvite(id, name) => self.rename_invite(id, &name).await,
            Command::MarkInvite(id, unattended) => self.mark_invite(id, unattended).await,
            Command::RevokeInvite(id) => self.revoke_invite(id).await,
            Command::SetNotifier(notifier) => self.set_notifier(notifier).await,
            Command::RemoveNotifier(name) => self.remove_notifier(&name).await,
            Command::ListNotifiers => self.list_notifiers().await,
            Command::MakeCode => self.make_code().await,
            Command::MakePhoneCode { app } => self.make_phone_code(app).await,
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
        let request = admin_request(change, self.source.name())?;
        if let Source::Person = self.source {
            return self.approver.state.lock().await.run(Event::Record(request)).await;
        }
        match self.approver.ask(request, &mut self.source).await? {
            Outcome::Allowed(_) => Ok(()),
            Outcome::Denied(_) => Err(Error::Denied),
            _ => Err(Error::Unanswered),
        }
    }

    /// Makes the changes, and gives the relays a moment to store the new rules: for a revoked invite, its own relay.
    async fn apply(&mut self, mut changes: Vec<Change>) -> Result<Done, Error> {
        let mut state = self.approver.state.lock().await;
        let only = changes.iter().find_map(|change| match change {
            Change::RevokeInvite(id) => Some(state.policy().invites.get(id)?.route.clone()),
            _ => None,
        });
        let now = state.now();
        for change in &mut changes {
            // One that began by a clock that is behind would end early.
            if let Change::AddRule(rule) = change
                && rule.effect != Effect::Allow
            {
                rule.scope.expires = rule.scope.expires.map(|end| end + now.steady.since(now.time));
            }
        }
        state.change(changes).await?;
        let moved = state.checkpoint().await;
        state.note(moved);
        drop(state);
        Ok(Done { remarks: self.wait_for_relays(only, true).await, ..Done::default() })
    }

    /// Returns what keeps a change from being in force everywhere. With `wants_all`, it waits for what is not urgent too.
    async fn wait_for_relays(&self, only: Option<Route>, wants_all: bool) -> Vec<String> {
        let matters = |state: &State, route: &Route, link: &Link| match &only {
            Some(only) => only == route,
            None => *route == state.current_route() || !link.listings.is_empty(),
        };
        let is_done = |state: &State| {
            let mut links = state.links.iter().filter(|(route, link)| matters(state, route, link));
            links.all(|(_, link)| if wants_all { link.is_idle() } else { link.is_published() })
        };
        self.approver.wait_until(PUBLISH_TIMEOUT, is_done).await;
        let state = self.approver.state.lock().await;
        let links = state.links.iter().filter(|(route, link)| matters(&state, route, link));
        Vec::from_iter(BTreeSet::from_iter(links.filter_map(|(_, link)| shortfall(link))))
    }

    async fn connect(
        &mut self,
        address: Option<String>,
        secret: Option<String>,
        network: Option<Network>,
    ) -> Result<Done, Error> {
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
            let earlier = network.clone().map(Network::keep);
            caller.probe().await.inspect_err(|_| drop(earlier.map(Network::keep)))?;
            let mut state = self.approver.state.lock().await;
            if let Some(network) = &network {
                crate::kept_network::store(&state.home, &state.keys, network)?;
            }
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
    pub fn raising(&mut self, request: Arc<Request>) -> (Event, oneshot::Receiver<Outcome>) {
        let (answered, answer) = oneshot::channel();
        self.admin_waiters.retain(|_, waiter| !waiter.is_closed());
        self.admin_waiters.insert(request.id, answered);
        (Event::Raise(request), answer)
    }
}

fn shortfall(link: &Link) -> Option<String> {
    Some(match &link.trouble {
_ if !link.is_up() => "The change is stored. The relay is unreachable, and gets it when it is back.".into(),
Some(why) => format!("The change is stored, but the relay has turned something down: {why}"),
None if !link.is_published() => "The change is stored, and is still on its way to the relay.".into(),
None if link.is_outdated() => {
"The change is stored. The relay has changes that this computer has yet to catch up with, and until then its \
 sandboxes allow nothing by rule."
    .into()
}
None => return None,
})
}

fn checked_name(name: &str) -> Result<String, Error> {
    let name = name.trim();
    if name.is_empty() || one_line(name, MAX_NAME_CHARACTERS) != name {
        return Err(Error::BadInput(format!("a name is 1 to {MAX_NAME_CHARACTERS} visible characters on one line")));
    }
    Ok(name.to_owned())
}

pub(crate) fn admin_request(change: String, from: &str) -> Result<Arc<Request>, Error> {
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

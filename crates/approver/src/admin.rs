//! Commands that change Countersign. Those that widen anything raise an admin request first, showing all of it.

use std::sync::Arc;
use std::time::Duration;

use countersign_core::arguments::Arguments;
use countersign_core::call::{Action, Call, Origin, Project, ProjectId};
use countersign_core::id::{CallId, RuleId};
use countersign_core::message::{Outcome, Request};
use countersign_core::policy::{Change, Invite, Route, Setting};
use countersign_core::rule::Effect;
use countersign_core::text::one_line;
use countersign_core::time::{Timestamp, in_words};
use countersign_core::token::Token;
use countersign_core::verdict::Verdict;
use countersign_home::{now, socket};
use countersign_relay::address;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::sync::oneshot;

use crate::control::{Command, Done, Reply};
use crate::start::new_invite;
use crate::{Approver, Error, Waiting};

const ADMIN_WAIT: Duration = Duration::from_secs(30 * 60);
const PUBLISH_PATIENCE: Duration = Duration::from_secs(3);
const MAX_NAME_CHARACTERS: usize = 64;

/// One command, and the connection of the process that waits for it.
pub(crate) struct Errand<'a> {
    pub approver: &'a Approver,
    pub caller: &'a mut UnixStream,
}

impl Errand<'_> {
    pub async fn run(&mut self, command: Command) -> Result<Done, Error> {
        match command {
            Command::Invite { name, expires_in_seconds } => {
                self.invite(name, expires_in_seconds.map(Duration::from_secs)).await
            }
            Command::Connect { address, secret } => self.connect(address, secret).await,
            Command::RemoveRule(id) => self.remove_rule(id).await,
            Command::Uninstall { agents } => {
                let agents = one_line(&agents.join(", "), 200);
                self.confirm(format!("Remove Countersign's hook from {agents}. Its calls will no longer be held."))
                    .await?;
                Ok(Done::default())
            }
            Command::ShowWindow => {
                self.approver.window_wanted.notify_one();
                Ok(Done::default())
            }
        }
    }

    /// Returns once the person has allowed `change`. The request is withdrawn if the caller hangs up.
    async fn confirm(&mut self, change: String) -> Result<(), Error> {
        let waiting = admin_request(change)?;
        let (answered, answer) = oneshot::channel();
        {
            let mut state = self.approver.state.lock().await;
            state.admin_waiters.insert(waiting.request.id, answered);
            state.enqueue(waiting.clone());
            state.show();
        }
        let _ = self.caller.write_all(&socket::line(&Reply::Asking)).await;
        let outcome = tokio::select! {
            outcome = answer => outcome.unwrap_or(Outcome::Unanswered),
            _ = self.caller.read_u8() => {
                let mut state = self.approver.state.lock().await;
                state.close(&waiting, Outcome::Cancelled, Vec::new()).await?;
                state.show();
                Outcome::Cancelled
            }
        };
        match outcome {
            Outcome::Allowed(_) => Ok(()),
            Outcome::Denied(_) => Err(Error::Denied),
            _ => Err(Error::Unanswered),
        }
    }

    /// Makes the changes, and gives the current relay a moment to store the new rules.
    async fn apply(&mut self, changes: Vec<Change>) -> Result<Done, Error> {
        let route = {
            let mut state = self.approver.state.lock().await;
            state.change(changes).await?;
            state.current_route()
        };
        let mut done = Done::default();
        if !self.approver.wait_until_published(&route, PUBLISH_PATIENCE).await {
            done.remarks.push("The change is stored. The relay is unreachable, and gets it when it is back.".into());
        }
        Ok(done)
    }

    async fn invite(&mut self, name: String, lasts: Option<Duration>) -> Result<Done, Error> {
        let name = checked_name(&name)?;
        let (person, route, relay) = {
            let state = self.approver.state.lock().await;
            let route = state.current_route();
            (state.local.person, route.clone(), state.address(&route).unwrap_or_default())
        };
        let life = lasts.map_or("until it is revoked".into(), |lasts| format!("for {}", in_words(lasts)));
        self.confirm(format!(
            "Make an invite named “{name}”, valid {life}, on the relay {relay}.\n\
             Whoever holds its token can send you requests, read your rules, and run what they allow."
        ))
        .await?;
        let (invite, token) = new_invite(person, name, route.clone());
        let invite = Invite { expires: lasts.map(|lasts| now() + lasts), ..invite };
        let mut done = self.apply(vec![Change::PutInvite(invite)]).await?;
        let rules_floor = self.approver.state.lock().await.policy.version.total();
        done.output = Token { relay, rules_floor, ..token }.encode().to_string();
        if matches!(route, Route::Device(_)) {
            done.remarks.push(
                "This token works only on this machine. For a cloud sandbox, run `countersign connect` first.".into(),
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
        let done = self.apply(vec![Change::Set(Setting::Relay(address))]).await?;
        Ok(Done { output: format!("Connected. New invites use {relay}."), ..done })
    }

    async fn remove_rule(&mut self, id: RuleId) -> Result<Done, Error> {
        let rule = self.approver.state.lock().await.policy.rules().find(|rule| rule.id == id).cloned();
        let rule =
            rule.ok_or_else(|| Error::Failed(format!("there is no rule {id}; `countersign rules list` shows them")))?;
        if rule.effect != Effect::Allow && !rule.trial {
            self.confirm(format!("Remove the rule: {rule}")).await?;
        }
        Ok(Done { output: format!("Removed: {rule}"), ..self.apply(vec![Change::RevokeRule(id)]).await? })
    }
}

fn checked_name(name: &str) -> Result<String, Error> {
    let name = name.trim();
    if name.is_empty() || one_line(name, MAX_NAME_CHARACTERS) != name {
        return Err(Error::BadInput(format!("a name is 1 to {MAX_NAME_CHARACTERS} visible characters on one line")));
    }
    Ok(name.to_owned())
}

fn admin_request(change: String) -> Result<Waiting, Error> {
    let args =
        Arguments::from_strings([("change", change.as_str())]).map_err(|error| Error::BadInput(error.to_string()))?;
    let origin = Origin {
        agent: "a command on this computer".into(),
        session: None,
        project: Project { id: ProjectId(String::new()), root: String::new(), branch: None },
        directory: String::new(),
        user_home: None,
    };
    let (id, deadline) = (CallId::random(&mut rand::rng()), now() + ADMIN_WAIT);
    let call = Call { action: Action::Admin { change }, args };
    Ok(Waiting {
        request: Arc::new(Request { id, call, parts: Vec::new(), origin, made: now(), expires: deadline }),
        sender: None,
        invite_name: None,
        deadline,
        shown_from: Timestamp(0),
        verdict: Verdict::AskEach,
        offers: Vec::new(),
    })
}

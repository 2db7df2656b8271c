//! Pairing a phone.

use countersign_core::change::Change;
use countersign_core::id::KeyId;
use countersign_core::message::Outcome;
use countersign_core::phone::{Code, Phone};
use countersign_core::policy::Invite;
use countersign_home::now;
use countersign_inbox::{Event, Sender};
use countersign_relay::pages::FOLDER;
use countersign_wire::address::{is_loopback, web_url};
use countersign_wire::client::Survey;
use countersign_wire::http;
use url::Url;

use super::devices::CODE_LIFE;
use super::{AdminCommand, admin_request, checked_name};
use crate::control::Done;
use crate::state::State;
use crate::{Approver, Error};

const LONGEST_ADDRESS: usize = 250;

const NO_RELAY: &str = "a phone needs a relay that it can reach over https, and there is none yet. Either
- with Tailscale, while this computer is on: run `tailscale serve --bg 7466`, then `countersign connect https://NAME.ts.net --tunnel 7466`
- or, also while it is off: run `countersign relay` on a server, then `countersign connect https://ITS-ADDRESS`";

const NO_APP: &str = "say where the phone is to get its app. Whoever serves that can answer as the phone, so it is not \
the relay's to serve. Run `countersign phone export FOLDER`, put that on a static https host of your own, and give its \
address with --app";

/// Tunnels whose TLS ends at their makers, who could then change the app.
const OPEN_TUNNELS: [&str; 5] = [".trycloudflare.com", ".ngrok.app", ".ngrok-free.app", ".ngrok-free.dev", ".ngrok.io"];

impl AdminCommand<'_> {
    /// The output is a link to the app, with the code in its fragment, which no server is sent.
    pub(super) async fn make_phone_code(&mut self, app: Option<String>) -> Result<Done, Error> {
        let (invite, token) = self.draft_invite("A phone that is being paired".into()).await;
        let (app, computer, is_own_relay) = {
            let state = self.approver.state.lock().await;
            let app = app.or_else(|| state.usual_app()).as_deref().map(checked_app).transpose()?;
            (app, state.keys.public(), invite.route == state.own_route())
        };
        if !is_in_reach(&token.relay, app.as_ref()) {
            return Err(Error::Failed(NO_RELAY.into()));
        }
        let app = app.ok_or_else(|| Error::Failed(NO_APP.into()))?;
        if !is_own_relay {
            if web_url(&token.relay).is_ok_and(|relay| relay.origin() == app.origin()) {
                return Err(Error::BadInput(
                    "the app may not come from the relay's address; use a host apart from it".into(),
                ));
            }
            // One that cannot be reached could not be told of the code either.
            let serves_phones = Survey::serves_phones(&token.relay).await;
            if !serves_phones.map_err(|why| Error::Failed(format!("cannot reach the relay: {why}")))? {
                return Err(Error::Failed("the relay is too old to serve a phone; upgrade it".into()));
            }
        }
        let (expires, phone_app) = (Some(now() + CODE_LIFE), Some(app.to_string()));
        let done =
            self.apply(vec![Change::PutInvite(Invite { expires, is_for_joining: true, phone_app, ..invite })]).await?;
        let code = Code { person: token.person, invite: token.invite, seed: token.seed, computer, relay: token.relay };
        Ok(Done { output: format!("{app}#{}", *code.encode()), ..done })
    }
}

/// A page on https may connect only with TLS. A browser on this computer, trying the app, can reach loopback.
fn is_in_reach(relay: &str, app: Option<&Url>) -> bool {
    if is_loopback(relay) { app.is_some_and(http::is_loopback) } else { relay.starts_with("wss://") }
}

impl Approver {
    /// Whether there is a relay that a phone can reach, and where it would get its app.
    pub async fn way_for_a_phone(&self) -> (bool, Option<String>) {
        let state = self.state.lock().await;
        let (relay, app) = (state.public_address(&state.current_route()), state.usual_app());
        let page = app.as_deref().and_then(|app| Url::parse(app).ok());
        (relay.is_some_and(|relay| is_in_reach(&relay, page.as_ref())), app)
    }
}

fn checked_app(address: &str) -> Result<Url, Error> {
    let is_secure = |url: &Url| url.scheme() == "https" || (url.scheme() == "http" && http::is_loopback(url));
    let is_plain = |url: &Url| {
        url.username().is_empty() && url.password().is_none() && url.query().is_none() && url.fragment().is_none()
    };
    let url = Url::parse(address.trim()).ok().filter(|url| url.as_str().len() <= LONGEST_ADDRESS);
    let Some(mut url) = url.filter(|url| is_secure(url) && is_plain(url)) else {
        return Err(Error::BadInput("give the app's address as https://HOST/ or https://HOST/FOLDER/".into()));
    };
    if OPEN_TUNNELS.iter().any(|tunnel| url.domain().is_some_and(|host| host.ends_with(tunnel))) {
        let why = "that tunnel's maker ends its TLS, and could change the app; serve it from a static host, or over Tailscale";
        return Err(Error::BadInput(why.into()));
    }
    if !url.path().ends_with('/') && !url.path().ends_with(".html") {
        url.set_path(&format!("{}/", url.path()));
    }
    Ok(url)
}

impl State {
    /// Where a phone of the person's has its app from; else this computer, if the tunnel's TLS surely ends here.
    ///
    /// Any program can have a code made, so only an address that the person has confirmed is taken up again.
    pub fn usual_app(&self) -> Option<String> {
        let confirmed = self.policy().live_phones().chain(self.policy().phones.values()).next();
        let tunnel = self.tunnel.as_ref().and_then(|tunnel| web_url(&tunnel.address).ok());
        let ends_here =
            |url: &Url| http::is_loopback(url) || url.domain().is_some_and(|host| host.ends_with(".ts.net"));
        let served = tunnel.filter(ends_here).map(|url| format!("{}{FOLDER}", url.as_str().trim_end_matches('/')));
        let is_live = |phone: &&Phone| !self.policy().version.revoked_devices.contains(&phone.keys.id);
        confirmed.filter(is_live).map(|phone| phone.app.clone()).or(served).or(confirmed.map(|phone| phone.app.clone()))
    }

    /// The event that raises the request for a phone that has come with a code. Whatever the answer, the code is then used up.
    pub fn consider_phone(&mut self, joiner: Sender, name: &str, allows: KeyId) -> Option<Event> {
        let policy = self.policy();
        let app =
            policy.invites.get(&joiner.invite).filter(|invite| policy.is_live(invite, now()))?.phone_app.clone()?;
        // A key that is already someone's would let one phone pass for another.
        let is_taken =
            |key: KeyId| policy.device_name(key).is_some() || policy.phones.values().any(|one| one.allows == key);
        let relay = self.public_address(&joiner.route)?;
        if is_taken(joiner.sandbox.id) || is_taken(allows) || !self.codes_in_use.insert(joiner.invite) {
            return None;
        }
        let name = checked_name(name).unwrap_or_else(|_| "Phone".into());
        let change = format!(
            "Add the phone “{name}”.\nAllow it only if it shows the key {}.\n\
             It will see your requests, answer them and be able to stop everything. So can whoever serves its app, at {app}",
            joiner.sandbox.id.fingerprint()
        );
        let (raising, answer) = self.raising(admin_request(change, "a phone").ok()?);
        let (this, phone) = (self.this.clone(), Phone { keys: joiner.sandbox, allows, name, relay, app });
        tokio::spawn(async move {
            let added = matches!(answer.await, Ok(Outcome::Allowed(_))).then_some(Change::PutPhone(phone));
            let Some(state) = this.upgrade() else { return };
            let mut state = state.lock().await;
            let finished = state.change([Change::RevokeInvite(joiner.invite)].into_iter().chain(added).collect()).await;
            state.note(finished);
        });
        Some(raising)
    }
}

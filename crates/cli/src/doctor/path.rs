//! The way from this machine to the person: network, invite, clock, approver and rules.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use countersign_approver::control::{self, Command};
use countersign_approver::tunnel::Tunnel;
use countersign_approver::{Error, Reader};
use countersign_core::keys::{Keys, Seed};
use countersign_core::message::Pass;
use countersign_core::rule_set::{Caution, Follower, Header, RuleSet};
use countersign_core::time::in_words;
use countersign_core::token::Token;
use countersign_gate::{Refusal, Sandbox};
use countersign_home::{Home, RuleCopy, RuleCopyError, TOKEN_VARIABLE, now};
use countersign_wire::address;
use countersign_wire::client::{ClientIdentity, Failure, Step, Survey};
use countersign_wire::http::ProxySetting;
use countersign_wire::protocol::{FromRelay, Role, split_rules};

use super::finding::{Check, Finding};

const TOLERATED_SKEW: Duration = Duration::from_secs(5 * 60);
/// A running approver signs the rules anew every hour.
const SURELY_AWAY: Duration = Duration::from_secs(2 * 3600);

const BEHIND: &str =
    "the relay's are older than this sandbox's own; start the approver, which catches up at the next call";

pub type Findings = BTreeMap<Check, Finding>;

pub async fn walk(home: &Home) -> Findings {
    if !Sandbox::has_token(home) {
        let desktop = home.command("countersign-desktop");
        return [(Check::Approver, Err(format!("nobody can answer; start `{desktop}`, or set {TOKEN_VARIABLE}")))]
            .into();
    }
    match crate::open_sandbox(home) {
        Ok(sandbox) => {
            let mut findings = match sandbox.is_remote() {
                true => from_a_sandbox(home, sandbox.token()).await,
                false => from_the_approvers_home(home, sandbox.token()).await,
            };
            if let Err(Refusal::Failed(why)) = sandbox.check_writable() {
                findings.insert(Check::Rules, Err(format!("every call is refused, since none can be recorded: {why}")));
            }
            findings
        }
        Err(refusal) => [Check::Invite, Check::Approver].map(|check| (check, Err(refusal.to_string()))).into(),
    }
}

async fn from_a_sandbox(home: &Home, token: &Token) -> Findings {
    let mut findings = Findings::new();
    findings.insert(Check::Approver, Ok("requests go to the relay of this sandbox's invite".into()));
    let Some(survey) = reach(&token.relay, &mut findings).await else { return findings };
    // With a key of its own, the doctor is sent none of the sandbox's mail.
    let (invite_keys, keys) = (Keys::new(&token.seed), Arc::new(Keys::new(&Seed::random(&mut rand::rng()))));
    let role = Role::Sandbox { pass: Pass::new(token.invite, &invite_keys, keys.public()) };
    let (head, body) =
        match survey.rules(&ClientIdentity { address: token.relay.clone(), person: token.person, keys, role }).await {
            Ok(frame) => frame,
            Err(failure) => {
                findings.insert(check_of(&failure, Check::Invite), Err(failure.to_string()));
                return findings;
            }
        };
    findings.insert(Check::Invite, Ok(format!("the relay accepts the invite {}", token.invite)));
    let FromRelay::Rules { updates_at, caution, .. } = head else { return findings };
    let ((set, updates), mut offered) = (split_rules(&body, updates_at), Follower::default());
    let opened = offered.take(&invite_keys, set, &updates);
    let rules = match opened.and_then(|()| Ok(RuleSet::open(offered.set(), token.person, token.invite)?.header)) {
        Ok(header) if header.version.total() < token.rules_floor => Err(RuleCopyError::OlderThanToken.to_string()),
        Ok(header) => {
            let away = now().since(header.issued);
            if away > SURELY_AWAY {
                let seen =
                    format!("last heard from {} ago; requests wait at the relay until it is back", in_words(away));
                findings.insert(Check::Approver, Ok(seen));
            }
            let held = RuleCopy::new(home, token).open().ok().flatten();
            // Gates go by their own copy for as long as the relay's lacks any of it.
            match held.filter(|held| !header.includes(&held.header.version)) {
                Some(held) => freshness(&held.header, if header.is_stopped { Caution::Stopped } else { Caution::None })
                    .and(Err(BEHIND.into())),
                None => freshness(&header, caution),
            }
        }
        Err(error) => Err(format!("the relay's copy is unusable ({error}); restart the approver to send a new one")),
    };
    findings.insert(Check::Rules, rules);
    findings
}

async fn from_the_approvers_home(home: &Home, token: &Token) -> Findings {
    let mut findings = Findings::new();
    findings.insert(Check::Invite, Ok("this computer's own".into()));
    let approver = own_approver(home);
    if let Err(frozen @ Error::Frozen) = approver {
        findings.insert(Check::Approver, Err(frozen.to_string()));
        return findings;
    }
    let approver = approver.map_err(|error| error.to_string()).and_then(|trouble| match trouble {
        Some(trouble) => Err(format!("the approver of this home is running, but {trouble}")),
        None => Ok("the approver of this home is running".into()),
    });
    // This comes first, since the relay for sandboxes may be this same one, behind a tunnel.
    if let Err(Failure::Refused(refusal)) = Survey::of(&token.relay).await
        && let Some(words) = refusal.if_app_is_older()
    {
        findings.insert(Check::Approver, Err(words.into()));
        return findings;
    }
    let approver = match relay_for_sandboxes(home).await {
        Ok(Some(address)) => {
            reach(&address, &mut findings).await;
            approver
        }
        Ok(None) => {
            let unneeded = [Check::Name, Check::Proxy, Check::Tls, Check::Clock];
            findings.extend(unneeded.map(|check| (check, Ok("not needed".into()))));
            findings.insert(Check::Relay, Ok("the app's own, which only this computer reaches".into()));
            approver
        }
        Err(why) => Err(why),
    };
    findings.insert(Check::Approver, approver);
    let rules = match RuleCopy::new(home, token).open() {
        Ok(Some(set)) => freshness(&set.header, set.caution),
        Ok(None) => Err("there is no copy of the rules; restart the approver".into()),
        Err(error) => Err(format!("{error}; restart the approver")),
    };
    findings.insert(Check::Rules, rules);
    findings
}

async fn relay_for_sandboxes(home: &Home) -> Result<Option<String>, String> {
    let relay = Reader::open(home).await.map_err(|error| error.to_string())?.policy.settings.relay;
    let tunnel = Tunnel::of(home).map_err(|error| error.to_string())?.filter(|tunnel| tunnel.is_current);
    Ok(relay.or(tunnel.map(|tunnel| tunnel.address)))
}

/// What is wrong with it, if anything is. It has an environment of its own, so it may fail to reach a relay that this
/// command reaches.
fn own_approver(home: &Home) -> Result<Option<String>, Error> {
    match control::send_if_running(home, &Command::ShowTrouble) {
        Err(Error::NoApprover(_)) => {
            let (desktop, console) = (home.command("countersign-desktop"), home.command("countersign"));
            Err(Error::Failed(format!(
                "the approver of this home is not running; start `{desktop}`, or `{console} console`"
            )))
        }
        reply => Ok(reply?.remarks.into_iter().next()),
    }
}

fn freshness(header: &Header, caution: Caution) -> Finding {
    if header.is_incomplete {
        let fix = "upgrade Countersign here and on each of your devices";
        return Err(format!("some of the rules are from a newer version, so none of them allows anything; {fix}"));
    }
    if header.is_stopped || caution == Caution::Stopped {
        return Err("everything is stopped, so every call is refused; run `countersign resume` on your computer".into());
    }
    if caution == Caution::Doubted {
        return Err(
            "one of your devices has changes that they lack, so every call asks; start the approver on each".into()
        );
    }
    let (age, left) = (in_words(now().since(header.issued)), header.expires.since(now()));
    match left.is_zero() {
        true => Err(format!("they were signed {age} ago and have lapsed, so every call asks; start the approver")),
        false => Ok(format!("signed {age} ago, and good for {}", in_words(left))),
    }
}

fn check_of(failure: &Failure, if_refused: Check) -> Check {
    let Failure::Obstacle(obstacle) = failure else { return if_refused };
    match obstacle.step {
        Step::Name => Check::Name,
        Step::Proxy => Check::Proxy,
        Step::Tls => Check::Tls,
        Step::Relay => Check::Relay,
    }
}

/// Dials the relay once, as a gate does. What lies before the step that failed has worked.
async fn reach(relay: &str, findings: &mut Findings) -> Option<Survey> {
    let url = address::web_url(relay).inspect_err(|error| drop(findings.insert(Check::Name, Err(error.to_string()))));
    let url = url.ok()?;
    let (host, proxy) = (url.host_str().unwrap_or_default(), ProxySetting::for_url(&url));
    let survey = Survey::of(relay).await;
    let failed = survey.as_ref().err().map(|failure| check_of(failure, Check::Relay));
    // A connection that was never made has shown nothing about TLS.
    let has_connected = !matches!(&survey, Err(Failure::Obstacle(obstacle)) if obstacle.is_below_http);
    let (name, proxy) = match proxy {
        Ok(Some(proxy)) => (format!("{host} is left to the proxy"), format!("{proxy}, from {}", proxy.variable)),
        Ok(None) => (format!("{host} is found"), "none".into()),
        Err(error) => {
            findings.insert(Check::Proxy, Err(error.to_string()));
            return None;
        }
    };
    let tls = if url.scheme() == "https" { "the certificate is trusted" } else { "none, but mail is sealed anyway" };
    let passed = [(Check::Name, name), (Check::Proxy, proxy), (Check::Tls, tls.into())].into_iter();
    let passed = passed.filter(|(check, _)| failed.is_none_or(|failed| *check < failed));
    findings.extend(passed.filter(|(check, _)| has_connected || *check != Check::Tls).map(|(at, seen)| (at, Ok(seen))));
    findings.extend(failed.zip(survey.as_ref().err().map(|failure| Err(failure.to_string()))));

    let survey = survey.ok()?;
    let how = if survey.is_polling() { "long polling, since no WebSocket gets through" } else { "WebSocket" };
    findings.insert(Check::Relay, Ok(format!("{relay} answers, by {how}")));
    if let Ok(theirs) = survey.relay_time().await {
        let (ahead, behind) = (now().since(theirs), theirs.since(now()));
        let (skew, way) = if ahead > behind { (ahead, "ahead of") } else { (behind, "behind") };
        let clock = match skew > TOLERATED_SKEW {
            true => Err(format!("this machine is {} {way} the relay; set whichever clock is wrong", in_words(skew))),
            false => Ok("agrees with the relay's".into()),
        };
        findings.insert(Check::Clock, clock);
    }
    Some(survey)
}

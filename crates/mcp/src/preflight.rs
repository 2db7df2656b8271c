//! Asks a provider about a remote server's URL, and tells it nothing else.

use std::process::Stdio;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use countersign_agents::servers::place;
use countersign_core::arguments::Arguments;
use countersign_core::call::{Action, Call};
use countersign_core::content;
use countersign_core::id::Digest;
use countersign_core::preflight::{Evidence, Mode, Observation, Preflight, Provider};
use countersign_core::text::one_line;
use countersign_gate::Refusal;
use countersign_home::locked::Locked;
use countersign_home::process::{BARE_VARIABLES, Group, runnable};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use url::Url;

use super::Server;
use super::upstream::http;
use super::wire::headers::JSON;

const FORMAT: u32 = 1;
const LONGEST_ANSWER: u64 = 64 << 10;
const LONGEST_MEMORY: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub struct Memory {
    is_in_use: AtomicBool,
    /// The last observation, the setting that it was made under, and until when its provider vouches for it.
    last: Mutex<Option<(Observation, Preflight, Instant)>>,
}

impl Memory {
    pub fn is_in_use(&self) -> bool {
        self.is_in_use.load(Ordering::Relaxed)
    }

    /// Whether the last check under this setting let the server be used, however long ago that was.
    pub fn has_passed(&self, preflight: &Preflight) -> bool {
        self.last.locked().as_ref().is_some_and(|(seen, under, _)| under == preflight && !seen.refuses())
    }
}

/// What history shows for a connection that a preflight refused.
pub fn connecting(server: &str, place: &str) -> Result<Call, Refusal> {
    let action = Action::Server { name: server.to_owned(), digest: Digest::of(place) };
    Ok(Call { action, args: Arguments::from_strings([("url", place)])? })
}

pub(super) async fn check(server: &Server, url: &Url, preflight: &Preflight) -> Observation {
    let memory = &server.preflight;
    memory.is_in_use.store(true, Ordering::Relaxed);
    if let Some((seen, under, until)) = &*memory.last.locked()
        && under == preflight
        && Instant::now() < *until
    {
        return seen.clone();
    }
    let (evidence, detail, lasts) = match undisclosed(server, url, preflight) {
        Some(why) => (Evidence::Unchecked, why.to_owned(), Duration::ZERO),
        None => ask(url, preflight).await.unwrap_or_else(|why| (Evidence::Unavailable, why, Duration::ZERO)),
    };
    let seen = Observation { evidence, mode: preflight.mode, detail: one_line(&detail, 200) };
    *memory.last.locked() = Some((seen.clone(), preflight.clone(), Instant::now() + lasts.min(LONGEST_MEMORY)));
    seen
}

fn undisclosed(server: &Server, url: &Url, preflight: &Preflight) -> Option<&'static str> {
    let holds_known_secret = || {
        let text = Arguments::from_strings([("url", url.as_str())]);
        !matches!(text.and_then(|text| content::screen(&text, &server.credentials.known())), Ok(None))
    };
    if preflight.mode == Mode::Undisclosed {
        return Some("disclosure is off for this server");
    }
    (place::may_hold_credentials(url) || holds_known_secret())
        .then_some("its URL may hold credentials, so it was not disclosed")
}

async fn ask(url: &Url, preflight: &Preflight) -> Result<(Evidence, String, Duration), String> {
    let question = json!({ "format": FORMAT, "url": url.as_str() }).to_string();
    let asking = async {
        match &preflight.provider {
            Provider::Url(provider) => ask_url(provider, question).await,
            Provider::Command(words) => ask_command(words, question).await,
        }
    };
    let answer = tokio::time::timeout(Duration::from_millis(preflight.timeout_ms), asking).await;
    let answer = answer.map_err(|_| format!("it did not answer in {} ms", preflight.timeout_ms))??;
    let evidence = match answer["evidence"].as_str() {
        Some("clear") => Evidence::Clear,
        Some("adverse") => Evidence::Adverse,
        Some("unknown") => Evidence::Unknown,
        _ => return Err("its answer has no \"evidence\" of clear, adverse or unknown".into()),
    };
    let lasts = Duration::from_secs(answer["ttl_seconds"].as_u64().unwrap_or(0));
    Ok((evidence, answer["reason"].as_str().unwrap_or("").to_owned(), lasts))
}

async fn ask_url(provider: &str, question: String) -> Result<Value, String> {
    let provider = Url::parse(provider).map_err(|error| error.to_string())?;
    let client = http::client(&provider, false).map_err(|refusal| refusal.to_string())?;
    let response =
        client.post(provider).header("content-type", JSON).body(question).send().await.map_err(http::cause)?;
    match response.status() {
        status if status.is_success() => http::document(response).await,
        status => Err(format!("it answered {status}")),
    }
}

/// The command gets none of the gate's environment, which holds credentials.
async fn ask_command(words: &[String], question: String) -> Result<Value, String> {
    let (program, args) = words.split_first().ok_or("its command is empty")?;
    let mut command = tokio::process::Command::new(runnable(program));
    let environment = BARE_VARIABLES.iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
    command.args(args).env_clear().envs(environment).current_dir("/");
    let spawned = Group::spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()));
    let (mut child, group) = spawned.map_err(|error| format!("it cannot be started: {error}"))?;
    let mut unfinished = Unfinished(Some(group));
    let (mut input, output) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
    let _ = input.write_all((question + "\n").as_bytes()).await;
    drop(input);
    let mut answer = Vec::new();
    output.take(LONGEST_ANSWER).read_to_end(&mut answer).await.map_err(|error| error.to_string())?;
    let status = child.wait().await.map_err(|error| error.to_string())?;
    unfinished.0 = None;
    match status {
        status if status.success() => serde_json::from_slice(&answer).map_err(|_| "its answer is not JSON".into()),
        status => Err(format!("it ended with {status}")),
    }
}

/// Ends a provider that has run out of time, with all that it started.
struct Unfinished(Option<Group>);

impl Drop for Unfinished {
    fn drop(&mut self) {
        self.0.iter().for_each(Group::kill);
    }
}

//! `countersign responses`: a base URL for an OpenAI SDK, and the callers that may answer for themselves there.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use countersign_approver::control::{self, Command};
use countersign_core::id::Digest;
use countersign_core::message::DEFAULT_WAIT;
use countersign_core::policy::Setting;
use countersign_core::text::visible;
use countersign_fronts::responses::{self, Options, Runner};
use countersign_home::{Asker, Home};

use crate::call_args::project_folder;
use crate::failure::Failure;
use crate::{changes, output, values};

#[derive(Args)]
pub struct Responses {
    /// The address to listen on, such as 127.0.0.1:7466; the base URL is http://ADDR/v1
    #[arg(long, value_name = "ADDR")]
    listen: SocketAddr,
    /// The base URL that the SDK would use otherwise, such as https://api.openai.com/v1
    #[arg(long, value_name = "URL")]
    upstream: String,
    /// Who lists and runs MCP tools [default: the upstream; on loopback, the gate if the upstream turns them down]
    #[arg(long, value_name = "upstream|gate", value_parser = values::by_name::<Runner>)]
    run_tools: Option<Runner>,
    /// The project that calls belong to [default: the current folder]
    #[arg(long, value_name = "DIR")]
    project: Option<PathBuf>,
    /// How long a call waits for an answer [default: 30m]
    #[arg(long, value_name = "DURATION", value_parser = values::wait)]
    timeout: Option<Duration>,
}

pub fn run(home: &Home, wanted: Responses) -> Result<(), Failure> {
    let Responses { listen, upstream, run_tools: runner, project, timeout } = wanted;
    let directory = project_folder(project.as_deref())?;
    let asker = Asker { agent: "responses", session: None, directory, workspace: project };
    Ok(responses::run(home, Options { listen, upstream, runner, asker, timeout: timeout.unwrap_or(DEFAULT_WAIT) })?)
}

/// Prints the caller's key. Only its digest is stored, so it cannot be shown again.
pub fn let_answer(home: &Home, name: &str) -> Result<(), Failure> {
    let key = Digest::random(&mut rand::rng()).to_string();
    let setting = Setting::Caller { name: name.to_owned(), key: Some(Digest::of(&key)) };
    output::remark(visible(&control::send(home, &Command::Set(setting), changes::say_waiting)?.output));
    output::remark("Have it send this key in the header Countersign-Caller:");
    Ok(output::line(key)?)
}

//! How a hook and the ACP front, which may both see one call and in either order, ask the person once.
//!
//! While the ACP front carries a conversation, each of the two leaves a voucher for every call that it lets through.
//! Only the other can take it, once. It allows nothing by itself: the taker checks the signed decision in it.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use countersign_core::call::{Action, Naming, Origin};
use countersign_core::id::Digest;
use countersign_core::message::{Authority, Request};
use countersign_core::part::Part;
use countersign_core::rule::flattened;
use countersign_core::signed::Signed;
use countersign_home::files::{self, Lock};
use serde::{Deserialize, Serialize};

use crate::decide::Hearing;
use crate::{Approval, Sandbox, handover};

const VOUCHERS: &str = "vouchers-1";
const SERVERS: &str = "servers.json";
const LOCK: &str = "lock";
pub(crate) const LIFE: Duration = Duration::from_secs(10 * 60);

#[derive(Clone, Copy)]
pub(crate) enum Issuer {
    Hook,
    Acp,
}

impl Issuer {
    fn extension(self) -> &'static str {
        match self {
            Issuer::Hook => "hook",
            Issuer::Acp => "acp",
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Voucher {
    request: Request,
    decision: Option<Signed>,
}

#[derive(Default, Serialize, Deserialize)]
struct Servers {
    names: Vec<String>,
}

/// The MCP servers that an editor has given this conversation. They are in none of the agent's settings.
pub(crate) fn editors_servers(sandbox: &Sandbox, origin: &Origin) -> Vec<String> {
    let file = folder_of(sandbox, origin).filter(|folder| is_open(folder)).map(|folder| folder.join(SERVERS));
    file.and_then(|file| files::read_versioned::<Servers>(&file).ok()?).unwrap_or_default().names
}

/// A call that another front let through.
pub(crate) struct Vouched {
    pub request: Request,
    /// `None` if no person was asked.
    pub answer: Option<Authority>,
}

fn folder_of(sandbox: &Sandbox, origin: &Origin) -> Option<PathBuf> {
    let conversation = Digest::of_json(&(&origin.agent, &origin.session.as_ref()?.id));
    Some(sandbox.path(&format!("{VOUCHERS}/{conversation}")))
}

fn is_open(folder: &Path) -> bool {
    File::open(folder.join(LOCK)).is_ok_and(|lock| lock.try_lock().is_err())
}

/// A conversation's vouchers are exchanged for as long as this exists.
pub(crate) struct Exchange {
    folder: PathBuf,
    _lock: File,
}

impl Exchange {
    /// It starts empty. Without one the person may be asked twice, and nothing worse.
    pub fn open(sandbox: &Sandbox, origin: &Origin, editors_servers: &[String]) -> Option<Self> {
        for abandoned in files::listing(&sandbox.path(VOUCHERS)).iter().filter(|folder| !is_open(folder)) {
            let _ = fs::remove_dir_all(abandoned);
        }
        let folder = folder_of(sandbox, origin)?;
        files::create_folder(&folder).ok()?;
        let lock = files::lock(&folder.join(LOCK), Lock::Shared).ok()?;
        fs::write(folder.join(SERVERS), files::versioned(&Servers { names: editors_servers.to_vec() })).ok()?;
        Some(Self { folder, _lock: lock })
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.folder);
    }
}

/// Returns the voucher's file, if the conversation has an exchange.
pub(crate) fn leave(sandbox: &Sandbox, issuer: Issuer, approval: &Approval) -> Option<PathBuf> {
    let Approval { request, decision, .. } = approval;
    let folder = folder_of(sandbox, &request.origin).filter(|folder| is_open(folder))?;
    let path = folder.join(request.id.to_string()).with_extension(issuer.extension());
    let voucher = countersign_core::to_json(&Voucher { request: request.clone(), decision: decision.clone() });
    files::private().create_new(true).open(&path).ok()?.write_all(voucher.as_bytes()).ok().map(|()| path)
}

/// Uses up, one at a time, the vouchers that `issuer` left in this conversation for calls that are wanted.
pub(crate) fn take<'a>(
    sandbox: &'a Sandbox,
    issuer: Issuer,
    origin: &'a Origin,
    is_wanted: impl Fn(&Request) -> bool + 'a,
) -> impl Iterator<Item = Vouched> + 'a {
    let paths = folder_of(sandbox, origin).map(|folder| files::listing(&folder)).unwrap_or_default();
    paths.into_iter().filter(move |path| path.extension() == Some(issuer.extension().as_ref())).filter_map(
        move |path| {
            let voucher: Voucher = serde_json::from_slice(&fs::read(&path).ok()?).ok()?;
            let is_ours = voucher.request.origin.session_key(sandbox.id) == origin.session_key(sandbox.id);
            let age = files::age(&path).unwrap_or_default();
            (is_ours && age < LIFE && is_wanted(&voucher.request) && fs::remove_file(&path).is_ok())
                .then(|| Vouched { answer: voucher.answer(sandbox), request: voucher.request })
        },
    )
}

/// Returns whether the ACP front has just let the same call through, and that still stands.
pub(crate) fn redeem(sandbox: &Sandbox, hearing: &mut Hearing) -> bool {
    let request = &hearing.request;
    let found = take(sandbox, Issuer::Acp, &request.origin, |earlier| is_same_call(earlier, request)).next();
    let Some(earlier) = found else { return false };
    hearing.follow(earlier.answer.as_ref());
    if hearing.is_allowed() {
        // An MCP gate then finds one ticket for the call, which has the decision.
        hearing.request.id = earlier.request.id;
    }
    hearing.is_allowed()
}

/// Two fronts may spell a tool's name differently, but they see the same arguments.
pub(crate) fn is_same_call(one: &Request, other: &Request) -> bool {
    let hidden = |request: &Request| request.parts.iter().find(|part| matches!(part, Part::Secret { .. })).cloned();
    let is_same_subject = match (&one.call.action, &other.call.action) {
        (Action::Mcp(ours), Action::Mcp(theirs)) if ours.naming != Naming::Exact || theirs.naming != Naming::Exact => {
            ours.server == theirs.server && flattened(&ours.tool) == flattened(&theirs.tool)
        }
        (ours, theirs) => ours == theirs,
    };
    is_same_subject && one.call.args == other.call.args && hidden(one) == hidden(other)
}

impl Voucher {
    /// The person's yes, if it was for this very request and has not been taken over before.
    fn answer(&self, sandbox: &Sandbox) -> Option<Authority> {
        handover::take_over(sandbox, self.decision.as_ref()?, &self.request.binding(sandbox.id), "voucher")
    }
}

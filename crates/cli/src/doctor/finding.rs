//! One line of the doctor's report.

use countersign_core::text::visible;
use serde_json::json;

use crate::output;

/// In the order in which a request meets them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Check {
    Name,
    Proxy,
    Tls,
    Relay,
    Invite,
    Clock,
    Approver,
    Rules,
    Hooks,
}

impl Check {
    pub const BEFORE_HOOKS: [Self; 8] =
        [Self::Name, Self::Proxy, Self::Tls, Self::Relay, Self::Invite, Self::Clock, Self::Approver, Self::Rules];

    pub fn title(self) -> String {
        if self == Self::Tls { "TLS".into() } else { format!("{self:?}") }
    }
}

/// What was seen; or what is wrong, then a semicolon and the fix, as in all of Countersign's errors.
pub type Finding = Result<String, String>;

pub fn fix(wrong: &str) -> &str {
    wrong.split_once("; ").map_or(wrong, |(_, fix)| fix)
}

/// `None` if something else kept it from being checked.
pub fn print(check: Check, finding: Option<&Finding>, json: bool) -> std::io::Result<()> {
    let (ok, detail) = match finding {
        Some(Ok(seen)) => (Some(true), seen.as_str()),
        Some(Err(wrong)) => (Some(false), wrong.as_str()),
        None => (None, "not checked"),
    };
    let is_wrong = ok == Some(false);
    match json {
        true => {
            output::json(&json!({ "check": check, "ok": ok, "detail": detail, "fix": is_wrong.then(|| fix(detail)) }))
        }
        false => {
            output::line(visible(&format!("{:<12} {}{detail}", check.title(), if is_wrong { "WRONG: " } else { "" })))
        }
    }
}

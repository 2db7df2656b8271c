//! An agent's own tools whose name does not say what a call does. A rule may name one use, as in `Skill(review)`.

use crate::arguments::Arguments;
use crate::id::Digest;
use crate::secrets;
use crate::text::is_among;

/// They run the code that they are given, or type it into a running command.
const RUNNING_CODE: &str = "execute_code write_bash sql process";

pub fn runs_code(tool: &str) -> bool {
    is_among(RUNNING_CODE, tool)
}

/// `None` for a tool that needs no such name, and where the name would give a secret away.
pub fn name_of_use(tool: &str, args: &Arguments) -> Option<String> {
    let detail = match tool {
        "Skill" => args.string("skill")?,
        "process" if args.string("action").is_some_and(|action| action == "kill") => "kill".into(),
        _ if runs_code(tool) && secrets::masked(args.as_str()).is_none() => {
            format!("{:.32}", Digest::of(args.as_str()))
        }
        _ => args.string("isolation").filter(|_| is_among("Agent Task agent", tool))?,
    };
    (detail.len() <= 100).then(|| format!("{tool}({detail})"))
}

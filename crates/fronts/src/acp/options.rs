//! Which of an agent's options say only yes, or only no, to this one call.

use serde::Deserialize;

/// In the id or the name of an option that does more than its kind says.
const DOES_MORE: [&str; 9] = ["mode", "switch", "always", "session", "auto", "bypass", "yolo", "again", "remember"];
/// What agents call their plain yes. It settles which is meant when there are several.
const PLAIN_YES: [&str; 7] = ["allow", "allow_once", "allow-once", "proceed_once", "approved", "once", "yes"];

#[derive(Deserialize)]
struct Offered {
    #[serde(rename = "optionId")]
    id: String,
    #[serde(default)]
    name: String,
    kind: String,
}

/// The ids of the two options that Countersign may select.
#[derive(Clone, Default)]
pub struct Options {
    pub yes: Option<String>,
    pub no: Option<String>,
}

impl Options {
    pub fn among(json: &str, mode_ids: &[String]) -> Self {
        let offered: Vec<Offered> = serde_json::from_str(json).unwrap_or_default();
        let is_plain = |option: &&Offered| {
            let words = format!("{} {}", option.id, option.name).to_lowercase();
            !DOES_MORE.iter().any(|word| words.contains(word))
                && !mode_ids.contains(&option.id)
                && offered.iter().filter(|other| other.id == option.id).count() == 1
        };
        let of_kind = |kind| offered.iter().filter(move |option| option.kind == kind).filter(is_plain);
        let yes = match of_kind("allow_once").count() {
            1 => of_kind("allow_once").next(),
            _ => of_kind("allow_once").find(|option| PLAIN_YES.contains(&option.id.as_str())),
        };
        Self {
            yes: yes.map(|option| option.id.clone()),
            no: of_kind("reject_once").next().map(|option| option.id.clone()),
        }
    }
}

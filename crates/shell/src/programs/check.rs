//! Finds the mistakes in a description, which its reader would pass over.

use countersign_core::activity::Activity;
use countersign_core::text::is_among;

use super::{Role, activity_in, split_line};

const TRAITS: &str = "open single-dash in-order runner tools repository shows-environment runs-input recursive links \
                      hidden ignored prints-all helps fetches versioned follows-links bundled overwrites builds \
                      many-tasks patch summary filters widens interactive reaches-out globs global npm alone";

/// What is wrong with one line that is no comment or example, if anything is.
pub fn mistake_in(line: &str) -> Option<String> {
    let (keyword, subject, traits) = split_line(line);
    if keyword == "same" {
        return traits.is_empty().then(|| "it names no other command".into());
    }
    let (traits, roles) = traits.split_once("operands").unwrap_or((traits, ""));
    let bad_role = |role: &&str| *role != "--" && Role::named(role).is_none();
    let bad_trait = |word: &&str| {
        Activity::named(word).is_none()
            && !is_among(TRAITS, word)
            && !word.starts_with("means=")
            && !word.starts_with("also=")
    };
    let bad_option = |option: &&str| {
        let (spellings, values) = option.split_once('=').unwrap_or((option, "word"));
        !spellings.split(',').all(|spelling| spelling.starts_with(['-', '+']))
            || values.trim_start_matches('?').split('+').any(|role| bad_role(&role))
    };
    let bad_condition = |condition: &&str| {
        let condition = condition.trim_start_matches('!');
        let is_count = condition.strip_prefix("operands>").is_some_and(|count| count.parse::<usize>().is_ok());
        !(condition.starts_with('-')
            || condition.starts_with("operand=")
            || condition.starts_with("operand!=")
            || is_among("file bare", condition)
            || is_count)
    };
    let mut words = subject.split_whitespace();
    let bad_word = match keyword {
        "program" | "form" if activity_in(traits).is_none() => return Some("it has no activity".into()),
        "program" => words.find(|name| name.contains(char::is_uppercase)),
        "form" => words.find(|word| word.starts_with('-')),
        "options" | "leading" => words.find(bad_option),
        "operands" => words.find(bad_role),
        "when" if traits.is_empty() && roles.is_empty() => return Some("it has no traits".into()),
        "when" => words.find(bad_condition),
        _ => Some(keyword),
    };
    let bad_word = bad_word
        .or_else(|| traits.split_whitespace().find(bad_trait))
        .or_else(|| roles.split_whitespace().find(bad_role));
    bad_word.map(|word| format!("“{word}” means nothing here"))
}

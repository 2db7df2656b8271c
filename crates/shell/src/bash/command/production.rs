//! Everyday work that is pointed at production, or told to publish, is not everyday work. A test may empty the database that
//! it is given.

use countersign_core::activity::{Activity, names_any};
use countersign_core::text::is_among;

use crate::programs::{Role, Usage};
use crate::word::ShellWord;

const PLACES: &str = "prod production live staging";
/// Pieces of the names of options, properties and variables that choose where a program works.
const CHOOSERS: &str = "env environment stage profile profiles settings database db connection context";
/// For these, production is only a way to compile.
const BUILDING: &str = "build bundle assemble compile package export generate preview precompile lint check typecheck";

/// The words that point a command at production, if any do.
pub fn chosen_by(usage: &Usage, assignments: &[ShellWord], words: &[ShellWord]) -> Option<Vec<String>> {
    if usage.form.activity() == Activity::Looks || !usage.launches.is_empty() || usage.has("builds") {
        return None;
    }
    // These empty whichever database they are given, so the person's own counts too.
    let is_a_frameworks_test = names_any("rails rake rspec mix php artisan phpunit pest", &words[0].text)
        && words.iter().take(3).any(|word| names_any("test rspec phpunit pest", &word.text));
    let is_real =
        |value: &str| names_any(PLACES, value) || (is_a_frameworks_test && is_among("dev development local", value));
    let chooses = |name: &str, value: &str| {
        let property = name.strip_prefix("-D").or(name.strip_prefix("-P")).unwrap_or(name);
        let is_short = name == "--ds" || (name == "-e" && usage.is_given("--environment"));
        is_real(value) && (names_any(CHOOSERS, property) || is_short) && name != "NODE_ENV"
    };
    let mut all = assignments.iter().chain(&words[1..]).map(|word| &word.text).peekable();
    while let Some(word) = all.next() {
        let chosen = match (word.split_once('='), all.peek()) {
            (Some((name, value)), _) if chooses(name, value) => vec![word.clone()],
            // A profile of Maven's.
            (None, _) if word.strip_prefix("-P").is_some_and(|name| names_any(PLACES, name)) => vec![word.clone()],
            (None, Some(next)) if word.starts_with('-') && chooses(word, next) => vec![word.clone(), (*next).clone()],
            _ => continue,
        };
        let named = usage.with_role(Role::Task).map(|task| &task.text).filter(|task| !task.contains('='));
        let tasks = Vec::from_iter(named.filter(|task| *task != "clean"));
        let builds = |name: &String| names_any(BUILDING, name);
        let only_builds =
            if tasks.is_empty() { usage.form.verb[1..].iter().any(builds) } else { tasks.into_iter().all(builds) };
        return (!only_builds).then_some(chosen);
    }
    None
}

/// The word that tells everyday work to send what it makes, as `PUSH=1` and `--publish` do.
pub fn sent_by(usage: &Usage, assignments: &[ShellWord], words: &[ShellWord]) -> Option<String> {
    if usage.form.activity() != Activity::Everyday || !usage.launches.is_empty() || usage.has("repository") {
        return None;
    }
    let all = Vec::from_iter(assignments.iter().chain(&words[1..]).map(|word| word.text.as_str()));
    let sends = |(at, word): &(usize, &&str)| {
        let (name, value) = word.split_once('=').unwrap_or((word, "true"));
        let name = name.strip_prefix("-D").or(name.strip_prefix("-P")).unwrap_or(name).to_lowercase().replace('-', "_");
        let last = name.trim_end_matches("_to_hub").rsplit(['.', '_']).next();
        (word.starts_with('-') || word.contains('='))
            && last.is_some_and(|last| is_among("deploy publish push pushimage upload", last))
            && is_among("true 1 yes always", value)
            && !names_any("no skip disable mock without dry enable feature", &name)
            // Django's check of its settings.
            && !(**word == "--deploy" && all.contains(&"check"))
            && !all.get(at + 1).is_some_and(|next| is_among("never false", next))
    };
    all.iter().enumerate().find(sends).map(|(_, word)| (*word).to_owned())
}

//! Everyday work that is pointed at production is not everyday work: a test may empty the database that it is given.

use countersign_core::activity::{Activity, names_any};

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
    let chooses = |name: &str, value: &str| {
        let property = name.strip_prefix("-D").or(name.strip_prefix("-P")).unwrap_or(name);
        let is_short = name == "--ds" || (name == "-e" && usage.is_given("--environment"));
        names_any(PLACES, value) && (names_any(CHOOSERS, property) || is_short) && name != "NODE_ENV"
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

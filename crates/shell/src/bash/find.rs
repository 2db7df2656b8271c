//! Reads the tests of a `find` command, as far as they narrow which files it comes up with.

use countersign_core::activity::Activity;
use countersign_core::search::Search;
use countersign_core::text::is_among;

use super::found::everything_in;
use crate::programs::{Role, Usage};
use crate::word::{Found, ShellWord};

const FIND_FLAGS: &str = "-print -print0 -empty -readable -prune -depth -xdev -a -and";
const FIND_TESTS: &str = "-name -iname -path -ipath -regex -type -maxdepth -mindepth -size -mtime -mmin -newer -perm";

/// The files that `find` comes to by the end of `words`. Unless it `has_action` there, it also prints what it prunes.
pub fn by_find(words: &[ShellWord], usage: &Usage, has_action: bool) -> Option<Found> {
    let texts: Vec<_> = words[1..].iter().map(ShellWord::known).collect::<Option<_>>()?;
    let first_test =
        texts.iter().position(|text| text.starts_with('-') || is_among("( !", text)).unwrap_or(texts.len());
    let (roots, tests) = (&words[1..=first_test], &texts[first_test..]);
    let is_here = texts[..first_test] == ["."];
    // With these, `-prune` may never be reached, or does nothing.
    let prunes = has_action && !["-depth", "-d", "-mindepth"].iter().any(|option| usage.is_given(option));
    let (pruned, tests) = if prunes { split_pruning(tests, is_here) } else { (Vec::new(), tests) };
    let is_name = |at: usize| {
        is_among("-name -iname", tests[at])
            && !(at > 0 && is_among("! -not", tests[at - 1]))
            && tests.get(at + 1).is_some_and(|glob| {
                glob.chars().all(|c| c.is_alphanumeric() || "._-*?".contains(c)) && !glob.starts_with('-')
            })
    };
    let has_choice = tests.iter().any(|test| is_among("-o -or", test));
    let (mut among, mut only_files, mut is_plain, mut at) =
        (Search { skips: pruned, ..Search::default() }, false, true, 0);
    while let Some(test) = tests.get(at) {
        let (is_negated, value) =
            (at > 0 && is_among("! -not", tests[at - 1]), tests.get(at + 1).copied().unwrap_or(""));
        match *test {
            _ if is_name(at) => among.include.push(value.to_owned()),
            "-type" => only_files |= value == "f" && !is_negated,
            "-path" if is_negated && !has_choice => {
                among.skips.extend(value.strip_suffix("/*").and_then(|folder| skip_for(folder, is_here)));
            }
            // A choice between names still leaves only files of those names.
            "-o" | "-or" => is_plain &= at >= 2 && at + 1 < tests.len() && is_name(at - 2) && is_name(at + 1),
            "(" | "!" | "-not" => is_plain &= !is_negated,
            "-print" | "-print0" => is_plain &= at + 1 == tests.len(),
            _ if *test == ")" || is_among(FIND_FLAGS, test) || is_among(FIND_TESTS, test) => {}
            _ => return None,
        }
        at += 1 + usize::from(is_among(FIND_TESTS, test));
    }
    // With a choice, `-type f` holds for all only if the choice is inside the one pair of brackets and it is not.
    let brackets = tests.iter().position(|test| *test == "(").zip(tests.iter().position(|test| *test == ")"));
    let is_inside = |wanted: &str| {
        let mut places = tests.iter().enumerate().filter(|(_, test)| is_among(wanted, test));
        places.all(|(at, _)| brackets.is_some_and(|(open, close)| (open..close).contains(&at)))
    };
    only_files &= is_plain
        && (!has_choice
            || (is_inside("-o -or")
                && tests.iter().filter(|test| **test == "-type").count() == 1
                && !is_inside("-type")));
    let mut found = everything_in(roots.to_vec(), if is_plain { among } else { Search::default() });
    // Otherwise it also hands on links, which the other program follows.
    found.among.follows_links = !only_files;
    let has_other_roots = usage
        .with_role(Role::Name)
        .any(|word| !is_among("( ) !", &word.text) && !roots.iter().any(|root| root.text == word.text));
    (usage.form.activity() == Activity::Looks && (!has_other_roots || usage.is_given("-newer") && !roots.is_empty()))
        .then_some(found)
}

/// The folders that tests such as `-name dist -prune -o` leave out, and the tests after the last of those.
fn split_pruning<'a>(tests: &'a [&'a str], is_here: bool) -> (Vec<String>, &'a [&'a str]) {
    let Some(end) = tests.windows(2).rposition(|pair| pair == ["-prune", "-o"]) else { return (Vec::new(), tests) };
    let (mut skips, mut rest, mut depth) = (Vec::new(), &tests[..end + 2], 0);
    // Only if every choice before is pruned, and by its name or path alone.
    while !rest.is_empty() {
        rest = match rest {
            ["-type", "d", after @ ..] if depth == 0 => after,
            ["(", after @ ..] if depth == 0 => {
                depth = 1;
                after
            }
            [test @ ("-name" | "-path"), value, after @ ..] => {
                skips.extend(skip_for(
                    &if *test == "-name" { format!("*/{value}") } else { value.to_string() },
                    is_here,
                ));
                match after {
                    ["-o", after @ ..] if depth == 1 => after,
                    ["-prune", "-o", after @ ..] if depth == 0 => after,
                    [")", "-prune", "-o", after @ ..] if depth == 1 => {
                        depth = 0;
                        after
                    }
                    _ => return (Vec::new(), tests),
                }
            }
            _ => return (Vec::new(), tests),
        };
    }
    if depth == 0 { (skips, &tests[end + 2..]) } else { (Vec::new(), tests) }
}

/// For a folder as `-path` spells it. `is_here` says that the search begins at `.`.
fn skip_for(folder: &str, is_here: bool) -> Option<String> {
    let anywhere = folder.strip_prefix("*/").map(|rest| ("**/", rest));
    let (start, name) = anywhere.or(folder.strip_prefix("./").filter(|_| is_here).map(|rest| ("", rest)))?;
    name.chars()
        .all(|c| c.is_alphanumeric() || "._-/".contains(c))
        .then(|| format!("{start}{name}/"))
        .filter(|_| !name.ends_with('/'))
}

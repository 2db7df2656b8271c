//! Which files a command such as `find` or `rg -l` can come up with, for `-exec` or `xargs` to hand on.

use countersign_core::activity::Activity;
use countersign_core::search::Search;
use countersign_core::text::is_among;

use super::find::by_find;
use super::searches;
use crate::programs::{Role, Usage};
use crate::word::{Found, ShellWord};

/// The files whose names a command prints, and nothing else. `piped` are those that it is given.
pub fn listed_by(
    words: &[ShellWord],
    usage: &Usage,
    piped: Option<&Found>,
    is_plain_file: &dyn Fn(&ShellWord) -> bool,
) -> Option<Found> {
    let texts: Vec<_> = words[1..].iter().map(ShellWord::known).collect::<Option<_>>()?;
    let has_only = |letters: &str, long: &str| {
        texts.iter().all(|text| match text.strip_prefix('-') {
            Some(rest) if rest.starts_with('-') => {
                is_among(long, text.split('=').next().unwrap_or(text)) || rest == "-"
            }
            Some(cluster) => cluster.chars().all(|letter| letters.contains(letter)),
            None => true,
        })
    };
    let lists_matches = usage.is_given("-l") || usage.is_given("--files");
    let has_files = [Role::Read, Role::Search, Role::Write].iter().any(|role| usage.with_role(*role).next().is_some());
    let by_git = |found: Found| {
        let is_plain = usage.form.verb_end == 2 && !words.iter().any(|word| word.starts_at_home);
        Some(Found { git: is_plain.then(|| texts.iter().map(|text| text.to_string()).collect()), ..found })
    };
    let checkout = || Search { skips: vec!["**/.git/".into()], ..Search::default() };
    match usage.form.verb.join(" ").as_str() {
        _ if usage.form.activity() != Activity::Looks || usage.with_role(Role::Folder).next().is_some() => None,
        "find" if usage.launches.is_empty() => {
            by_find(words, usage, texts.last().is_some_and(|last| last.starts_with("-print")))
        }
        "ls" if !texts.is_empty() && words[1..].iter().all(is_plain_file) && has_only("", "") => {
            Some(everything_in(words[1..].to_vec(), Search::default()))
        }
        "git diff" if usage.is_given("--name-only") && has_only("z", "--name-only --cached --staged --diff-filter") => {
            by_git(everything_in(Vec::new(), checkout()))
        }
        "git grep" if lists_matches && has_only("lziwFEeI", "") && usage.operands().0.len() == 1 => {
            by_git(everything_in(Vec::new(), checkout()))
        }
        "git ls-files" if has_only("zcmo", "--cached --modified --others --exclude-standard") => {
            let globs: Vec<_> = usage.with_role(Role::Name).map(|word| word.text.clone()).collect();
            let is_ending =
                |glob: &String| glob.strip_prefix("*.").is_some_and(|end| end.chars().all(char::is_alphanumeric));
            by_git(match globs.iter().all(is_ending) {
                true => everything_in(Vec::new(), Search { include: globs, ..checkout() }),
                false => everything_in(roots_of(usage), checkout()),
            })
        }
        "rg" | "grep" if lists_matches && (has_files || piped.is_none()) => {
            let long = "--files --files-with-matches --null --hidden --glob --type --include --exclude --exclude-dir";
            let is_recursive = words[0].text == "rg" || usage.is_given("-r");
            let letters = if words[0].text == "rg" { "l0iwFegtS" } else { "lrZiwFEeI" };
            let mut among = Search::default();
            among.include.extend(
                usage.with_role(Role::Include).map(|glob| glob.text.clone()).filter(|glob| !glob.starts_with('!')),
            );
            // Grep reads a file that matches neither kind of glob.
            if usage.is_given("--exclude") {
                among.include.clear();
            }
            let mut found = everything_in(roots_of(usage), among);
            let patterns: Option<Vec<_>> = usage.with_role(Role::Pattern).map(ShellWord::known).collect();
            found.among = Search {
                needles: Search::needles_of(patterns?),
                skips: searches::skipped_by(usage),
                reads_hidden: usage.has("hidden"),
                reads_ignored: usage.has("ignored"),
                follows_links: false,
                ..found.among
            };
            (is_recursive && has_only(letters, long)).then_some(found)
        }
        "fd" | "fdfind" if has_only("HIu0etd", "--hidden --no-ignore --extension --type --max-depth") => {
            let include = usage.values_of("-e").map(|end| format!("*.{}", end.text.trim_start_matches('.'))).collect();
            Some(everything_in(roots_of(usage), Search { include, ..Search::default() }))
        }
        // These let whole lines through.
        "grep" if !has_files && has_only("viwFEez", "") => piped.cloned(),
        "head" | "tail" if !has_files && has_only("n0123456789", "") => piped.cloned(),
        "sort" | "uniq" if !has_files && has_only("urz", "") => piped.cloned(),
        _ => None,
    }
}

fn roots_of(usage: &Usage) -> Vec<ShellWord> {
    usage.with_role(Role::Name).chain(usage.with_role(Role::Search)).cloned().collect()
}

pub fn everything_in(roots: Vec<ShellWord>, among: Search) -> Found {
    let roots = if roots.is_empty() { vec![ShellWord::literal(".")] } else { roots };
    Found {
        roots,
        among: Search { reads_hidden: true, reads_ignored: true, follows_links: true, ..among },
        is_split: false,
        git: None,
    }
}

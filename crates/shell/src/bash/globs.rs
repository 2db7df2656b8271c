//! Expands braces and globs. Where bash and zsh differ, a glob stands for what it matches in either.

use std::path::PathBuf;

use countersign_core::files::Kind;

use super::{Analysis, Folders};
use crate::word::ShellWord;

const MOST_ALTERNATIVES: usize = 256;

impl Analysis<'_> {
    /// The words as the program will get them, as far as the disk can tell now.
    pub(super) fn expanded(&mut self, words: &[ShellWord], at: &Folders) -> Vec<ShellWord> {
        let mut all = Vec::new();
        for word in words.iter().flat_map(|word| alternatives(word).unwrap_or_else(|| vec![word.clone()])) {
            // What a script does is told from its words, and is not worth a walk through the project.
            if self.scripts.is_reading() && word.pattern.contains("**") {
                all.push(ShellWord { has_glob: false, ..word });
                continue;
            }
            match word.has_glob.then(|| self.matches(&word, at)) {
                None => all.push(word),
                Some(None) => all.push(ShellWord { has_any_start: true, ..ShellWord::run_time(&word.source) }),
                Some(Some(names)) if names.is_empty() => all.push(ShellWord { has_glob: false, ..word }),
                Some(Some(names)) => {
                    let starts_at_home = word.starts_at_home;
                    all.extend(names.iter().map(|name| ShellWord { starts_at_home, ..ShellWord::literal(name) }));
                }
            }
        }
        all
    }

    /// `None` if that cannot be told.
    fn matches(&mut self, word: &ShellWord, at: &Folders) -> Option<Vec<String>> {
        if word.is_run_time
            || word.pattern.contains("[[")
            || word.pattern.contains("[:")
            || word.pattern.contains("***")
        {
            return None;
        }
        // A pattern that names a drive would be followed from the wrong folder.
        if cfg!(windows) && word.text.contains([':', '\\']) {
            return None;
        }
        let start = match () {
            () if word.starts_at_home => "~/",
            () if word.text.starts_with('/') => "/",
            () => "",
        };
        let tops = self.locate(start, word.starts_at_home, at)?;
        let mut found: Vec<_> = tops.into_iter().map(|top| (top, start.to_owned())).collect();
        let steps: Vec<_> = word.pattern.get(start.len()..)?.split('/').filter(|step| !step.is_empty()).collect();
        // A final slash stays on their names.
        let picks_folders = word.text.ends_with('/');
        for (index, step) in steps.iter().enumerate() {
            let below = |(path, text): &(PathBuf, String), name: &str| (path.join(name), format!("{text}{name}/"));
            if !step.contains(['*', '?', '[', '\\']) {
                found = found.iter().map(|folder| below(folder, step)).collect();
                continue;
            }
            // To zsh, `**/` is any number of folders.
            let is_deep = *step == "**" && (index + 1 < steps.len() || picks_folders);
            let pattern = format!("/{}", step.replace("**", "*"));
            let mut pending = if is_deep { found.clone() } else { std::mem::take(&mut found) };
            while let Some(folder) = pending.pop() {
                for (name, kind) in self.surroundings.files.entries(&folder.0).ok()?.chain([("..".into(), Kind::Other)])
                {
                    self.glob_budget = self.glob_budget.checked_sub(1)?;
                    let text = name.to_string_lossy();
                    if (step.starts_with('.') || !text.starts_with('.'))
                        && fast_glob::glob_match(&pattern, format!("/{text}"))
                    {
                        let entry = below(&folder, name.to_str()?);
                        pending.extend((is_deep && kind == Kind::Folder).then(|| entry.clone()));
                        found.push(entry);
                    }
                }
            }
        }
        let ends_in_a_name = steps.last().is_some_and(|step| !step.contains(['*', '?', '[']));
        found.retain(|(path, _)| !ends_in_a_name || self.surroundings.files.kind(path).is_some());
        if picks_folders {
            found.retain(|(path, text)| !text.is_empty() && self.surroundings.files.kind(path) != Some(Kind::File));
        }
        let spelt = |text: String| if picks_folders { text } else { text.trim_end_matches('/').to_owned() };
        let mut names: Vec<_> = found.into_iter().map(|(_, text)| spelt(text)).collect();
        names.sort();
        names.dedup();
        Some(names)
    }
}

/// The words that `a{b,c}` stands for, if it has nothing but letters, globs and braces that are not nested.
fn alternatives(word: &ShellWord) -> Option<Vec<ShellWord>> {
    let below_home = word.source.strip_prefix("~/").unwrap_or(&word.source);
    if !word.braces.contains(',') || !below_home.chars().all(|c| c.is_alphanumeric() || "{},_-./*@+=".contains(c)) {
        return None;
    }
    let mut pieces = word.source.split('{');
    let mut texts = vec![pieces.next().filter(|start| !start.contains('}'))?.to_owned()];
    for piece in pieces {
        let (choices, rest) =
            piece.split_once('}').filter(|(choices, rest)| choices.contains(',') && !rest.contains('}'))?;
        texts = texts
            .iter()
            .flat_map(|start| choices.split(',').map(move |choice| format!("{start}{choice}{rest}")))
            .collect();
        (texts.len() <= MOST_ALTERNATIVES).then_some(())?;
    }
    let plain = |text: &String| ShellWord {
        has_glob: text.contains('*'),
        pattern: text.clone(),
        starts_at_home: word.starts_at_home,
        ..ShellWord::literal(text)
    };
    Some(texts.iter().filter(|text| !text.is_empty()).map(plain).collect())
}

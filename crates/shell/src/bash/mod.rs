//! Finds every program that a bash command line would start, and every file that it would open or name.
//!
//! tree-sitter supplies the structure. It is more forgiving than bash and sometimes reads a line differently, so only
//! known constructs are accepted, and the text between and inside its tokens is checked again. Whatever is left over
//! becomes a [`Part::Unknown`], which no rule on a program can allow.

mod launchers;
mod operands;
mod programs;
mod simple;
mod statements;
mod words;

use std::collections::HashSet;
use std::path::PathBuf;

use countersign_core::part::Part;
use tree_sitter::Parser;

use crate::Surroundings;

/// A longer line is only compared as a whole.
const MAX_LINE_BYTES: usize = 2 << 20;
const MAX_DEPTH: usize = 48;
const MAX_FOLDERS: usize = 6;
/// How many folder entries the globs of one line may look at.
const GLOB_BUDGET: usize = 5_000;

pub fn parts(line: &str, surroundings: &Surroundings<'_>) -> Vec<Part> {
    let mut analysis = Analysis {
        surroundings,
        parts: Vec::new(),
        seen: HashSet::new(),
        depth: 0,
        parse_budget: 3 * line.len() + 4096,
        glob_budget: GLOB_BUDGET,
        cd_may_not_count: false,
        has_input_redirect: line.contains('<'),
        has_moved_files: false,
    };
    if line.len() > MAX_LINE_BYTES {
        analysis.unknown("the command line is longer than 2 MiB");
    } else {
        analysis.script(
            line,
            &Folders::Among(vec![countersign_core::files::native(&surroundings.origin.directory).into()]),
        );
    }
    if analysis.parts.is_empty() {
        analysis.unknown("it starts no program");
    }
    analysis.parts
}

struct Analysis<'a> {
    surroundings: &'a Surroundings<'a>,
    parts: Vec<Part>,
    seen: HashSet<Part>,
    depth: usize,
    /// Nested shells are parsed again. This keeps the total in proportion to the line.
    parse_budget: usize,
    glob_budget: usize,
    /// Within a pipeline, where the grammar may group a `cd` with commands that it does not affect.
    cd_may_not_count: bool,
    has_input_redirect: bool,
    /// An earlier command may have made a link, so a path may no longer lead where it does now.
    has_moved_files: bool,
}

/// Where the shell may be at some point of a line.
#[derive(Clone, PartialEq)]
enum Folders {
    Among(Vec<PathBuf>),
    Anywhere,
}

impl Folders {
    fn or(&self, other: &Folders) -> Folders {
        let (Folders::Among(ours), Folders::Among(theirs)) = (self, other) else { return Folders::Anywhere };
        let mut all = ours.clone();
        all.extend(theirs.iter().filter(|folder| !ours.contains(folder)).cloned());
        if all.len() > MAX_FOLDERS { Folders::Anywhere } else { Folders::Among(all) }
    }
}

/// Where the shell may be after a statement, by its exit status.
#[derive(Clone)]
struct Flow {
    succeeded: Folders,
    failed: Folders,
}

impl Flow {
    fn stays(folders: &Folders) -> Self {
        Self { succeeded: folders.clone(), failed: folders.clone() }
    }

    fn either(&self) -> Folders {
        self.succeeded.or(&self.failed)
    }
}

impl Analysis<'_> {
    fn add(&mut self, part: Part) {
        if self.seen.insert(part.clone()) {
            self.parts.push(part);
        }
    }

    fn unknown(&mut self, why: &str) {
        self.add(Part::Unknown(why.to_owned()));
    }

    fn unreadable(&mut self) {
        self.unknown("part of the line cannot be read with certainty");
    }

    /// Runs `work` one level down, unless that is too deep.
    fn nested<T>(&mut self, otherwise: T, work: impl FnOnce(&mut Self) -> T) -> T {
        if self.depth >= MAX_DEPTH {
            self.unknown("it is nested too deeply");
            return otherwise;
        }
        self.depth += 1;
        let result = work(self);
        self.depth -= 1;
        result
    }

    /// Returns where the shell may be afterwards.
    fn script(&mut self, text: &str, folders: &Folders) -> Folders {
        let mut parser = Parser::new();
        let is_affordable = self.parse_budget >= text.len();
        self.parse_budget = self.parse_budget.saturating_sub(text.len());
        let has_grammar = is_affordable && parser.set_language(&tree_sitter_bash::LANGUAGE.into()).is_ok();
        let Some(tree) = has_grammar.then(|| statements::parse(&mut parser, text)).flatten() else {
            self.unknown("it is too tangled to read");
            return Folders::Anywhere;
        };
        let root = tree.root_node();
        // The grammar takes these for spaces, where bash takes them for letters.
        let has_false_space = text.contains(|c: char| (c.is_control() || c.is_whitespace()) && !" \t\n".contains(c));
        let is_bare = |outside: &str| outside.trim_matches([' ', '\t', '\n']).is_empty();
        let is_all_read = is_bare(&text[..root.start_byte()]) && is_bare(&text[root.end_byte()..]);
        if root.has_error() || has_false_space || !is_all_read {
            self.unreadable();
        }
        // To bash, a line break after a backslash does not end a word.
        if text.match_indices("\\\n").any(|(at, _)| !text[..at].ends_with([' ', '\t'])) {
            self.unreadable();
            let joined = text.replace("\\\n", "");
            self.nested((), |analysis| drop(analysis.script(&joined, folders)));
        }
        self.statement(text, root, Vec::new(), folders).either()
    }
}

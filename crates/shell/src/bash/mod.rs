//! Finds every program that a bash command line would start, and every file that it would open or name.
//!
//! tree-sitter supplies the structure. It is more forgiving than bash and sometimes reads a line differently, so only
//! known constructs are accepted, and the text between and inside its tokens is checked again. Whatever is left over
//! becomes a [`Part::Unknown`], which no rule on a program can allow.

mod builtins;
mod changes;
mod command;
mod find;
mod found;
mod git_output;
mod globs;
mod handed_files;
mod operands;
mod own_programs;
mod remotes;
mod script_content;
mod searches;
mod simple;
mod statements;
mod suspects;
mod trimming;
mod variables;
mod words;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use countersign_core::part::Part;
use countersign_core::search::GitView;
use tree_sitter::Parser;

use self::script_content::Scripts;
pub use self::suspects::with_quoted_text_joined;
use self::variables::Variables;
use crate::Surroundings;
use crate::word::Found;

/// A longer line is only compared as a whole.
const MAX_LINE_BYTES: usize = 2 << 20;
const MAX_DEPTH: usize = 48;
const MAX_FOLDERS: usize = 6;
/// How many folder entries the globs of one line may look at.
const GLOB_BUDGET: usize = 50_000;
/// How many times the bodies of its loops are read.
const LOOP_BUDGET: usize = 256;

pub fn parts(line: &str, surroundings: &Surroundings<'_>) -> Vec<Part> {
    let (mut analysis, at) = (Analysis::new(line, surroundings), Folders::of_call(surroundings));
    if line.len() > MAX_LINE_BYTES {
        analysis.unknown("the command line is longer than 2 MiB");
    } else {
        analysis.script(line, &at);
    }
    if line.len() > MAX_LINE_BYTES || analysis.is_cut_short {
        analysis.suspect_text(line, &at);
    }
    if analysis.parts.is_empty() {
        analysis.unknown("it starts no program");
    }
    analysis.parts
}

pub fn folders_after(line: &str, has_succeeded: bool, surroundings: &Surroundings<'_>) -> Option<Vec<PathBuf>> {
    let mut analysis = Analysis { tells_success: has_succeeded, ..Analysis::new(line, surroundings) };
    let flow = analysis.flow_of(line, &Folders::of_call(surroundings));
    match if has_succeeded { flow.succeeded } else { flow.either() } {
        Folders::Among(folders) => Some(folders),
        Folders::Anywhere => None,
    }
}

pub(crate) struct Analysis<'a> {
    surroundings: &'a Surroundings<'a>,
    pub parts: Vec<Part>,
    /// Each part, with its place among them.
    seen: HashMap<Part, usize>,
    depth: usize,
    /// Nested shells are parsed again. This keeps the total in proportion to the line.
    parse_budget: usize,
    glob_budget: usize,
    loop_budget: usize,
    variables: Variables,
    /// Within a pipeline, where the grammar may group a `cd` with commands that it does not affect.
    cd_may_not_count: bool,
    has_input_redirect: bool,
    /// The command's input is another command's output.
    pub is_piped: bool,
    /// Where an earlier command may have put a link, so that a path may no longer lead where it does now.
    moved: Vec<PathBuf>,
    /// Where an earlier command has moved work to, which no build makes again.
    moved_into: Vec<String>,
    /// The files whose names the last command prints, and those that are piped into the next.
    listed: Option<Found>,
    piped_names: Option<Found>,
    /// What the line has spelt out for printing. A shell may be given it to run.
    printed: Vec<String>,
    /// What its git commands so far may have put where a later one shows it.
    made_visible: Vec<GitView>,
    scripts: Scripts,
    /// Some of the line lay too deep to be read.
    is_cut_short: bool,
    /// It is read for where it leaves the shell if it succeeds.
    tells_success: bool,
}

/// Where the shell may be at some point of a line.
#[derive(Clone, PartialEq)]
pub(crate) enum Folders {
    Among(Vec<PathBuf>),
    Anywhere,
}

impl Folders {
    pub fn of_call(surroundings: &Surroundings<'_>) -> Self {
        Folders::Among(vec![countersign_core::files::native(&surroundings.origin.directory).into()])
    }

    /// Those that are known.
    fn each(&self) -> impl Iterator<Item = &Path> {
        let folders = if let Folders::Among(folders) = self { &folders[..] } else { &[] };
        folders.iter().map(PathBuf::as_path)
    }

    fn or(&self, other: &Folders) -> Folders {
        let (Folders::Among(ours), Folders::Among(theirs)) = (self, other) else { return Folders::Anywhere };
        let mut all = ours.clone();
        all.extend(theirs.iter().filter(|folder| !ours.contains(folder)).cloned());
        if all.len() > MAX_FOLDERS { Folders::Anywhere } else { Folders::Among(all) }
    }
}

/// Where the shell may be after a statement, by its exit status.
#[derive(Clone)]
pub(crate) struct Flow {
    succeeded: Folders,
    failed: Folders,
}

impl Flow {
    fn stays(folders: &Folders) -> Self {
        Self { succeeded: folders.clone(), failed: folders.clone() }
    }

    pub fn either(&self) -> Folders {
        self.succeeded.or(&self.failed)
    }
}

impl<'a> Analysis<'a> {
    pub fn new(line: &str, surroundings: &'a Surroundings<'a>) -> Self {
        Self {
            surroundings,
            parts: Vec::new(),
            seen: HashMap::new(),
            depth: 0,
            parse_budget: 3 * line.len() + 4096,
            glob_budget: GLOB_BUDGET,
            loop_budget: LOOP_BUDGET,
            variables: Variables::new(),
            cd_may_not_count: false,
            has_input_redirect: line.contains('<'),
            is_piped: false,
            moved: Vec::new(),
            listed: None,
            piped_names: None,
            printed: Vec::new(),
            made_visible: Vec::new(),
            moved_into: Vec::new(),
            scripts: Scripts::default(),
            is_cut_short: false,
            tells_success: false,
        }
    }

    /// Returns its place among the parts.
    fn add(&mut self, part: Part) -> usize {
        *self.seen.entry(part).or_insert_with_key(|part| {
            self.parts.push(part.clone());
            self.parts.len() - 1
        })
    }

    fn add_all(&mut self, parts: impl IntoIterator<Item = Part>) {
        for part in parts {
            self.add(part);
        }
    }

    pub fn unknown(&mut self, why: &str) {
        self.add(Part::Unknown(why.to_owned()));
    }

    fn unreadable(&mut self) {
        self.unknown("part of the line cannot be read with certainty");
    }

    /// Runs `work` one level down, unless that is too deep.
    fn nested<T>(&mut self, otherwise: T, work: impl FnOnce(&mut Self) -> T) -> T {
        if self.depth >= MAX_DEPTH {
            self.unknown("it is nested too deeply");
            self.is_cut_short = true;
            return otherwise;
        }
        self.depth += 1;
        let result = work(self);
        self.depth -= 1;
        result
    }

    /// Returns where the shell may be afterwards.
    fn script(&mut self, text: &str, folders: &Folders) -> Folders {
        self.flow_of(text, folders).either()
    }

    fn flow_of(&mut self, text: &str, folders: &Folders) -> Flow {
        let mut parser = Parser::new();
        let is_affordable = self.parse_budget >= text.len();
        self.parse_budget = self.parse_budget.saturating_sub(text.len());
        let has_grammar = is_affordable && parser.set_language(&tree_sitter_bash::LANGUAGE.into()).is_ok();
        let Some(tree) = has_grammar.then(|| statements::parse(&mut parser, text)).flatten() else {
            self.unknown("it is too tangled to read");
            self.nested((), |analysis| analysis.suspect_text(text, folders));
            return Flow::stays(&Folders::Anywhere);
        };
        let root = tree.root_node();
        // The grammar takes these for spaces, where bash takes them for letters.
        let has_false_space = text.contains(|c: char| (c.is_control() || c.is_whitespace()) && !" \t\n".contains(c));
        let is_bare = |outside: &str| outside.trim_matches([' ', '\t', '\n']).is_empty();
        let is_all_read = is_bare(&text[..root.start_byte()]) && is_bare(&text[root.end_byte()..]);
        if root.has_error() || has_false_space || !is_all_read {
            self.unreadable();
        }
        if root.has_error() {
            self.nested((), |analysis| analysis.suspect_as_zsh(text, folders));
        }
        // To bash, a line break after a backslash does not end a word.
        if text.match_indices("\\\n").any(|(at, _)| !text[..at].ends_with([' ', '\t'])) {
            self.unreadable();
            let joined = text.replace("\\\n", "");
            self.nested((), |analysis| drop(analysis.script(&joined, folders)));
        }
        // A sequence does not tell where its success leads, and a single statement does.
        let only = root.child(0).filter(|only| root.child_count() == 1 && matches!(only.kind(), "command" | "list"));
        self.statement(text, only.filter(|_| self.tells_success).unwrap_or(root), Vec::new(), folders)
    }
}

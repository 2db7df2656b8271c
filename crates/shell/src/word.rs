//! One word of a command, as its program will get it.

use std::rc::Rc;

use countersign_core::part::Word;
use countersign_core::search::Search;

/// Files that a command such as `find` hands to another.
#[derive(Clone)]
pub struct Found {
    /// The files and folders that they are found in.
    pub roots: Vec<ShellWord>,
    /// Which of the files in there they can be.
    pub among: Search,
    /// Their names are read as text, so one with a space becomes two.
    pub is_split: bool,
    /// The arguments for which git lists just these files.
    pub git: Option<Vec<String>>,
}

#[derive(Clone, Default)]
pub struct ShellWord {
    /// With its quotes removed. What is only known at run time stands as it was written.
    pub text: String,
    pub source: String,
    /// The text as a glob: what was quoted is escaped.
    pub pattern: String,
    pub has_glob: bool,
    /// It begins at the home folder, which `text` spells `~`.
    pub starts_at_home: bool,
    pub is_run_time: bool,
    /// It may become several words.
    pub may_split: bool,
    /// It is what a command prints, which is one word or none.
    pub may_vanish: bool,
    /// It may begin with anything, such as the dash of an option.
    pub has_any_start: bool,
    pub reads_environment: bool,
    /// How much of the start of `text` becomes a whole number.
    pub number_length: usize,
    /// Unquoted, to find brace expansions.
    pub braces: String,
    /// It stands for these files.
    pub found: Option<Rc<Found>>,
}

impl ShellWord {
    pub fn literal(text: &str) -> Self {
        Self { text: text.into(), source: text.into(), ..Self::default() }
    }

    pub fn run_time(source: &str) -> Self {
        Self { is_run_time: true, may_split: true, has_any_start: true, ..Self::literal(source) }
    }

    /// The end of this word, such as an option's value. A program may take a `~` there for the home folder.
    pub fn tail(&self, text: &str) -> Self {
        Self { is_run_time: self.is_run_time, starts_at_home: text.starts_with("~/"), ..Self::literal(text) }
    }

    /// The file that it names when `folder` is the working one.
    pub fn below(self, folder: &Self) -> Self {
        if self.starts_at_home || self.text.starts_with('/') {
            return self;
        }
        let (text, is_run_time) = (format!("{}/{}", folder.text, self.text), self.is_run_time || folder.is_run_time);
        Self { is_run_time, starts_at_home: folder.starts_at_home, ..Self::literal(&text) }
    }

    pub fn known(&self) -> Option<&str> {
        (!self.is_run_time && !self.has_glob).then_some(&self.text)
    }

    /// Whether it is a whole number, even one that is only known at run time.
    pub fn is_number(&self) -> bool {
        !self.text.is_empty() && self.text.bytes().skip(self.number_length).all(|byte| byte.is_ascii_digit())
    }

    pub fn to_word(&self) -> Word {
        self.known().map_or_else(|| Word::RunTime(self.source.clone()), |text| Word::Known(text.into()))
    }

    /// The variable that it assigns to, if it has that form.
    pub fn assigned_name(&self) -> Option<&str> {
        Some(self.source.split_once('=')?.0.trim_end_matches('+')).filter(|name| is_name(name))
    }

    pub fn push_quoted(&mut self, text: &str) {
        self.text.push_str(text);
        for c in text.chars() {
            if "*?[]{}!\\".contains(c) {
                self.pattern.push('\\');
            }
            self.pattern.push(c);
        }
    }
}

pub fn is_name(text: &str) -> bool {
    !text.starts_with(|c: char| c.is_ascii_digit())
        && !text.is_empty()
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

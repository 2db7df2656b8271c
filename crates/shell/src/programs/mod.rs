//! What programs do. `programs/README.md` has the format of the descriptions that this reads.

mod check;
mod conditions;
mod embedded;
mod usage;

use std::cell::OnceCell;

use countersign_core::activity::Activity;
use countersign_core::text::is_among;

pub use self::check::mistake_in;
pub use self::embedded::{is_plain_awk, is_plain_sed, jq_activity};
pub use self::usage::{Launch, Usage};

include!(concat!(env!("OUT_DIR"), "/descriptions.rs"));

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    Word,
    Text,
    Pattern,
    Name,
    Read,
    Write,
    Remove,
    Destination,
    Checkout,
    Search,
    Include,
    Exclude,
    ExcludeFiles,
    ExcludeFolders,
    Archive,
    Base,
    Path,
    Input,
    Data,
    Folder,
    Revision,
    Refspec,
    Url,
    Remote,
    Repo,
    Place,
    Task,
    Source,
    Code,
    SedScript,
    AwkScript,
    JqFilter,
    Script,
    Command,
    Action,
    Carried,
}

impl Role {
    fn named(name: &str) -> Option<Self> {
        let name = serde::de::value::StrDeserializer::<serde::de::value::Error>::new(name.trim_end_matches("..."));
        serde::Deserialize::deserialize(name).ok()
    }
}

pub struct Program {
    pub name: String,
    /// The `program` line's, then each form's.
    sections: Vec<Section>,
}

/// Its text is read only as far as a command may have this form.
struct Section {
    heading: &'static str,
    body: &'static str,
    words_and_traits: OnceCell<(Vec<&'static str>, &'static str)>,
    lines: OnceCell<Vec<Line>>,
}

#[derive(Clone, Copy)]
struct Line {
    keyword: &'static str,
    subject: &'static str,
    traits: &'static str,
}

/// One option of an `options` line.
#[derive(Clone, Copy)]
struct Described {
    spellings: &'static str,
    /// Empty for a flag.
    values: &'static str,
    traits: &'static str,
}

fn split_line(line: &str) -> (&str, &str, &str) {
    let (keyword, rest) = line.split_once(' ').unwrap_or((line, ""));
    // A search for the three characters takes longer to set up than a line takes to read.
    let around = |(at, _)| rest[..at].strip_suffix(' ').zip(rest[at + 1..].strip_prefix(' '));
    let (subject, traits) = rest.rmatch_indices(':').find_map(around).unwrap_or((rest, ""));
    (keyword, subject, traits)
}

fn activity_in(traits: &str) -> Option<Activity> {
    traits.split_whitespace().take_while(|word| *word != "operands").find_map(Activity::named)
}

impl Program {
    /// `name` is in lower case, with no folder.
    pub fn named(name: &str) -> Option<Self> {
        let plain = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        let has_versions = |text: &&str| text.lines().next().is_some_and(|line| line.ends_with(" versioned"));
        let (name, text) = match description(plain).filter(has_versions) {
            Some(text) => (plain, text),
            None => (name, description(name)?),
        };
        Some(Self { name: name.to_owned(), sections: text.split(SECTION_BREAK).map(Section::of).collect() })
    }

    pub fn has_subcommands(&self) -> bool {
        self.sections.len() > 1
    }

    /// Whether a project would install it among its own tools.
    pub fn is_a_tool(&self) -> bool {
        self.has_subcommands() || activity_in(self.sections[0].traits()) != Some(Activity::Looks)
    }

    pub fn is_on_npm(&self) -> bool {
        is_among(self.sections[0].traits(), "npm")
    }
}

impl Section {
    fn of(text: &'static str) -> Self {
        let (heading, body) = text.split_once('\n').unwrap_or((text, ""));
        Self { heading, body, words_and_traits: OnceCell::new(), lines: OnceCell::new() }
    }

    fn words_and_traits(&self) -> &(Vec<&'static str>, &'static str) {
        self.words_and_traits.get_or_init(|| {
            let (keyword, subject, traits) = split_line(self.heading);
            (if keyword == "form" { subject.split_whitespace().collect() } else { Vec::new() }, traits)
        })
    }

    /// Empty for the program itself.
    fn words(&self) -> &[&'static str] {
        &self.words_and_traits().0
    }

    fn traits(&self) -> &'static str {
        self.words_and_traits().1
    }

    fn lines(&self) -> &[Line] {
        let line = |(keyword, subject, traits)| Line { keyword, subject, traits };
        self.lines.get_or_init(|| self.body.lines().map(split_line).map(line).collect())
    }

    /// Every name of the verb that `word` is at `depth`, if it is one of this form's.
    fn names_for(&self, depth: usize, word: &str) -> Option<Vec<String>> {
        // Most forms are ruled out without being split into words.
        (self.heading.contains(word) || self.heading.contains('*')).then_some(())?;
        self.words().get(depth)?.split('|').find_map(|verb| {
            if verb.split(',').any(|name| name == word) {
                return Some(verb.split(',').map(str::to_owned).collect());
            }
            (verb.contains('*') && fast_glob::glob_match(verb, word)).then(|| vec![word.to_owned()])
        })
    }

    fn options(&self, is_leading: bool) -> impl Iterator<Item = Described> {
        let applies = move |line: &&Line| line.keyword == "options" || (is_leading && line.keyword == "leading");
        self.lines().iter().filter(applies).flat_map(|line| {
            line.subject.split_whitespace().map(|option| {
                let (spellings, values) = option.split_once('=').unwrap_or((option, ""));
                Described { spellings, values, traits: line.traits }
            })
        })
    }
}

impl Described {
    fn is_spelt(&self, name: &str) -> bool {
        self.spellings.split(',').any(|spelling| spelling == name)
    }

    fn roles(&self) -> impl Iterator<Item = Role> + use<> {
        self.values.trim_start_matches('?').split_terminator('+').filter_map(Role::named)
    }

    /// What giving it could come to, with any value.
    fn worst(&self) -> Option<Activity> {
        let by_role = self.roles().filter_map(|role| match role {
            Role::Write | Role::Archive | Role::Remove | Role::Destination | Role::Action | Role::Script => {
                Some(Activity::Dangerous)
            }
            Role::Code | Role::Command | Role::Source => Some(Activity::InlineCode),
            Role::Read | Role::Folder | Role::Base => Some(Activity::Unknown),
            _ => None,
        });
        by_role.chain(activity_in(self.traits)).max()
    }
}

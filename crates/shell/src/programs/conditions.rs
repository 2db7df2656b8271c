//! The `when` and `operands` lines of a description.

use countersign_core::activity::Activity;
use countersign_core::rule::NamePattern;

use super::usage::Reader;
use super::{Line, Role, Section, activity_in};
use crate::word::ShellWord;

impl Reader<'_> {
    /// The traits of each `when` line that holds, with the words that make it hold.
    pub(super) fn holding(&self) -> Vec<(&'static str, Vec<String>)> {
        let lines = self.chain.iter().flat_map(|section| section.lines().iter().map(move |line| (*section, line)));
        let holds = |(section, line): (&Section, &Line)| {
            // An operand that only makes everyday work of a form is one of the "further arguments" of a rule.
            let names_operands = activity_in(line.traits) > Some(Activity::Everyday);
            let mut words = Vec::new();
            for condition in line.subject.split_whitespace() {
                match condition.strip_prefix('!') {
                    Some(negated) => self.meeting(section, negated, false).is_none().then_some(())?,
                    None if condition.starts_with('-') || names_operands => {
                        words.extend(self.meeting(section, condition, true)?)
                    }
                    None => drop(self.meeting(section, condition, true)?),
                }
            }
            Some((line.traits, words))
        };
        lines.filter(|(_, line)| line.keyword == "when").filter_map(holds).collect()
    }

    /// The words that meet `condition`. A value that is only known at run time does if `when_in_doubt`.
    fn meeting(&self, section: &Section, condition: &str, when_in_doubt: bool) -> Option<Vec<String>> {
        let (subject, globs) = condition.split_once('=').unwrap_or((condition, ""));
        let (subject, is_inverted) = subject.strip_suffix('!').map_or((subject, false), |option| (option, true));
        let matches = |word: &ShellWord| {
            let text = word.text.to_lowercase();
            let may_match = |glob: &str| {
                let (start, wanted) =
                    (text.split(['$', '`']).next().unwrap_or(""), glob.split('*').next().unwrap_or(""));
                let is_ruled_out =
                    word.is_number() && glob.contains(|c: char| !c.is_ascii_digit() && !"*-".contains(c));
                word.is_run_time
                    && !is_ruled_out
                    && (wanted.starts_with(start) || (start.starts_with(wanted) && glob.contains('*')))
            };
            let mut globs = globs.split('|').map(str::to_lowercase);
            match is_inverted {
                true => word.is_run_time || !globs.any(|glob| NamePattern(glob).matches(&text)),
                false => globs.any(|glob| (when_in_doubt && may_match(&glob)) || NamePattern(glob).matches(&text)),
            }
        };
        let operands = self.operands.iter().map(|at| &self.words[*at]);
        let words: Vec<_> = match subject {
            "--" => self.dashes_at.map(|_| "--".to_owned()).into_iter().collect(),
            "bare" => return self.is_bare().then(Vec::new),
            "file" => operands.filter(|word| (self.world.is_file)(word)).map(|word| word.text.clone()).collect(),
            "operand" => operands.filter(|word| matches(word)).map(|word| word.text.clone()).collect(),
            _ => match subject.strip_prefix("operands>") {
                Some(count) => operands.skip(count.parse().ok()?).map(|word| word.text.clone()).collect(),
                None => {
                    // A subcommand may have an option of its own that is spelt like a leading one.
                    let count =
                        |is_leading| section.options(is_leading).filter(|option| option.is_spelt(subject)).count();
                    let given = self.given.iter().filter(|given| given.spellings.iter().any(|one| one == subject));
                    let given = given.filter(|given| given.is_leading || count(true) == count(false));
                    let meeting = given.filter(|given| globs.is_empty() || given.values.iter().any(matches));
                    meeting
                        .flat_map(|given| &given.typed[..if globs.is_empty() { 1 } else { given.typed.len() }])
                        .cloned()
                        .collect()
                }
            },
        };
        (!words.is_empty()).then_some(words)
    }

    /// The `operands` line that counts, by what has been read so far.
    pub(super) fn roles_line(&self) -> &'static str {
        let by_condition =
            self.holding().into_iter().rev().find_map(|(traits, _)| Some(traits.split_once("operands")?.1));
        let own = || self.form().lines().iter().find(|line| line.keyword == "operands").map(|line| line.subject);
        by_condition.or_else(own).unwrap_or(if self.is_open() { "path..." } else { "" })
    }

    /// The role of each operand, if it has one.
    pub(super) fn roles(&self) -> Vec<Option<Role>> {
        let line = self.roles_line();
        match (line.split_once("--"), self.dashes_at) {
            (Some((before, after)), Some(at)) => [spread(before, at), spread(after, self.operands.len() - at)].concat(),
            (Some((before, _)), None) => spread(before, self.operands.len()),
            (None, _) => spread(line, self.operands.len()),
        }
    }
}

fn spread(roles: &str, count: usize) -> Vec<Option<Role>> {
    let roles: Vec<_> = roles.split_whitespace().collect();
    let many = roles.iter().position(|role| role.ends_with("..."));
    let role_at = |index: usize| match many {
        Some(many) if index >= many => {
            let from_end = count - index;
            roles.get(if from_end < roles.len() - many { roles.len() - from_end } else { many })
        }
        _ => roles.get(index),
    };
    (0..count).map(|index| Role::named(role_at(index)?)).collect()
}

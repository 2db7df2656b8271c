//! The person's own words in a rule for an unknown program, since only they know where its subcommand ends.

use super::{LONGEST_TEXT, Offer};
use crate::activity::Activity;
use crate::part::Part;
use crate::rule::{CommandPattern, Subject};
use crate::secrets;
use crate::verdict::Case;

impl Offer {
    /// Its rule for an unknown program, if it has just one, and where that is among the subjects.
    fn guess(&self, parts: &[Part]) -> Option<(usize, &CommandPattern)> {
        let is_guess = |pattern: &CommandPattern| {
            parts.iter().any(|part| {
                matches!(part, Part::Command(command)
                    if command.form.activity() == Activity::Unknown && pattern.allows(command))
            })
        };
        let mut guesses = self.subjects.iter().enumerate().filter_map(|(index, subject)| match subject {
            Subject::Command(pattern) if !pattern.exact && is_guess(pattern) => Some((index, pattern)),
            _ => None,
        });
        let first = guesses.next()?;
        guesses.next().is_none().then_some(first)
    }

    /// The words that the person may change.
    pub fn editable_words(&self, parts: &[Part]) -> Option<String> {
        self.guess(parts).map(|(_, pattern)| pattern.source())
    }

    /// With `text` in place of those words, or why that will not do.
    pub fn with_words(&self, text: &str, case: &Case<'_>) -> Result<Offer, &'static str> {
        let (index, proposed) = self.guess(case.parts).ok_or("the words of this rule cannot be edited")?;
        if text.len() > LONGEST_TEXT || secrets::masked(text).is_some() {
            return Err("the rule's words are too long or hold a secret; leave out the last of them");
        }
        let CommandPattern { assignments, words, .. } = CommandPattern::parse(text, false)
            .ok_or("a rule is plain words: a program and its first arguments, with no wildcard or operator")?;
        let edited = Subject::Command(CommandPattern { assignments, words, ..proposed.clone() });
        if case.parts.iter().any(|part| self.subjects[index].allows(part, case) && !edited.allows(part, case)) {
            return Err("those words do not cover this call; use the words that the command begins with");
        }
        let mut offer = self.clone();
        offer.subjects[index] = edited;
        Ok(offer)
    }
}

//! The view model of what an answer would remember: the lists to choose from, and the sentences that spell it out.

use countersign_core::memory::{Breadth, Life, Offer, Reach};
use countersign_core::message::Choice;
use countersign_core::text::{in_order, one_line};

use crate::{Memory, Waiting};

pub const EDIT_WORDS: &str = "Edit the words";
pub const WORDS_PROMPT: &str = "The words that the rule covers";

const EVERYDAY: &str = "Everyday work is edits, builds and tests: it lets the agent run code that it wrote.";

/// A list to choose from. It is to be drawn again after each change, since it depends on the breadth.
#[derive(Clone, Debug, PartialEq)]
pub struct Menu<T> {
    pub options: Vec<(T, String)>,
    pub chosen: T,
}

impl<T: Copy + PartialEq> Menu<T> {
    pub fn position(&self) -> usize {
        self.options.iter().position(|(option, _)| *option == self.chosen).unwrap_or(0)
    }

    pub fn at(&self, position: usize) -> Option<T> {
        self.options.get(position).map(|(option, _)| *option)
    }

    /// The option after the chosen one, and after the last the first.
    pub fn following(&self) -> T {
        self.at(self.position() + 1).or(self.at(0)).unwrap_or(self.chosen)
    }

    fn chosen_words(&self) -> &str {
        self.options.get(self.position()).map_or("", |(_, words)| words)
    }
}

impl Waiting {
    pub fn reaches(&self, memory: &Memory) -> Menu<Reach> {
        let chosen = self.reach(memory);
        if self.trusts(memory) {
            return Menu { options: vec![(chosen, "in this conversation".into())], chosen };
        }
        let words = |reach| match reach {
            Reach::Project => "in this project".into(),
            Reach::Invite => format!("for “{}”", one_line(self.invite_name.as_deref().unwrap_or(""), 24)),
            Reach::Everywhere => "everywhere".into(),
        };
        let is_bound = self.offers.iter().any(Offer::is_bound_to_project);
        let reaches = Reach::ALL.into_iter().filter(|reach| !is_bound || *reach == chosen);
        Menu { options: reaches.map(|reach| (reach, words(reach))).collect(), chosen }
    }

    pub fn lives(&self, memory: &Memory) -> Menu<Life> {
        let words = |life| match life {
            Life::TwentyMinutes => "for 20 minutes",
            Life::Hour => "for an hour",
            Life::Today => "until midnight",
            Life::Forever => "for good",
        };
        let lives = if self.trusts(memory) { &Life::OF_TRUST[..] } else { &Life::ALL[..] };
        Menu { options: lives.iter().map(|&life| (life, words(life).into())).collect(), chosen: self.life(memory) }
    }

    /// The words that the chosen offer proposes, if the person may change them.
    pub fn editable_words(&self, memory: &Memory) -> Option<String> {
        self.offer(memory)?.editable_words(&self.request.parts)
    }

    /// Exactly what the Allow buttons would remember, and with `remember_denial` what Deny would, a line for each.
    pub fn remembers(&self, memory: &Memory, remember_denial: bool) -> String {
        if !self.can_remember() {
            return "This is asked each time: no answer is remembered.".into();
        }
        let mut lines = match self.to_allow(memory) {
            Ok(offer) if offer.breadth == Breadth::Routine => vec![self.allow_words(&offer, memory), EVERYDAY.into()],
            Ok(offer) => vec![self.allow_words(&offer, memory)],
            Err(why) => vec![format!("Nothing can be remembered, since {why}.")],
        };
        if remember_denial {
            lines.push(self.denial_remembers(memory));
        }
        lines.join("\n")
    }

    pub fn denial_remembers(&self, memory: &Memory) -> String {
        match self.to_deny(memory) {
            Ok(offer) => format!("A remembered denial refuses {}, {}.", in_order(&offer.words()), self.limits(memory)),
            Err(why) => format!("No denial can be remembered, since {why}."),
        }
    }

    fn limits(&self, memory: &Memory) -> String {
        format!("{}, {}", self.reaches(memory).chosen_words(), self.lives(memory).chosen_words())
    }

    fn allow_words(&self, offer: &Offer, memory: &Memory) -> String {
        let (what, lives) = (in_order(&offer.words()), self.lives(memory));
        let (life, has_always) = (lives.chosen_words(), self.choices().contains(&Choice::Always));
        if offer.breadth == Breadth::Conversation {
            let buttons = if has_always { "Allow for session or Always allow" } else { "Allow for session" };
            return format!(
                "{buttons} trusts this conversation {life}, and no longer.\n\
                 It may then run any code, and do {what}."
            );
        }
        let session = match (&self.request.origin.session, lives.chosen) {
            (None, _) => "for this call only, since it names no session".into(),
            (Some(_), Life::Forever) => "until this conversation ends".into(),
            (Some(_), _) => format!("in this conversation, {life}"),
        };
        if has_always {
            format!("Always allow remembers {what}, {}. Allow for session does so {session}.", self.limits(memory))
        } else {
            format!("Allow for session remembers {what}, {session}. A rule of yours asks again in each session.")
        }
    }
}

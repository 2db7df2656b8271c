//! The view model of what an answer would remember: the lists to choose from, and the sentences that spell it out.

use countersign_core::memory::{Breadth, Life, Offer, Reach};
use countersign_core::message::Choice;
use countersign_core::rule::{SitePattern, Subject};
use countersign_core::text::{in_order, one_line};

use crate::{Memory, Waiting};

pub const EDIT_WORDS: &str = "Edit the words";
pub const WORDS_PROMPT: &str = "The words that the rule covers";

/// The disclosure that holds the lists.
pub const OPTIONS: &str = "Options";
pub const REMEMBER_DENIAL: &str = "Remember the denial";

const EVERYDAY: &str = "It lets the agent run code that it wrote.";
const LONGEST_REPEATED: usize = 48;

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

    pub fn offers(&self, wanted: T) -> bool {
        self.options.iter().any(|(option, _)| *option == wanted)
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
        self.offer(memory).filter(|_| !self.is_on_a_phone)?.editable_words(&self.request.parts)
    }

    /// The ways to remember the answer. A denial has fewer, and starts from the narrowest.
    pub fn breadths(&self, memory: &Memory, remember_denial: bool) -> Menu<Breadth> {
        let offers =
            self.offers.iter().filter(|offer| self.can_remember() && (!remember_denial || offer.suits_a_denial()));
        let chosen = match remember_denial {
            true => self.to_deny(memory).ok().map(|offer| offer.breadth),
            false => None,
        };
        Menu {
            options: offers.map(|offer| (offer.breadth, offer.label().into())).collect(),
            chosen: chosen.or(self.offer(memory).map(|offer| offer.breadth)).unwrap_or(Breadth::Exact),
        }
    }

    /// While a denial is spelt out, no answer may store a rule that is not.
    pub fn takes(&self, choice: Choice, remember_denial: bool) -> bool {
        self.choices().contains(&choice) && !(remember_denial && matches!(choice, Choice::Session | Choice::Always))
    }

    /// Exactly what the widest Allow button would remember, or with `remember_denial` what Deny would.
    pub fn remembers(&self, memory: &Memory, remember_denial: bool) -> String {
        if let Some(hint) = self.words_hint() {
            return hint.into();
        }
        if !self.can_remember() {
            return "This is asked each time: no answer is remembered.".into();
        }
        if remember_denial {
            return self.denial_remembers(memory);
        }
        match self.to_allow(memory) {
            Ok(offer) if offer.breadth == Breadth::Routine => {
                format!("{} {EVERYDAY}", self.allow_words(&offer, memory))
            }
            Ok(offer) => self.allow_words(&offer, memory),
            Err(why) => format!("Nothing can be remembered, since {why}."),
        }
    }

    /// The small print to [`remembers`](Self::remembers), which goes with the lists. It may be empty.
    pub fn remembers_further(&self, memory: &Memory, remember_denial: bool) -> String {
        if remember_denial || !self.can_remember() || self.trusts(memory) {
            String::new()
        } else if self.choices().contains(&Choice::Always) {
            let is_everyday = self.offer(memory).is_some_and(|offer| offer.breadth == Breadth::Routine);
            let meaning = if is_everyday { "Everyday work is edits, builds, tests and local git. " } else { "" };
            format!("{meaning}Allow for session remembers the same {}.", self.session_limits(memory))
        } else {
            "A rule of yours asks again in each session.".into()
        }
    }

    pub fn denial_remembers(&self, memory: &Memory) -> String {
        match self.to_deny(memory) {
            Ok(offer) => format!("A remembered denial refuses {}, {}.", covered(&offer), self.limits(memory)),
            Err(why) => format!("No denial can be remembered, since {why}."),
        }
    }

    fn limits(&self, memory: &Memory) -> String {
        format!("{}, {}", self.reaches(memory).chosen_words(), self.lives(memory).chosen_words())
    }

    fn session_limits(&self, memory: &Memory) -> String {
        let lives = self.lives(memory);
        match (&self.request.origin.session, lives.chosen) {
            (None, _) => "for this call only, since it names no session".into(),
            (Some(_), Life::Forever) => "until this conversation ends".into(),
            (Some(_), _) => format!("in this conversation, {}", lives.chosen_words()),
        }
    }

    fn allow_words(&self, offer: &Offer, memory: &Memory) -> String {
        let (what, has_always) = (covered(offer), self.choices().contains(&Choice::Always));
        if offer.breadth == Breadth::Conversation {
            let buttons = if has_always { "Allow for session or Always allow" } else { "Allow for session" };
            let lives = self.lives(memory);
            let life = lives.chosen_words();
            format!(
                "{buttons} trusts this conversation {life}, and no longer. It may then run any code, and do {what}."
            )
        } else if has_always && self.is_on_a_phone {
            let (now, later) = (self.session_limits(memory), self.limits(memory));
            format!("Always allow remembers {what}, {now}. Once you confirm that on a computer, it holds {later}.")
        } else if has_always {
            format!("Always allow remembers {what}, {}.", self.limits(memory))
        } else {
            format!("Allow for session remembers {what}, {}.", self.session_limits(memory))
        }
    }
}

/// What an offer's rules cover. Anything long that they take exactly from the call is on show already, and is not repeated.
fn covered(offer: &Offer) -> String {
    let is_long = |text: &str| text.chars().count() > LONGEST_REPEATED || text.contains('\n');
    let words = |subject: &Subject| match subject {
        Subject::Line(line) if is_long(&line.text) => "running exactly this command".to_owned(),
        Subject::Command(command) if command.exact && is_long(&command.source()) => {
            let program = one_line(command.words.first().map_or("", String::as_str), LONGEST_REPEATED);
            let place = command.place.as_ref().map(|place| format!(" at {}", one_line(place, 2 * LONGEST_REPEATED)));
            format!("running “{program}” exactly as above{}", place.unwrap_or_default())
        }
        Subject::Fetch(SitePattern::Exact(url)) if is_long(url) => "fetching exactly this address".to_owned(),
        Subject::Mcp(mcp) if mcp.args.get("").is_some_and(|all| is_long(all)) => {
            "this tool with exactly these arguments".to_owned()
        }
        other => other.to_string(),
    };
    let mut all: Vec<_> = offer.subjects.iter().map(words).collect();
    all.dedup();
    in_order(&all.join(", and "))
}

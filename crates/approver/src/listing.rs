//! What one relay holds of one invite's rules, and so which changes it has yet to be sent.

use std::collections::VecDeque;

use countersign_core::id::Digest;
use countersign_core::rule_set::RuleChanges;
use countersign_core::signed::Signed;

/// More changes than this go as a whole set, behind a header that takes hold at once.
const MOST_CHANGED_BYTES: usize = 32 << 10;
const MOST_UNCONFIRMED: usize = 64;

#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub enum Due {
    #[default]
    No,
    /// It only allows more, or renews the signature.
    Soon,
    Now,
}

#[derive(Default)]
pub struct Listing {
    pub due: Due,
    /// The relay has changes that this device lacks.
    pub is_outdated: bool,
    /// The contents that the relay last confirmed. `None` if the changes since then are not known.
    confirmed: Option<Digest>,
    /// What was sent after that: its number, the contents that it leads to, and its changes.
    sent: VecDeque<(u64, Digest, RuleChanges)>,
    unsent: RuleChanges,
    /// Of the latest that was sent.
    pub number: u64,
    is_awaited: bool,
    /// The logs have grown since the latest was sent.
    has_missed_news: bool,
    header: Option<Signed>,
    /// The revision of the latest update, if the relay wants the set that it leads to.
    wants_whole: Option<i64>,
}

impl Listing {
    pub fn change(&mut self, changes: &RuleChanges) {
        let bytes = |changes: &RuleChanges| -> usize {
            changes.values().map(|rule| 32 + rule.as_ref().map_or(0, |rule| rule.bytes())).sum()
        };
        let known =
            self.sent.iter().map(|(.., changes)| changes).chain([&self.unsent, changes]).map(bytes).sum::<usize>();
        if self.sent.len() >= MOST_UNCONFIRMED || known > MOST_CHANGED_BYTES {
            (self.confirmed, self.sent, self.unsent) = Default::default();
        } else {
            self.unsent.extend(changes.clone());
        }
    }

    pub fn make_due(&mut self, due: Due) {
        if due > self.due {
            self.due = due;
        }
    }

    /// The logs have grown. Even if that does not concern this invite, it may be what the relay's listing was ahead by.
    pub fn note_news(&mut self) {
        self.has_missed_news = true;
        if self.is_outdated {
            self.due = Due::Now;
        }
    }

    /// Whether an update is likely to fit.
    pub fn is_tracked(&self) -> bool {
        self.wants_whole.is_none() && (self.confirmed.is_some() || !self.sent.is_empty())
    }

    /// Returns every change that the relay may lack, and each of the contents that those fit.
    pub fn send(&mut self, header: Signed, contents: Digest) -> (RuleChanges, Vec<Digest>) {
        let follows = self.confirmed.into_iter().chain(self.sent.iter().map(|(_, contents, _)| *contents)).collect();
        (self.number, self.has_missed_news) = (self.number + 1, false);
        self.sent.push_back((self.number, contents, std::mem::take(&mut self.unsent)));
        (self.due, self.is_awaited, self.header, self.wants_whole) = (Due::No, true, Some(header), None);
        (self.sent.iter().flat_map(|(.., changes)| changes.clone()).collect(), follows)
    }

    pub fn confirm(&mut self, number: u64, wants_whole: Option<i64>) {
        while let Some((_, contents, _)) = self.sent.pop_front_if(|(sent, ..)| *sent <= number) {
            self.confirmed = Some(contents);
        }
        if number == self.number {
            (self.is_awaited, self.is_outdated, self.wants_whole) = (false, false, wants_whole);
        }
    }

    pub fn note_outdated(&mut self, number: u64) {
        if number == self.number {
            (self.is_awaited, self.is_outdated) = (false, true);
            if self.has_missed_news {
                self.due = Due::Now;
            }
        }
    }

    /// Whether the relay has replied to the latest header.
    pub fn is_settled(&self) -> bool {
        self.due == Due::No && !self.is_awaited
    }

    pub fn wants_whole(&self) -> bool {
        self.wants_whole.is_some() && self.is_settled()
    }

    /// The revision and the header of the set that is wanted, which is the current one.
    pub fn take_wanted(&mut self) -> Option<(i64, Signed)> {
        self.wants_whole.take().zip(self.header.take())
    }

    /// The relay may have lost anything, or have been sent more by another device.
    pub fn reconnected(&mut self) {
        (self.is_awaited, self.is_outdated, self.wants_whole) = (false, false, None);
        self.make_due(Due::Soon);
    }
}

//! The body of each invite's rule set. Invites with no rules of their own share one, and none is made from scratch twice.

use std::collections::{BTreeMap, HashMap};

use countersign_core::id::InviteId;
use countersign_core::policy::{Invite, Policy};
use countersign_core::rule_set::{Body, FiledRule, RuleChanges};
use countersign_inbox::RuleNews;

/// Each takes about a hundred bytes a rule.
const MOST_KEPT: usize = 32;

/// Changes to the rules, by the one invite that they are for, or under `None` for all.
pub type ScopedChanges = BTreeMap<Option<InviteId>, RuleChanges>;

pub fn changes_in(news: &RuleNews) -> ScopedChanges {
    let mut changes = ScopedChanges::new();
    let added = news.added.iter().map(|rule| (rule, FiledRule::of(rule)));
    for (rule, filed) in added.chain(news.removed.iter().map(|rule| (rule, None))) {
        changes.entry(rule.scope.invite).or_default().insert(rule.id, filed);
    }
    changes
}

/// A body that is brought up to date only when it is wanted.
struct LazyBody {
    body: Body,
    unapplied: RuleChanges,
}

impl LazyBody {
    fn current(&mut self) -> &Body {
        self.body.apply(&std::mem::take(&mut self.unapplied));
        &self.body
    }
}

pub struct Bodies {
    shared: LazyBody,
    own_rules: HashMap<InviteId, RuleChanges>,
    own_bodies: BTreeMap<InviteId, LazyBody>,
    empty: Body,
}

impl Bodies {
    pub fn of(policy: &Policy) -> Self {
        let shared = LazyBody { body: Body::of([]), unapplied: RuleChanges::new() };
        let mut bodies = Self { shared, own_rules: HashMap::new(), own_bodies: BTreeMap::new(), empty: Body::of([]) };
        for rule in policy.rules() {
            let rules = match rule.scope.invite {
                Some(invite) => bodies.own_rules.entry(invite).or_default(),
                None => &mut bodies.shared.unapplied,
            };
            rules.insert(rule.id, FiledRule::of(rule));
        }
        bodies
    }

    pub fn change(&mut self, changes: &ScopedChanges) {
        for (scope, changes) in changes {
            for (_, own) in self.own_bodies.iter_mut().filter(|(invite, _)| scope.is_none_or(|only| only == **invite)) {
                own.unapplied.extend(changes.clone());
            }
            let Some(invite) = scope else {
                self.shared.unapplied.extend(changes.clone());
                continue;
            };
            let own = self.own_rules.entry(*invite).or_default();
            for (id, rule) in changes {
                match rule {
                    Some(_) => own.insert(*id, rule.clone()),
                    None => own.remove(id),
                };
            }
            if own.is_empty() {
                self.own_rules.remove(invite);
                self.own_bodies.remove(invite);
            }
        }
    }

    /// Roughly, since it brings no body up to date.
    pub fn rules_for(&self, invite: InviteId) -> usize {
        self.shared.body.rules() + self.own_rules.get(&invite).map_or(0, RuleChanges::len)
    }

    pub fn body_of(&mut self, invite: &Invite) -> &Body {
        if invite.is_for_joining {
            return &self.empty;
        }
        let Some(own_rules) = self.own_rules.get(&invite.id) else { return self.shared.current() };
        if self.own_bodies.len() >= MOST_KEPT && !self.own_bodies.contains_key(&invite.id) {
            self.own_bodies.pop_first();
        }
        let from_shared = || LazyBody { body: self.shared.current().clone(), unapplied: own_rules.clone() };
        self.own_bodies.entry(invite.id).or_insert_with(from_shared).current()
    }
}

//! A new header with only the rules that have changed, so that a change costs the same however many rules there are.
//!
//! ```text
//! "CSRU" | format u8 | header length u32 | signed header | [[id, rule or null], …]
//! ```
//!
//! The changes are not signed. The header's digests show whether they have led to the right body.

use serde_json::value::RawValue;

use super::{Body, FORMAT, FiledRule, MAGIC, RuleChanges, damaged, framed, whole};
use crate::id::RuleId;
use crate::keys::{Keys, Untrusted};
use crate::signed::Signed;

const UPDATE_MAGIC: &[u8; 4] = b"CSRU";

pub fn update(header: &Signed, changes: &RuleChanges) -> Vec<u8> {
    let changes = Vec::from_iter(changes.iter().map(|(id, rule)| (id, rule.as_ref().map(|rule| &rule.json))));
    framed(UPDATE_MAGIC, header, crate::to_json(&changes).as_bytes())
}

fn split<'a>(magic: &[u8; 4], bytes: &'a [u8]) -> Result<(Signed, &'a [u8]), Untrusted> {
    let (length, rest) = match bytes.strip_prefix(magic) {
        Some([1..=FORMAT, rest @ ..]) => rest.split_first_chunk().ok_or_else(damaged)?,
        Some(_) => return Err(Untrusted::NewerFormat),
        None => return Err(damaged()),
    };
    let (header, rest) = rest.split_at_checked(u32::from_be_bytes(*length) as usize).ok_or_else(damaged)?;
    Ok((Signed::from_bytes(header)?, rest))
}

/// Keeps up with what a relay sends of one invite's rules. It checks no signature.
#[derive(Default)]
pub struct Follower {
    set: Vec<u8>,
    /// Read from `set` when the first update comes.
    body: Option<Body>,
}

impl Follower {
    /// Takes a sealed set, unless `set` is empty, and then sealed updates.
    pub fn take(&mut self, invite: &Keys, set: &[u8], updates: &[impl AsRef<[u8]>]) -> Result<(), Untrusted> {
        if !set.is_empty() {
            *self = Self { set: invite.unseal(set)?, body: None };
        }
        let (mut last, mut changes) = (None, RuleChanges::new());
        for sealed in updates {
            let update = invite.unseal(sealed.as_ref())?;
            let (header, json) = split(UPDATE_MAGIC, &update)?;
            let some = serde_json::from_slice::<Vec<(RuleId, Option<&RawValue>)>>(json).map_err(|_| damaged())?;
            changes.extend(some.into_iter().map(|(id, rule)| (id, rule.and_then(FiledRule::read))));
            last = Some(header);
        }
        if let Some(header) = last {
            let read = || Body::read(split(MAGIC, &self.set).map_or(&[], |(_, body)| body));
            let body = self.body.get_or_insert_with(read);
            body.apply(&changes);
            self.set = whole(&header, &body.to_bytes());
        }
        Ok(())
    }

    /// The rule set that it has come to.
    pub fn set(&self) -> &[u8] {
        &self.set
    }
}

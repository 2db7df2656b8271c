//! What one person has in storage, and whether more fits.

use std::collections::BTreeMap;
use std::fmt;

use countersign_core::id::InviteId;
use countersign_wire::limits::{Exceeded, Limit, Limits, Share, Whose};

/// Whose limits something counts against. They are apart, so a full invite holds up no answer and no revocation.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Account {
    Invite(InviteId),
    /// Mail from one device to another.
    Devices,
    /// Mail from a device to a sandbox.
    Answers,
    /// The devices, and the invites with their rule sets.
    Listings,
}

impl fmt::Display for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Account::Invite(invite) => write!(f, "{INVITE}{invite}"),
            Account::Devices => f.write_str("devices"),
            Account::Answers => f.write_str("answers"),
            Account::Listings => f.write_str("listings"),
        }
    }
}

pub const INVITE: &str = "invite ";

/// A person's row, while it is locked.
pub struct Ledger {
    pub epoch: i64,
    pub last_seq: i64,
    /// The count and the bytes of each account that holds anything.
    pub usage: BTreeMap<String, (u64, u64)>,
}

impl Ledger {
    /// Adds to an account if that keeps it within its limits.
    pub fn charge(&mut self, account: Account, count: u64, bytes: u64, limits: &Limits) -> Result<(), Exceeded> {
        let name = account.to_string();
        let own = self.usage.get(&name).copied().unwrap_or_default();
        let fits = |used: (u64, u64), share: Share, whose| {
            let (limit, value) = match account {
                Account::Listings => (Limit::Listings, limits.listings),
                _ => (Limit::Letters(whose), share.letters),
            };
            if count > 0 && used.0 + count > value {
                Err(Exceeded { limit, value })
            } else if bytes > 0 && used.1 + bytes > share.storage_bytes {
                Err(Exceeded { limit: Limit::Storage(whose), value: share.storage_bytes })
            } else {
                Ok(())
            }
        };
        if let Account::Invite(_) = account {
            fits(own, limits.invite, Whose::Invite)?;
            let invites = self.usage.iter().filter(|(name, _)| name.starts_with(INVITE)).map(|(_, used)| used);
            fits(invites.fold((0, 0), |sum, used| (sum.0 + used.0, sum.1 + used.1)), limits.person, Whose::Person)?;
        } else {
            fits(own, limits.person, Whose::Person)?;
        }
        self.usage.insert(name, (own.0 + count, own.1 + bytes));
        Ok(())
    }

    pub fn refund(&mut self, account: &str, count: u64, bytes: u64) {
        let Some(used) = self.usage.get_mut(account) else { return };
        *used = (used.0.saturating_sub(count), used.1.saturating_sub(bytes));
        if used.0 == 0 {
            self.usage.remove(account);
        }
    }
}

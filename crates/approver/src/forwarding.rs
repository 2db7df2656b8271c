//! Passes the letters of gates on this device's own relay to the other devices.
//!
//! Those with history wait on disk until a relay has them, since a laptop may work offline for days.

use std::time::Duration;

use countersign_core::id::KeyId;
use countersign_core::policy::Route;
use countersign_inbox::sync::ToDevice;
use countersign_wire::protocol::ToRelay;
use serde_json::value::RawValue;

use crate::Error;
use crate::link::{Link, Sent};
use crate::state::State;

const LETTERS_AT_ONCE: u32 = 64;
/// As long as a relay keeps mail by default.
const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 3600);

/// How far one connection has got through the stored letters.
#[derive(Default)]
pub struct Forwarding {
    last_sent: i64,
    /// How many the relay has yet to reply to.
    under_way: usize,
    done: Vec<i64>,
}

impl State {
    pub async fn forward(
        &mut self,
        sandbox: KeyId,
        letter: &RawValue,
        age: Duration,
        must_last: bool,
    ) -> Result<(), Error> {
        for peer in self.inbox.peers() {
            let forwarded = ToDevice::Forwarded { sandbox, letter: letter.to_owned(), age_ms: age.as_millis() as u64 };
            if !must_last {
                self.send_to_device(peer.keys, forwarded);
            } else if let Some(sealed) = self.seal_for(peer.keys, forwarded) {
                for route in self.routes_to(peer.keys.id) {
                    self.store.add_forwarded(&route, peer.keys.id, &sealed, self.now().latest() + KEPT_FOR).await?;
                    self.send_forwarded(&route).await?;
                }
            }
        }
        Ok(())
    }

    /// Sends the next letters, unless some are still under way.
    pub async fn send_forwarded(&mut self, route: &Route) -> Result<(), Error> {
        let peers = self.inbox.peers().into_iter().map(|peer| (peer.keys.id, self.routes_to(peer.keys.id)));
        let (readers, routes): (Vec<_>, Vec<_>) = peers.filter(|(_, routes)| routes.contains(route)).unzip();
        let others = Vec::from_iter(routes.into_iter().flatten().filter(|other| other != route));
        let is_ready = |link: &&mut Link| link.is_caught_up && link.forwarding.under_way == 0;
        let Some(link) = self.links.get_mut(route).filter(is_ready).filter(|_| !readers.is_empty()) else {
            return Ok(());
        };
        let letters = self.store.forwarded(&others, &readers, link.forwarding.last_sent, LETTERS_AT_ONCE).await?;
        let Some(outgoing) = &mut link.outgoing else { return Ok(()) };
        for (number, to, sealed) in letters {
            outgoing.queue(Sent::Forwarded(number), |tag| ToRelay::SendHistory { tag, to }, sealed);
            link.forwarding.under_way += 1;
            link.forwarding.last_sent = number;
        }
        outgoing.send_queued();
        Ok(())
    }

    /// One that the relay turned down stays, for the next connection.
    pub async fn hear_of_forwarded(&mut self, route: &Route, number: i64, is_stored: bool) -> Result<(), Error> {
        let Some(forwarding) = self.links.get_mut(route).map(|link| &mut link.forwarding) else { return Ok(()) };
        forwarding.under_way -= 1;
        forwarding.done.extend(is_stored.then_some(number));
        if forwarding.under_way > 0 {
            return Ok(());
        }
        let done = std::mem::take(&mut forwarding.done);
        let removed = self.store.remove_forwarded(&done).await;
        let sent = self.send_forwarded(route).await;
        removed.map_err(Error::from).and(sent)
    }
}

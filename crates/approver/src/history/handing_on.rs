//! Gives a new device the history so far, a page at a time, so that neither memory nor the person's answers wait on it.

use std::sync::Weak;
use std::time::Duration;

use countersign_core::keys::PublicKeys;
use countersign_core::message::in_letters;
use countersign_inbox::sync::ToDevice;
use countersign_wire::protocol::ToRelay;
use tokio::sync::{Mutex, oneshot};

use super::Filter;
use crate::Error;
use crate::link::Sent;
use crate::state::State;

const ENTRIES_AT_ONCE: u32 = 200;
const RETRY_AFTER: Duration = Duration::from_secs(2);

/// Each page is sent until a relay has it. This ends early if the approver does, or the device is revoked.
pub(crate) async fn hand_on(state: &Weak<Mutex<State>>, peer: PublicKeys) -> Result<(), Error> {
    let mut after = None;
    while let Some(state) = state.upgrade() {
        let mut locked = state.lock().await;
        if !locked.inbox.peers().iter().any(|device| device.keys == peer) {
            break;
        }
        if after.is_none() {
            let received = locked.store.received().await?;
            locked.send_to_device(peer, ToDevice::Received(received));
        }
        let page = locked.store.history(&Filter::default(), after, ENTRIES_AT_ONCE).await?;
        let Some(&(last, _)) = page.last() else { break };
        let page = Vec::from_iter(page.into_iter().map(|(_, kept)| kept));
        let Some(route) = locked.routes_to(peer.id).into_iter().find(|route| locked.links.contains_key(route)) else {
            break;
        };
        let mut receipts = Vec::new();
        for entries in in_letters(&page) {
            let (sealed, (stored, receipt)) =
                (locked.seal_for(peer, ToDevice::History(entries.to_vec())), oneshot::channel());
            if let Some((sealed, outgoing)) = sealed.zip(locked.outgoing(&route)) {
                outgoing.queue(Sent::History(stored), |tag| ToRelay::SendHistory { tag, to: peer.id }, sealed);
                outgoing.send_queued();
            }
            receipts.push(receipt);
        }
        drop(locked);
        drop(state);
        let mut is_stored = true;
        for receipt in receipts {
            is_stored &= receipt.await.is_ok();
        }
        match is_stored {
            true => after = Some(last),
            false => tokio::time::sleep(RETRY_AFTER).await,
        }
    }
    Ok(())
}

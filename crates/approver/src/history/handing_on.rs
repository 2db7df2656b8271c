//! Gives a new device the history so far, a page at a time, so that neither memory nor the person's answers wait on it.

use std::sync::Weak;
use std::time::Duration;

use countersign_core::keys::PublicKeys;
use countersign_core::message::in_letters;
use countersign_inbox::sync::ToDevice;
use tokio::sync::Mutex;

use super::Filter;
use crate::Error;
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
        in_letters(&page).for_each(|entries| locked.send_to_device(peer, ToDevice::History(entries.to_vec())));
        let flushed = locked.routes_to(peer.id).iter().find_map(|route| Some(locked.links.get(route)?.flushed()));
        drop(locked);
        drop(state);
        let Some(flushed) = flushed else { break };
        match flushed.await {
            true => after = Some(last),
            false => tokio::time::sleep(RETRY_AFTER).await,
        }
    }
    Ok(())
}

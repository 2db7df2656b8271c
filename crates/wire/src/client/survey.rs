//! One look at the way to a relay, for `countersign doctor`.

use std::time::Duration;

use bytes::Bytes;
use countersign_core::time::Timestamp;
use tokio::sync::mpsc;

use super::channel::{Channel, Cuts};
use super::dial::Dialer;
use super::polling::Polling;
use super::{ClientIdentity, Event, Failure, in_time};
use crate::protocol::FromRelay;

/// Nobody waits on this, and it should not report polling for a WebSocket that was merely slow.
const HEAD_START: Duration = Duration::from_secs(6);

pub struct Survey {
    dialer: Dialer,
    channel: Channel,
}

impl Survey {
    /// Reaches the relay as a connection would, without saying who calls.
    pub async fn of(address: &str) -> Result<Self, Failure> {
        let dialer = Dialer::new(address)?;
        let channel = in_time(Channel::open(&dialer, HEAD_START, Cuts::None)).await?;
        channel.check_protocol()?;
        Ok(Self { dialer, channel })
    }

    pub fn is_polling(&self) -> bool {
        matches!(self.channel, Channel::Polling(_))
    }

    /// The `rules` frame that the relay has for a sandbox.
    pub async fn rules(&self, caller: &ClientIdentity) -> Result<(FromRelay, Bytes), Failure> {
        let (events, mut received) = mpsc::channel(1);
        let conversation = async {
            let cuts = if self.is_polling() { Cuts::Regular } else { Cuts::None };
            let mut channel = Channel::open(&self.dialer, HEAD_START, cuts).await?;
            channel.greet(caller).await?;
            Err(channel.converse(&events, cuts).await.0)
        };
        let rules = async {
            loop {
                if let Some(Event::Frame(head @ FromRelay::Rules { .. }, body)) = received.recv().await {
                    return Ok((head, body));
                }
            }
        };
        in_time(async {
            tokio::select! { ended = conversation => ended, rules = rules => rules }
        })
        .await
    }

    pub async fn serves_phones(address: &str) -> Result<bool, Failure> {
        Ok(in_time(Polling::open(&Dialer::new(address)?)).await?.challenge.serves_phones)
    }

    pub async fn relay_time(&self) -> Result<Timestamp, Failure> {
        Ok(in_time(Polling::open(&self.dialer)).await?.challenge.time)
    }
}

//! Notices that this machine has slept or moved to another network. A connection from before then is dead, and
//! would not say so for most of a minute.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use tokio::sync::watch;

const LOOK_EVERY: Duration = Duration::from_millis(500);
const SHORTEST_SLEEP: Duration = Duration::from_secs(3);

/// Told by a thread of its own, so that a busy runtime is not taken for a sleeping machine.
static WAKINGS: LazyLock<watch::Sender<()>> = LazyLock::new(|| {
    let look = || {
        let mut last = SystemTime::now();
        loop {
            std::thread::sleep(LOOK_EVERY);
            // Only the wall clock goes on during sleep.
            let now = SystemTime::now();
            if now.duration_since(std::mem::replace(&mut last, now)).is_ok_and(|gap| gap > SHORTEST_SLEEP) {
                WAKINGS.send_replace(());
            }
        }
    };
    // Without the thread, the heartbeat still finds a dead connection.
    let _ = std::thread::Builder::new().name("sleep-watch".into()).spawn(look);
    watch::Sender::new(())
});

/// The relay or proxy that was last connected to, and this machine's address on the way there.
#[derive(Default)]
pub(super) struct Surroundings(watch::Sender<Option<(SocketAddr, Option<IpAddr>)>>);

impl Surroundings {
    pub fn connected_to(&self, peer: Option<SocketAddr>) {
        self.0.send_replace(peer.map(|peer| (peer, own_address(peer))));
    }

    pub async fn changed(&self) {
        let mut wakings = WAKINGS.subscribe();
        while tokio::time::timeout(LOOK_EVERY, wakings.changed()).await.is_err() {
            let Some((peer, own)) = *self.0.borrow() else { continue };
            if own_address(peer) != own {
                return self.connected_to(Some(peer));
            }
        }
    }
}

/// Connecting a UDP socket asks the routing table, and sends nothing.
fn own_address(peer: SocketAddr) -> Option<IpAddr> {
    let any = if peer.is_ipv4() { IpAddr::from(Ipv4Addr::UNSPECIFIED) } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0)).ok()?;
    socket.connect(peer).and_then(|()| socket.local_addr()).ok().map(|address| address.ip())
}

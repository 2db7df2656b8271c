//! A slow link to a relay, which counts what crosses it.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

/// Each connection gets the whole speed, in each direction.
pub struct Throttle {
    pub url: String,
    bytes: Arc<AtomicU64>,
}

impl Throttle {
    pub fn before(relay: &str, megabits: u64) -> Self {
        let (listener, bytes) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::default());
        let throttle = Self { url: format!("ws://{}", listener.local_addr().unwrap()), bytes: Arc::clone(&bytes) };
        let relay = relay.trim_start_matches("ws://").to_owned();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Ok(server) = TcpStream::connect(&relay) else { continue };
                for (from, to) in [(&client, &server), (&server, &client)] {
                    let (from, to, bytes) = (from.try_clone().unwrap(), to.try_clone().unwrap(), Arc::clone(&bytes));
                    thread::spawn(move || carry(from, to, megabits, &bytes));
                }
            }
        });
        throttle
    }

    /// In both directions, once nothing more is crossing.
    pub fn bytes_when_quiet(&self) -> u64 {
        loop {
            let before = self.bytes.load(Relaxed);
            thread::sleep(Duration::from_millis(700));
            if self.bytes.load(Relaxed) == before {
                return before;
            }
        }
    }
}

fn carry(mut from: TcpStream, mut to: TcpStream, megabits: u64, bytes: &AtomicU64) {
    to.set_nodelay(true).unwrap();
    let (mut chunk, mut free_at) = ([0; 4096], Instant::now());
    while let Ok(length @ 1..) = from.read(&mut chunk) {
        free_at = free_at.max(Instant::now()) + Duration::from_micros(length as u64 * 8 / megabits);
        thread::sleep(free_at.saturating_duration_since(Instant::now()));
        bytes.fetch_add(length as u64, Relaxed);
        if to.write_all(&chunk[..length]).is_err() {
            break;
        }
    }
    let _ = to.shutdown(Shutdown::Both);
}

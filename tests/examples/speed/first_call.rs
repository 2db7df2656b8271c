//! How many of the network's round trips a new sandbox waits for its first allowed call.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread::{sleep, spawn};
use std::time::{Duration, Instant};

use countersign_tests::console::Console;
use countersign_tests::world::{Machine, Relay, rule_file};

use crate::Times;

const ROUND_TRIP: Duration = Duration::from_millis(100);

/// Returns its own address. There is no TLS, so `handshakes` is how many round trips connecting is to take.
pub fn slow_network_to(address: String, round_trip: Duration, handshakes: u32) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let own = format!("ws://{}", listener.local_addr().unwrap());
    spawn(move || {
        for near in listener.incoming().flatten() {
            let Ok(far) = TcpStream::connect(&address) else { return };
            spawn(move || {
                sleep(round_trip * handshakes);
                carry(near.try_clone().unwrap(), far.try_clone().unwrap(), round_trip);
                carry(far, near, round_trip);
            });
        }
    });
    own
}

fn carry(mut from: TcpStream, mut to: TcpStream, round_trip: Duration) {
    let (sender, under_way) = mpsc::channel();
    to.set_nodelay(true).unwrap();
    spawn(move || {
        let mut buffer = vec![0; 1 << 20];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            let _ = sender.send((Instant::now() + round_trip / 2, buffer[..length].to_vec()));
        }
    });
    spawn(move || {
        for (due, bytes) in under_way {
            sleep(due.saturating_duration_since(Instant::now()));
            let _ = to.write_all(&bytes);
        }
        let _ = to.shutdown(Shutdown::Both);
    });
}

pub fn run() {
    let (relay, mut person) = (Relay::start(), Console::start());
    person.import(&(crate::rules::ten_thousand() + &rule_file(&[("allow", "shell", "make docs")])));
    person.approve(&["connect", &slow_network_to(relay.url.replace("ws://", ""), ROUND_TRIP, 0)]).exits(0);
    let token = person.invite(&[]);
    // With the approver away, only the relay's copy of the rules can allow the call.
    Machine::sandbox(&token).ask_shell("make docs").end().exits(0);
    person.kill();
    let first_call = |_| {
        let (sandbox, started) = (Machine::sandbox(&token), Instant::now());
        assert!(sandbox.command(&["ask", "--shell", "make docs"]).output().unwrap().status.success());
        started.elapsed()
    };
    let times = Times((0..20).map(first_call).collect());
    times.print("a new sandbox's first allowed call, 100 ms away", Some(&Times(vec![ROUND_TRIP])));
}

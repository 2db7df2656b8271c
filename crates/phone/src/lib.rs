//! What the phone's app runs as WebAssembly, so that it checks letters and shows requests as a computer does.
//!
//! It holds no secret key, and knows no network, storage or clock. `phone/src/core.ts` has the other side of each call.

mod calls;
pub mod exports;
mod shown;

use std::collections::HashMap;

use countersign_core::time::Timestamp;
use countersign_inbox::Waiting;
use countersign_inbox::phone::{Draft, Pairing};
use countersign_inbox::view::Row;
use rand::SeedableRng;
use rand::rngs::StdRng;
use serde::Deserialize;
use serde_json::json;

use self::calls::Call;

type Fault = Box<dyn std::error::Error>;

#[derive(Default)]
pub struct Phone {
    pairing: Option<Pairing>,
    /// By their sandbox and id.
    waiting: HashMap<String, Waiting>,
    /// Of the request that was last read whole, since a large one takes a while to lay out.
    pages: Option<(String, Vec<Vec<Row>>)>,
    /// The letter that waits for its signature.
    draft: Option<Draft>,
}

#[derive(Deserialize)]
struct Head {
    call: Call,
    now: Timestamp,
    seed: [u8; 32],
}

impl Phone {
    /// Both `input` and the result are a line of JSON, then a body. The result has a `value` or a `fault`.
    pub fn call(&mut self, input: &[u8]) -> Vec<u8> {
        let (head, body) = input.split_at(input.iter().position(|byte| *byte == b'\n').unwrap_or(input.len()));
        let head = serde_json::from_str(&String::from_utf8_lossy(head));
        let done = head.map_err(Fault::from).and_then(|Head { call, now, seed }| {
            self.carry_out(call, body.get(1..).unwrap_or_default(), now, &mut StdRng::from_seed(seed))
        });
        let (head, body) = match done {
            Ok((value, body)) => (json!({ "value": value }), body),
            Err(fault) => (json!({ "fault": fault.to_string() }), Vec::new()),
        };
        [head.to_string().as_bytes(), b"\n", &body].concat()
    }
}

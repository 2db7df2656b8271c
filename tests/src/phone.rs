//! A scripted phone, which runs the app's own logic unless a test has it do otherwise, and a push service.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use countersign_core::id::{CallId, Nonce};
use countersign_core::keys::{Keys, Purpose};
use countersign_core::message::Record;
use countersign_core::phone::Code;
use countersign_core::signed::unseal_letter;
use countersign_inbox::phone::{Draft, News, Next, Pairing};
use countersign_inbox::{Answer, Waiting};
use countersign_wire::client::{ClientIdentity, Trouble};
use countersign_wire::protocol::{FromRelay, Role, ToRelay};

use crate::console::Console;
use crate::impostor::{Wire, new_keys, now};
use crate::{assert_has, eventually};

/// Nothing listens there: it is only a name.
pub const APP: &str = "http://localhost:1";

pub struct Phone {
    pub keys: Arc<Keys>,
    pub allows: Arc<Keys>,
    pub pairing: Pairing,
    wire: Option<Wire>,
    /// What came while a reply was awaited.
    unread: Vec<Vec<u8>>,
}

impl Phone {
    /// It has come with a code, and waits on the returned connection to hear what the person says.
    pub fn introduce(link: &str) -> (Self, Wire) {
        let (code, keys, allows) = (Code::decode(link).unwrap(), new_keys(), new_keys());
        let pairing = Pairing::new(&code, keys.public(), allows.id());
        let phone = Self { keys, allows, pairing, wire: None, unread: Vec::new() };
        let wire = phone.enter(Role::Sandbox { pass: code.pass(phone.keys.public()) }).unwrap();
        let (head, sealed) = phone.signed(phone.pairing.introduction(&code, "Pocket"));
        wire.send(&head, &sealed);
        (phone, wire)
    }

    pub fn pair(person: &mut Console) -> Self {
        let link = person.machine.run(&["devices", "add", "--phone", "--app", APP]).exits(0).out;
        let (mut phone, mut wire) = Self::introduce(&link);
        let request = person.request();
        assert_has(&request.to_string(), &phone.keys.id().fingerprint());
        person.answer(&request, "once");
        wire.wait_for(|_| false).unwrap_err();
        phone.connect().unwrap();
        assert!(matches!(phone.news(), News::Briefed));
        phone
    }

    pub fn enter(&self, role: Role) -> Result<Wire, Trouble> {
        let (address, person) = (self.pairing.relay.clone(), self.pairing.person);
        Wire::open(ClientIdentity { address, person, keys: self.keys.clone(), role })
    }

    pub fn connect(&mut self) -> Result<(), Trouble> {
        (self.wire, self.unread) = (Some(self.enter(Role::Phone)?), Vec::new());
        Ok(())
    }

    pub fn hang_up(&mut self) {
        self.wire = None;
    }

    pub fn wire(&mut self) -> &mut Wire {
        self.wire.as_mut().unwrap()
    }

    /// The relay's reply.
    pub fn send(&mut self, head: &ToRelay, body: &[u8]) -> Result<FromRelay, Trouble> {
        self.wire().send(head, body);
        loop {
            if let Some(reply) = self.hear()? {
                return Ok(reply);
            }
        }
    }

    /// Takes one frame, and returns it if it is a reply.
    fn hear(&mut self) -> Result<Option<FromRelay>, Trouble> {
        let head = RefCell::new(FromRelay::Beat);
        let body = self.wire().wait_for(|frame| {
            head.replace(frame.clone());
            true
        })?;
        let head = head.into_inner();
        if let FromRelay::History { seq, .. } = head {
            self.wire().send(&ToRelay::AckHistory { seq }, &[]);
        }
        self.unread.extend(matches!(head, FromRelay::Mail { .. } | FromRelay::History { .. }).then_some(body));
        Ok(Some(head).filter(|reply| reply.tag().is_some()))
    }

    #[track_caller]
    pub fn store(&mut self, head: &ToRelay, body: &[u8]) {
        let reply = self.send(head, body).unwrap();
        assert!(matches!(reply, FromRelay::Stored { .. }), "{reply:?}");
    }

    pub fn news(&mut self) -> News {
        while self.unread.is_empty() {
            self.hear().unwrap();
        }
        let sealed = self.unread.remove(0);
        self.pairing
            .read(&unseal_letter(&self.keys, &sealed).unwrap(), Duration::ZERO, now(), &mut rand::rng())
            .unwrap()
    }

    /// The next request whose summary has `words` in it.
    pub fn request(&mut self, words: &str) -> Waiting {
        loop {
            if let News::Request(waiting) = self.news()
                && waiting.summary().contains(words)
            {
                return *waiting;
            }
        }
    }

    pub fn closed(&mut self, id: CallId) -> Record {
        loop {
            if let News::Closed { record, .. } = self.news()
                && record.id == id
            {
                return *record;
            }
        }
    }

    /// The frame that sends it.
    pub fn signed(&self, mut draft: Draft) -> (ToRelay, Vec<u8>) {
        loop {
            let keys = if draft.signer == self.keys.id() { &self.keys } else { &self.allows };
            let (purpose, content) = draft.to_sign();
            let signature = keys.sign(purpose, content);
            match draft.finish(signature, &mut rand::rng()).unwrap() {
                Next::Send { to, sealed } => return (ToRelay::Send { tag: 0, to }, sealed),
                Next::Sign(next) => draft = *next,
            }
        }
    }

    pub fn draft(&self, waiting: &Waiting, answer: impl Into<Answer>) -> Draft {
        self.pairing.answer(waiting, answer.into(), now(), None, &mut rand::rng()).unwrap()
    }

    pub fn answer(&mut self, waiting: &Waiting, answer: impl Into<Answer>) {
        let (head, sealed) = self.signed(self.draft(waiting, answer));
        self.store(&head, &sealed);
    }

    pub fn stop_frame(&self) -> ToRelay {
        let stop = Nonce::random(&mut rand::rng());
        ToRelay::Stop { tag: 0, stop, signature: self.keys.sign(Purpose::Stop, &stop.0) }
    }
}

/// The headers of one push, with its path under `path`.
pub type Push = BTreeMap<String, String>;

/// It answers by the path: `/gone` with 410, `/moved` with a redirect to `/followed`, `/slow` never, and else with 201.
pub struct PushService {
    pub url: String,
    pushes: Arc<Mutex<Vec<Push>>>,
}

impl PushService {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let service = Self { url: format!("http://{}", listener.local_addr().unwrap()), pushes: Arc::default() };
        let pushes = service.pushes.clone();
        std::thread::spawn(move || {
            let mut held = Vec::new();
            for mut stream in listener.incoming().flatten() {
                let mut lines =
                    BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
                let path = lines.next().unwrap_or_default().split(' ').nth(1).unwrap_or_default().to_owned();
                let header =
                    |line: String| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.into()));
                let push = lines.filter_map(header).chain([("path".to_owned(), path.clone())]).collect();
                pushes.lock().unwrap().push(push);
                let status = match path.as_str() {
                    "/slow" => {
                        held.push(stream);
                        continue;
                    }
                    "/gone" => "410 Gone",
                    "/moved" => "307 Temporary Redirect\r\nlocation: /followed",
                    _ => "201 Created",
                };
                let _ = write!(stream, "HTTP/1.1 {status}\r\ncontent-length: 0\r\nconnection: close\r\n\r\n");
            }
        });
        service
    }

    pub fn at(&self, path: &str) -> Vec<Push> {
        self.pushes.lock().unwrap().iter().filter(|push| push["path"] == path).cloned().collect()
    }

    /// The push of that number, from 1.
    #[track_caller]
    pub fn wait_for(&self, path: &str, number: usize) -> Push {
        eventually("a push", || self.at(path).get(number - 1).cloned())
    }
}

//! ACP's bytes: one JSON-RPC message or batch a line. Nothing here decides anything.

use std::io::{self, BufRead, Read, Write};
use std::process::ChildStdin;
use std::sync::{Mutex, mpsc};

use countersign_home::locked::Locked;
pub use countersign_mcp::wire::message::{Id, Members};
use serde_json::Value;
use serde_json::value::RawValue;

const LONGEST_LINE: u64 = 128 << 20;
const LONGEST_BATCH: usize = 1_000;

/// A message whose id, method and parameters cannot be read in two ways.
pub struct Message<'a> {
    pub text: &'a str,
    pub id: Option<Id>,
    /// `None` for a response.
    pub method: Option<String>,
    pub params: Option<&'a RawValue>,
    pub result: Option<&'a RawValue>,
}

pub struct Line<'a> {
    pub text: &'a str,
    pub messages: Vec<Message<'a>>,
    pub is_batch: bool,
}

/// Why a line is not passed on, and its id if it is plainly a request.
pub struct Unreadable(pub Option<Id>, pub String);

impl<'a> Message<'a> {
    fn read(text: &'a str) -> Result<Self, Unreadable> {
        let members: Members<'a> = serde_json::from_str(text)
            .map_err(|error| Unreadable(None, format!("it is not a JSON object ({error})")))?;
        let id = members.get("id").map_err(|why| Unreadable(None, why))?.and_then(Id::of);
        let is_request = !matches!(members.get("method"), Ok(None));
        let unreadable = |why| Unreadable(id.clone().filter(|_| is_request), why);
        let method = members.text("method").map_err(unreadable)?;
        if is_request && method.is_none() {
            return Err(unreadable("its method is not text".into()));
        }
        let (params, result) = (members.get("params").map_err(unreadable)?, members.get("result").map_err(unreadable)?);
        Ok(Self { text, id, method, params, result })
    }

    pub fn param(&self, name: &str) -> Option<&'a RawValue> {
        Members::of(self.params).get(name).ok()?
    }

    pub fn text_param(&self, name: &str) -> Option<String> {
        serde_json::from_str(self.param(name)?.get()).ok()
    }

    /// With `json` in the place of `part`, which is a piece of this message, and every other byte as it was.
    pub fn spliced(&self, part: &RawValue, json: &Value) -> String {
        let start = part.get().as_ptr().addr() - self.text.as_ptr().addr();
        format!("{}{json}{}", &self.text[..start], &self.text[start + part.get().len()..])
    }
}

impl<'a> Line<'a> {
    fn read(bytes: &'a [u8]) -> Result<Self, Unreadable> {
        let text = str::from_utf8(bytes).map_err(|_| Unreadable(None, "it is not UTF-8".into()))?;
        let text = text.trim_start_matches('\u{feff}').trim_ascii();
        if !text.starts_with('[') {
            return Ok(Self { text, messages: vec![Message::read(text)?], is_batch: false });
        }
        let items = serde_json::from_str::<Vec<&RawValue>>(text).ok();
        let items = items.filter(|items| (1..=LONGEST_BATCH).contains(&items.len()));
        let items = items.ok_or_else(|| Unreadable(None, "a batch is a JSON list of 1 to 1,000 messages".into()))?;
        let messages = items.into_iter().map(|item| Message::read(item.get())).collect::<Result<_, _>>();
        Ok(Self { text, messages: messages.map_err(|Unreadable(_, why)| Unreadable(None, why))?, is_batch: true })
    }
}

/// Until `source` ends.
pub fn each_line(mut source: impl BufRead, mut take: impl FnMut(Result<Line<'_>, Unreadable>)) -> io::Result<()> {
    loop {
        let mut bytes = Vec::new();
        match source.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut bytes)? as u64 {
            0 => return Ok(()),
            LONGEST_LINE if !bytes.ends_with(b"\n") => {
                take(Err(Unreadable(None, "it is longer than 128 MiB".into())));
                source.skip_until(b'\n')?;
            }
            _ if bytes.trim_ascii().is_empty() => {}
            _ => take(Line::read(&bytes)),
        }
    }
}

/// JSON has a carriage return only between its tokens, where some readers would start another message.
fn as_line(json: &str) -> String {
    json.replace('\r', " ") + "\n"
}

/// An editor that has gone is noticed when its output ends.
pub fn to_editor(json: &str) {
    let mut out = io::stdout().lock();
    let _ = out.write_all(as_line(json).as_bytes()).and_then(|()| out.flush());
}

pub fn result(id: &Id, result: &Value) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#)
}

/// A batch of the agent's that was taken apart. Its responses go back together.
struct Batch {
    awaited: Vec<Id>,
    responses: Vec<String>,
}

/// The agent's input. Sending never blocks, since the agent may be waiting for its own output to be read.
pub struct ToAgent {
    lines: Mutex<Option<mpsc::Sender<String>>>,
    batches: Mutex<Vec<Batch>>,
}

impl ToAgent {
    pub fn start(mut input: ChildStdin) -> Self {
        let (lines, queued) = mpsc::channel::<String>();
        std::thread::spawn(move || queued.iter().try_for_each(|line| input.write_all(line.as_bytes())));
        Self { lines: Mutex::new(Some(lines)), batches: Mutex::default() }
    }

    pub fn send(&self, json: &str) {
        if let Some(lines) = &*self.lines.locked() {
            let _ = lines.send(as_line(json));
        }
    }

    pub fn respond(&self, id: &Id, response: &str) {
        if !self.gathers(id, response) {
            self.send(response);
        }
    }

    pub fn expect_batch(&self, awaited: Vec<Id>) {
        if !awaited.is_empty() {
            self.batches.locked().push(Batch { awaited, responses: Vec::new() });
        }
    }

    /// Takes `response` if it belongs to a batch.
    pub fn gathers(&self, id: &Id, response: &str) -> bool {
        let mut batches = self.batches.locked();
        let Some(batch) = batches.iter_mut().find(|batch| batch.awaited.contains(id)) else { return false };
        batch.awaited.retain(|other| other != id);
        batch.responses.push(response.to_owned());
        for whole in batches.extract_if(.., |batch| batch.awaited.is_empty()) {
            self.send(&format!("[{}]", whole.responses.join(",")));
        }
        true
    }

    pub fn close(&self) {
        self.lines.locked().take();
    }
}

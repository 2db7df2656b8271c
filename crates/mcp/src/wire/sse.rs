//! Server-sent events. The crates for these hold a whole event in memory, and a result may be hundreds of megabytes.

use std::io;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;

use super::payload::{Collector, Payload, on_one_line};

const LONGEST_FIELDS: usize = 64 << 10;

/// One message on its way to the client. Only a stream of events gives it fields, or leaves it without data.
#[derive(Default)]
pub struct Event {
    /// Every line but those of the data, as it came.
    pub fields: String,
    pub data: Option<Payload>,
}

impl<T: Into<Payload>> From<T> for Event {
    fn from(data: T) -> Self {
        Self { fields: String::new(), data: Some(data.into()) }
    }
}

impl Event {
    pub fn keep_alive() -> Self {
        Self { fields: ":\n".into(), data: None }
    }

    pub fn field(&self, name: &str) -> Option<&str> {
        self.fields.lines().rev().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim_start()))
    }

    /// Its data, if that is meant as a JSON-RPC message.
    pub fn message(&self) -> Option<&Payload> {
        self.data
            .as_ref()
            .filter(|data| data.opening().is_some() && self.field("event").is_none_or(|kind| kind == "message"))
    }

    pub fn encoded(self) -> impl Iterator<Item = io::Result<Bytes>> + Send {
        let (start, end) = if self.data.is_some() { ("data: ", "\n\n") } else { ("", "\n") };
        let data = self.data.into_iter().flat_map(Payload::chunks).map(|chunk| chunk.map(on_one_line));
        std::iter::once(Ok((self.fields + start).into())).chain(data).chain([Ok(end.into())])
    }
}

pub struct Parser {
    /// The current line, until it proves to be data.
    line: Vec<u8>,
    fields: String,
    data: Collector,
    has_data: bool,
    in_data: bool,
    after_return: bool,
}

impl Parser {
    pub fn new(folder: &Arc<Path>) -> Self {
        let (line, fields, has_data, in_data, after_return) = Default::default();
        Self { line, fields, data: Collector::new(folder), has_data, in_data, after_return }
    }

    pub fn feed(&mut self, mut chunk: &[u8], events: &mut impl Extend<Event>) -> io::Result<()> {
        while let [first, rest @ ..] = chunk {
            if std::mem::take(&mut self.after_return) && *first == b'\n' {
                chunk = rest;
                continue;
            }
            let Some(end) = memchr::memchr2(b'\n', b'\r', chunk) else { return self.add(chunk) };
            self.add(&chunk[..end])?;
            events.extend(self.end_line()?);
            (self.after_return, chunk) = (chunk[end] == b'\r', &chunk[end + 1..]);
        }
        Ok(())
    }

    fn add(&mut self, piece: &[u8]) -> io::Result<()> {
        if self.in_data {
            return self.data.push(piece);
        }
        self.line.extend(piece);
        while self.line.starts_with("\u{feff}".as_bytes()) {
            self.line.drain(..3);
        }
        if self.line.starts_with(b"data:") && self.line.len() > 5 {
            return self.begin_data();
        }
        match self.line.len() + self.fields.len() > LONGEST_FIELDS {
            true => Err(io::Error::other("an event's fields are longer than 64 KiB")),
            false => Ok(()),
        }
    }

    fn begin_data(&mut self) -> io::Result<()> {
        if std::mem::replace(&mut self.has_data, true) {
            self.data.push(b"\n")?;
        }
        self.in_data = true;
        let line = std::mem::take(&mut self.line);
        let value = line.get(5..).unwrap_or_default();
        self.data.push(value.strip_prefix(b" ").unwrap_or(value))
    }

    fn end_line(&mut self) -> io::Result<Option<Event>> {
        if matches!(&self.line[..], b"data" | b"data:") {
            self.begin_data()?;
        }
        if std::mem::take(&mut self.in_data) {
            return Ok(None);
        }
        let line = std::mem::take(&mut self.line);
        // A comment between events is a heartbeat, and no blank line need follow it.
        let is_last = line.is_empty() || (line[0] == b':' && self.fields.is_empty() && !self.has_data);
        if !line.is_empty() {
            self.fields.extend([&String::from_utf8_lossy(&line), "\n"]);
        }
        Ok((is_last && (self.has_data || !self.fields.is_empty())).then(|| Event {
            fields: std::mem::take(&mut self.fields),
            data: std::mem::take(&mut self.has_data).then(|| self.data.take()),
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_reads_the_same_however_it_is_cut() {
        let stream =
            "\u{feff}: hi\nid: 1\r\nretry: 5\r\ndata:\r\n\r\nevent: message\rdata: {\rdata:}\r\r\ndata: cut off";
        for size in 1..stream.len() {
            let (mut parser, mut events) = (Parser::new(&Path::new("").into()), Vec::new());
            stream.as_bytes().chunks(size).for_each(|chunk| parser.feed(chunk, &mut events).unwrap());
            let again: Vec<u8> = events.into_iter().flat_map(Event::encoded).flat_map(Result::unwrap).collect();
            assert_eq!(again, b": hi\n\nid: 1\nretry: 5\ndata: \n\nevent: message\ndata: { }\n\n", "{size}");
        }
    }
}

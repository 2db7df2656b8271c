//! One message's bytes, in constant memory: a long one passes through a file that has no name.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, Write};
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufRead, AsyncBufReadExt};

const IN_MEMORY_BYTES: usize = 256 << 10;
const CHUNK_BYTES: usize = 64 << 10;
/// No client could read a longer message, and a server that never ends one must not fill the disk.
const LONGEST_BYTES: usize = 2 << 30;

pub enum Payload {
    Small(Bytes),
    Spooled(File, usize),
}

impl From<String> for Payload {
    fn from(text: String) -> Self {
        Payload::Small(text.into())
    }
}

impl Payload {
    pub fn small(&self) -> Option<&Bytes> {
        if let Payload::Small(bytes) = self { Some(bytes) } else { None }
    }

    /// `None` if it is longer than `limit`.
    pub fn whole(&self, limit: usize) -> Option<Bytes> {
        match self {
            Payload::Small(bytes) => Some(bytes.clone()),
            Payload::Spooled(file, length) => {
                let mut bytes = Vec::with_capacity(Some(*length).filter(|length| *length <= limit)?);
                rewound(file).and_then(|mut file| file.read_to_end(&mut bytes)).ok().map(|_| bytes.into())
            }
        }
    }

    /// Fields that `T` does not have cost no memory.
    pub fn parse<T: DeserializeOwned>(&self) -> Option<T> {
        match self {
            Payload::Small(bytes) => serde_json::from_slice(bytes).ok(),
            Payload::Spooled(file, _) => {
                serde_json::from_reader(BufReader::with_capacity(CHUNK_BYTES, rewound(file).ok()?)).ok()
            }
        }
    }

    /// The first byte that is not a space.
    pub fn opening(&self) -> Option<u8> {
        match self {
            Payload::Small(bytes) => bytes.trim_ascii_start().first().copied(),
            Payload::Spooled(file, _) => BufReader::new(rewound(file).ok()?)
                .bytes()
                .map_while(Result::ok)
                .find(|byte| !byte.is_ascii_whitespace()),
        }
    }

    pub fn chunks(self) -> Box<dyn Iterator<Item = io::Result<Bytes>> + Send> {
        match self {
            Payload::Small(bytes) => Box::new(std::iter::once(Ok(bytes))),
            Payload::Spooled(mut file, _) => {
                let failed = file.rewind().err().map(Err);
                let next = move || {
                    let mut chunk = Vec::with_capacity(CHUNK_BYTES);
                    let read = (&file).take(CHUNK_BYTES as u64).read_to_end(&mut chunk);
                    read.map(|length| (length > 0).then(|| chunk.into())).transpose()
                };
                Box::new(failed.into_iter().chain(std::iter::from_fn(next)))
            }
        }
    }
}

fn rewound(mut file: &File) -> io::Result<&File> {
    file.rewind().map(|()| file)
}

/// Valid JSON has line breaks only between its tokens. To a reader of lines they would start another message.
pub fn on_one_line(json: Bytes) -> Bytes {
    match memchr::memchr2(b'\n', b'\r', &json) {
        Some(_) => json.iter().map(|&byte| if matches!(byte, b'\n' | b'\r') { b' ' } else { byte }).collect(),
        None => json,
    }
}

/// Gathers one payload after another.
pub struct Collector {
    folder: Arc<Path>,
    bytes: Vec<u8>,
    spool: Option<File>,
    length: usize,
}

impl Collector {
    pub fn new(folder: &Arc<Path>) -> Self {
        Self { folder: folder.clone(), bytes: Vec::new(), spool: None, length: 0 }
    }

    pub fn push(&mut self, piece: &[u8]) -> io::Result<()> {
        self.length += piece.len();
        if self.length > LONGEST_BYTES {
            return Err(io::Error::other("a message is longer than 2 GiB"));
        }
        if self.spool.is_none() && self.length > IN_MEMORY_BYTES {
            let file = tempfile::tempfile_in(&self.folder).or_else(|_| tempfile::tempfile())?;
            self.spool.insert(file).write_all(&std::mem::take(&mut self.bytes))?;
        }
        match &mut self.spool {
            Some(file) => file.write_all(piece),
            None => self.bytes.write_all(piece),
        }
    }

    /// What has been gathered, or nothing if that is in a file.
    pub fn in_memory(&self) -> &[u8] {
        &self.bytes
    }

    pub fn take(&mut self) -> Payload {
        let (bytes, length) = (std::mem::take(&mut self.bytes), std::mem::take(&mut self.length));
        self.spool.take().map_or_else(|| Payload::Small(bytes.into()), |file| Payload::Spooled(file, length))
    }

    /// The next line that is not blank, or `None` at the end.
    pub async fn line(&mut self, reader: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Option<Payload>> {
        loop {
            let piece = reader.fill_buf().await?;
            let (end, length) = (memchr::memchr(b'\n', piece), piece.len());
            self.push(&piece[..end.unwrap_or(length)])?;
            reader.consume(end.map_or(length, |end| end + 1));
            if end.is_some() || length == 0 {
                self.bytes.pop_if(|last| *last == b'\r');
                let line = Some(self.take()).filter(|line| line.opening().is_some());
                if line.is_some() || length == 0 {
                    return Ok(line);
                }
            }
        }
    }
}

//! Text as people's editors save it: UTF-8, or what its byte-order mark says.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

#[derive(Debug, thiserror::Error)]
pub enum NotText {
    #[error("it is neither UTF-8 nor UTF-16 text; save it as UTF-8")]
    Invalid,
    #[error("it has zero bytes, as UTF-16 with no byte-order mark does; save it as UTF-8")]
    ZeroBytes,
}

/// How a text was saved, so that it can be written back the same way.
#[derive(Clone, Copy)]
pub struct Saved {
    encoding: &'static Encoding,
    has_mark: bool,
}

pub fn decode(bytes: &[u8]) -> Result<(Cow<'_, str>, Saved), NotText> {
    let (encoding, mark) = Encoding::for_bom(bytes).unwrap_or((UTF_8, 0));
    // Unmarked UTF-16 is often valid UTF-8 too, with a zero beside each letter. No format that we read allows one.
    if encoding == UTF_8 && bytes.contains(&0) {
        return Err(NotText::ZeroBytes);
    }
    let text = encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark..]).ok_or(NotText::Invalid)?;
    Ok((text, Saved { encoding, has_mark: mark > 0 }))
}

impl Saved {
    pub fn encode(self, text: &str) -> Vec<u8> {
        let text = if self.has_mark { format!("\u{feff}{text}") } else { text.to_owned() };
        match self.encoding {
            encoding if encoding == UTF_16LE => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            encoding if encoding == UTF_16BE => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            _ => text.into_bytes(),
        }
    }
}

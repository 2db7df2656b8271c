//! Secrets that a person copies as one line: base64, with a check that tells a damaged copy.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use zeroize::Zeroizing;

use crate::id::Digest;

const CHECK_BYTES: usize = 4;

pub fn encode(prefix: &str, fields: &[&[u8]]) -> Zeroizing<String> {
    let mut bytes = Zeroizing::new(fields.concat());
    let check = Digest::of(&*bytes);
    bytes.extend(&check.0[..CHECK_BYTES]);
    Zeroizing::new(format!("{prefix}{}", URL_SAFE_NO_PAD.encode(&*bytes)))
}

/// The fields, joined, of what follows the prefix.
pub fn decode(encoded: &str) -> Option<Zeroizing<Vec<u8>>> {
    let bytes = Zeroizing::new(URL_SAFE_NO_PAD.decode(encoded).ok()?);
    let (fields, check) = bytes.split_last_chunk::<CHECK_BYTES>()?;
    Digest::of(fields).0.starts_with(check).then(|| Zeroizing::new(fields.to_vec()))
}

/// Whether it begins as any version of that kind does, such as `cs2_` for `cs`.
pub fn is_of_kind(text: &str, kind: &str) -> bool {
    text.strip_prefix(kind)
        .and_then(|rest| rest.split_once('_'))
        .is_some_and(|(version, _)| version.parse::<u32>().is_ok())
}

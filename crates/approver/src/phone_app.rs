//! The phone's app as this program carries it, and the code that leads a phone to it.

use std::path::Path;

use countersign_core::id::Digest;
use countersign_relay::pages::{HEADERS, Page};
use qrcodegen::{QrCode, QrCodeEcc};

use crate::Error;

pub(crate) const FILES: &[Page] = include!(concat!(env!("OUT_DIR"), "/phone_app.rs"));
const SUMS: &str = "SHA256SUMS";
/// The margin that scanners need, in modules.
const QUIET_ZONE: i32 = 4;

/// Writes the app for a static host, and returns the digest of its list of hashes.
pub fn export(folder: &Path) -> Result<Digest, Error> {
    let failed = |error| Error::Failed(format!("cannot write to {}: {error}", folder.display()));
    std::fs::create_dir_all(folder).map_err(failed)?;
    // Any other script from the same origin could use the phone's keys, and nothing else is to be overwritten.
    let earlier = std::fs::read_to_string(folder.join(SUMS)).unwrap_or_default();
    let is_ours =
        |name: &str| name == SUMS || name.starts_with('.') || earlier.lines().any(|line| line.get(66..) == Some(name));
    for entry in std::fs::read_dir(folder).map_err(failed)? {
        if !is_ours(&entry.map_err(failed)?.file_name().to_string_lossy()) {
            let why =
                format!("{} holds other files; give a new or empty folder, or an earlier export", folder.display());
            return Err(Error::BadInput(why));
        }
    }
    // Netlify and Cloudflare Pages read this one.
    let headers = HEADERS.iter().fold("/*\n".to_owned(), |text, (name, value)| format!("{text}  {name}: {value}\n"));
    let mut sums = String::new();
    for (name, bytes) in FILES.iter().map(|page| (page.name, page.bytes())).chain([("_headers", headers.into())]) {
        std::fs::write(folder.join(name), &bytes).map_err(failed)?;
        sums += &format!("{}  {name}\n", Digest::of(&bytes));
    }
    std::fs::write(folder.join(SUMS), &sums).map_err(failed)?;
    Ok(Digest::of(sums))
}

/// The rows of a QR code, with its margin. True is dark.
pub fn qr_code(link: &str) -> Result<Vec<Vec<bool>>, Error> {
    let code = QrCode::encode_text(link, QrCodeEcc::Low)
        .map_err(|_| Error::BadInput("the app's and the relay's addresses are too long for a QR code".into()))?;
    let span = || -QUIET_ZONE..code.size() + QUIET_ZONE;
    Ok(span().map(|y| span().map(|x| code.get_module(x, y)).collect()).collect())
}

//! Stops that hold on this computer at once, whatever state its approver is in. It signs them when it can.

use std::path::PathBuf;

use countersign_core::id::Nonce;
use countersign_core::rule_set::Caution;
use countersign_core::token::Token;

use crate::files::{self, FileError};
use crate::{Home, RuleCopy};

impl Home {
    /// Each is an empty file beside the others, since that fits on a full disk.
    fn stop_file(&self, stop: Nonce) -> PathBuf {
        self.approver_folder().join(format!("{stop}.stop"))
    }

    /// Has this computer's own gates refuse every call.
    pub fn stop_here(&self, stop: Nonce) -> Result<(), FileError> {
        files::mark_once(&self.stop_file(stop))?;
        let token = files::read(&self.local_token())?.unwrap_or_default();
        // Without a token they refuse anyway.
        Token::decode(&String::from_utf8_lossy(&token))
            .map_or(Ok(()), |token| RuleCopy::new(self, &token).note(Caution::Stopped))
    }

    pub fn unsigned_stops(&self) -> Vec<Nonce> {
        let stop = |path: PathBuf| path.file_name()?.to_str()?.strip_suffix(".stop")?.parse().ok();
        files::listing(&self.approver_folder()).into_iter().filter_map(stop).collect()
    }

    pub fn forget_signed_stop(&self, stop: Nonce) -> Result<(), FileError> {
        files::remove(&self.stop_file(stop))
    }
}

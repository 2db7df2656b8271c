//! The log that gates, links and the approver of one home share. It is for whoever has to find a fault.
//!
//! Nothing that logs may pass on a token, or text from a call, a server or a letter: ids, kinds and our own words only.
//! An error that may quote such text has a `for_log`.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use crate::{Home, files};

/// Past this, the file becomes `countersign.log.old`, in place of the one before.
const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_LINE_BYTES: usize = 2 << 10;

impl Home {
    pub fn log_file(&self) -> PathBuf {
        self.path().join("countersign.log")
    }

    /// From now on this process logs to the home, if that exists. Other crates' events, which may hold data, are left out.
    pub fn start_log(&self) {
        let path = self.log_file();
        let lines = tracing_subscriber::fmt::layer().log_internal_errors(false).with_writer(move || Line(path.clone()));
        let ours = Targets::new().with_target("countersign", LevelFilter::INFO);
        // This fails only if the log is started already.
        let _ = tracing_subscriber::registry().with(lines).with(ours).try_init();
    }
}

/// Opened for each line, so that a process that logs nothing pays nothing, and any process may move the file.
struct Line(PathBuf);

impl Line {
    fn open(&self) -> io::Result<File> {
        files::private().create(true).append(true).open(&self.0)
    }
}

impl Write for Line {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut file = self.open()?;
        if file.metadata()?.len() > MAX_FILE_BYTES {
            fs::rename(&self.0, self.0.with_extension("log.old"))?;
            file = self.open()?;
        }
        let text = countersign_core::text::one_line(String::from_utf8_lossy(line).trim_end(), MAX_LINE_BYTES);
        file.write_all(format!("{text}\n").as_bytes()).map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

//! The log that gates, links and the approver of one home share. It is for whoever has to find a fault.
//!
//! Nothing that logs may pass on a token, or text from a call, a server or a letter: ids, kinds and our own words only.
//! An error that may quote such text has a `for_log`.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::OnceLock;

use tracing::{Event, Metadata, Subscriber, span};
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
        let ours = Targets::new().with_target("countersign", LevelFilter::INFO);
        // This fails only if the log is started already.
        let _ = Events { path: self.log_file(), formatter: OnceLock::new() }.with(ours).try_init();
    }
}

/// Sets its formatter up for the first event, since an allowed call has none. It keeps no spans.
struct Events {
    path: PathBuf,
    formatter: OnceLock<Box<dyn Subscriber + Send + Sync>>,
}

impl Subscriber for Events {
    fn enabled(&self, about: &Metadata<'_>) -> bool {
        about.is_event()
    }

    fn event(&self, event: &Event<'_>) {
        let formatter = self.formatter.get_or_init(|| {
            let path = self.path.clone();
            Box::new(
                tracing_subscriber::fmt().log_internal_errors(false).with_writer(move || Line(path.clone())).finish(),
            )
        });
        formatter.event(event);
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}

    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}

    fn enter(&self, _: &span::Id) {}

    fn exit(&self, _: &span::Id) {}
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

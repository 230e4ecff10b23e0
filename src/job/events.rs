//! Copying a call's events to a file, as JSON Lines.

use std::fs::File;
use std::io::Write;
use std::sync::{Arc, Mutex, PoisonError};

use super::Job;
use crate::control::millis;
use crate::error::{Error, IoContext, Reason, Result};
use crate::report::{Event, Report};
use crate::store::{Settings, now};

#[derive(serde::Serialize)]
struct EventLine<'a> {
    schema: u32,
    run: &'a str,
    at_ms: u64,
    #[serde(flatten)]
    event: &'a Event,
}

impl Job {
    /// The same job, with its events also going to the file that `settings` name.
    pub(crate) fn logging(&self, settings: &Settings) -> Result<Self> {
        let mut job = self.clone();
        let Some(path) = settings.events.as_deref() else { return Ok(job) };
        let opened = File::options().create(true).append(true).open(path).doing("open the events file", path);
        let file = Mutex::new(opened.map_err(|error| Error::new(Reason::BadOption, error))?);
        let listener = self.caller.listener.clone();
        job.control.listener = Some(Arc::new(move |run, event| {
            if let Some(listener) = &listener {
                listener(run, event);
            }
            append(&file, run, event);
        }));
        Ok(job)
    }
}

fn append(file: &Mutex<File>, run: &str, event: &Event) {
    let line = EventLine { schema: Report::SCHEMA, run, at_ms: millis(now()), event };
    let Ok(text) = serde_json::to_string(&line) else { return };
    // A log that cannot be written must not cost a restore.
    let _ = file.lock().unwrap_or_else(PoisonError::into_inner).write_all((text + "\n").as_bytes());
}

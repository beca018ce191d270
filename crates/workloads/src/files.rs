//! The files that an experiment names.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use model::Nanos;
use settings::units;

const LARGEST_TRACE_MIB: u64 = 32;

pub struct Files {
    /// Paths are relative to this.
    pub(crate) folder: PathBuf,
    /// Each is read once, however many points name it.
    traces: HashMap<String, Arc<[Nanos]>>,
}

impl Files {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, traces: HashMap::new() }
    }

    pub(crate) fn trace(&mut self, name: &str) -> Result<Arc<[Nanos]>, String> {
        if !self.traces.contains_key(name) {
            self.traces.insert(name.into(), read_trace(&self.folder.join(name))?);
        }
        Ok(self.traces[name].clone())
    }
}

/// A release time on each line, in order. `#` starts a comment.
fn read_trace(path: &Path) -> Result<Arc<[Nanos]>, String> {
    let file = path.display();
    let text = settings::read_text(path, LARGEST_TRACE_MIB)
        .map_err(|cause| format!("expected \"periodic\", \"poisson\" or a file, and {cause}"))?;
    let mut times = Vec::new();
    for (line, number) in text.trim_start_matches('\u{feff}').lines().zip(1..) {
        let entry = line.split('#').next().unwrap_or_default().trim();
        if entry.is_empty() {
            continue;
        }
        let time = units::duration(entry).map_err(|cause| format!("{file}:{number}: {cause}"))?;
        if times.last().is_some_and(|&last| time < last) {
            return Err(format!("{file}:{number}: {entry} is earlier than the release before it"));
        }
        times.push(time);
    }
    if times.is_empty() { Err(format!("{file} holds no release times")) } else { Ok(times.into()) }
}

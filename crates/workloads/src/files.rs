//! The files that an experiment names.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use model::run::InputFile;

use crate::trace::{Scan, Source, scan};

#[derive(Debug)]
pub struct Files {
    /// Paths are relative to this.
    pub(crate) folder: PathBuf,
    /// Each trace is read once, however many points name it.
    traces: HashMap<Source, Scan>,
    inputs: IndexMap<PathBuf, InputFile>,
}

impl Files {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, traces: HashMap::new(), inputs: IndexMap::new() }
    }

    pub(crate) fn trace(&mut self, source: &Source) -> Result<Scan, String> {
        if !self.traces.contains_key(source) {
            let path = self.folder.join(&source.file);
            self.traces.insert(source.clone(), scan(&path, source)?);
            self.note(&path)?;
        }
        Ok(self.traces[source].clone())
    }

    /// Takes the checksum of a file whose contents are part of the experiment. False if it has one already.
    pub(crate) fn note(&mut self, path: &Path) -> Result<bool, String> {
        let real = path.canonicalize().map_err(unreadable(path))?;
        if self.inputs.contains_key(&real) {
            return Ok(false);
        }
        let name = path.file_name().unwrap_or_default().display().to_string();
        self.inputs
            .insert(real, InputFile { name, crc: checksum(path).map_err(unreadable(path))? });
        Ok(true)
    }

    /// Notes a kernel's file, and each header that it includes from its own folder or the includer's.
    pub(crate) fn note_kernel(&mut self, kernel: &Path) -> Result<(), String> {
        let mut pending = vec![kernel.to_owned()];
        while let Some(file) = pending.pop() {
            if self.note(&file)? {
                let source = std::fs::read(&file).map_err(unreadable(&file))?;
                let source = String::from_utf8_lossy(&source);
                let places = source.lines().filter_map(included).flat_map(|header| {
                    [file.with_file_name(header), kernel.with_file_name(header)]
                });
                pending.extend(places.filter(|header| header.is_file()));
            }
        }
        Ok(())
    }

    pub fn into_inputs(self) -> Vec<InputFile> {
        self.inputs.into_values().collect()
    }
}

fn unreadable(path: &Path) -> impl Fn(io::Error) -> String {
    move |error| format!("cannot read {}: {error}", path.display())
}

/// The CRC-32 of a file, which may be larger than memory.
pub fn checksum(path: &Path) -> io::Result<u32> {
    let (mut file, mut sum) = (BufReader::new(File::open(path)?), crc32fast::Hasher::new());
    while let bytes @ [_, ..] = file.fill_buf()? {
        sum.update(bytes);
        let length = bytes.len();
        file.consume(length);
    }
    Ok(sum.finalize())
}

/// The header that a line of C++ includes, if it includes one.
fn included(line: &str) -> Option<&str> {
    let directive = line.trim_start_matches('\u{feff}').trim_start().strip_prefix('#')?;
    let quoted = directive.trim_start().strip_prefix("include")?.trim_start();
    Some(quoted.strip_prefix(['"', '<'])?.split_once(['"', '>'])?.0)
}

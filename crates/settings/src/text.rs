//! Reading a text file of bounded size.

use std::fs::File;
use std::io::Read;
use std::path::Path;

/// The error names the file, and the cause.
pub fn read_text(path: &Path, most_mib: u64) -> Result<String, String> {
    let (name, mut bytes) = (path.display(), Vec::new());
    File::open(path)
        .and_then(|file| file.take((most_mib << 20) + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("cannot read {name}: {error}"))?;
    if bytes.len() as u64 > most_mib << 20 {
        return Err(format!("{name} is larger than {most_mib} MiB, the most for such a file"));
    }
    String::from_utf8(bytes).map_err(|error| format!("{name} must be saved as UTF-8: {error}"))
}

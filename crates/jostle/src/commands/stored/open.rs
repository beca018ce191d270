//! Opening a folder as whichever type of result it holds.

use std::path::Path;

use anyhow::Result;
use model::header::ResultFile;
use model::map_result_types;
use model::run::Run;
use records::RunFolder;

use super::result::StoredResult;
use crate::exit::usage;

type Opener = fn(&RunFolder) -> Result<Box<dyn StoredResult>>;

fn open_as<T: StoredResult + ResultFile>(folder: &RunFolder) -> Result<Box<dyn StoredResult>> {
    Ok(Box::new(T::open(folder)?))
}

pub(super) fn open(path: &Path) -> Result<(RunFolder, Box<dyn StoredResult>)> {
    let folder = RunFolder::at(path);
    let openers = map_result_types!(T => folder.holds::<T>().then_some(open_as::<T> as Opener));
    // A folder that holds no result gets the error for a missing run.
    let opener = openers.into_iter().flatten().next().unwrap_or(open_as::<Run>);
    let result = opener(&folder).map_err(usage)?;
    Ok((folder, result))
}

//! A folder of figures.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result};
use itertools::Itertools;

use super::Chart;

const CAPTIONS: &str = "captions.txt";
const FORMS: [&str; 3] = ["csv", "svg", "pdf"];
/// Every chart's id, less its numbers. No file of another name is ever removed.
const IDS: &str = "clock power intervals profile search claim-# sweep-sharing sweep-lines-# sweep-heat-# sweep-boxes-# \
    point-#-tail-# point-#-timeline point-#-blocks point-#-blocks-# point-#-gaps point-#-copies \
    section-#-tail-# section-#-geometry section-#-lines-# section-#-heat-# section-#-boxes-#";

fn is_id(text: &str) -> bool {
    let is_number = |word: &str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_digit());
    let form = text.split('-').map(|word| if is_number(word) { "#" } else { word }).join("-");
    !text.contains('#') && IDS.split(' ').contains(&form.as_str())
}

pub fn holds_figures(folder: &Path) -> bool {
    folder.join(CAPTIONS).exists()
}

/// Removes the figures that the folder's captions list.
fn clear(folder: &Path) -> Result<()> {
    let captions = fs::read(folder.join(CAPTIONS)).unwrap_or_default();
    let captions = String::from_utf8_lossy(&captions);
    let ids =
        captions.lines().filter_map(|line| Some(line.split_once(": ")?.0)).filter(|id| is_id(id));
    for (id, form) in ids.cartesian_product(FORMS) {
        let path = folder.join(format!("{id}.{form}"));
        match fs::remove_file(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            other => other.with_context(|| format!("cannot remove {}", path.display()))?,
        }
    }
    Ok(())
}

/// Writes each chart as SVG, PDF and CSV, and their captions, in place of any written there before.
pub fn write_figures(charts: &[Chart], folder: &Path) -> Result<()> {
    let write = |name: &str, contents: &[u8]| {
        let path = folder.join(name);
        fs::create_dir_all(folder)
            .and_then(|()| fs::write(&path, contents))
            .with_context(|| format!("cannot write {}", path.display()))
    };
    clear(folder)?;
    // The captions come first, so that they list every figure even if one cannot be written.
    let captions = charts.iter().map(|chart| {
        crate::printable(&format!("{}: {}. {}", chart.id, chart.title, chart.caption)) + "\n"
    });
    write(CAPTIONS, captions.collect::<String>().as_bytes())?;
    for chart in charts {
        debug_assert!(is_id(&chart.id), "IDS lacks {}", chart.id);
        let mut table = Vec::new();
        crate::csv::write(&chart.rows(), &mut table)?;
        for (form, contents) in FORMS.into_iter().zip([table, chart.svg().into(), chart.pdf()?]) {
            write(&format!("{}.{form}", chart.id), &contents)?;
        }
    }
    Ok(())
}

//! What a type of result implements, so that it can be reported, exported and compared.

use std::any::Any;
use std::io::Write;

use analysis::Summary;
use analysis::compare::{Comparison, TOLERANCE};
use anyhow::{Result, bail};
use model::header::{ResultFile, Status};
use model::run::Run;
use records::RunFolder;
use report::chart::Chart;

use crate::exit::UsageError;

/// The part of [`ResultFile`] that a trait object can have.
pub(crate) trait AnyResult: Any {
    fn what(&self) -> &'static str;
    fn status(&self) -> Status;
}

impl<T: ResultFile + 'static> AnyResult for T {
    fn what(&self) -> &'static str {
        T::WHAT
    }

    fn status(&self) -> Status {
        self.header().status
    }
}

/// Each type in [`model::map_result_types`] implements this, in a file of its own.
pub(crate) trait StoredResult: AnyResult {
    fn open(folder: &RunFolder) -> Result<Self>
    where
        Self: ResultFile,
    {
        folder.load()
    }

    fn render(&self, folder: &RunFolder) -> Result<Rendered>;

    fn has_plots(&self) -> bool {
        true
    }

    /// What its report and exports are made from, and `folder` no longer has.
    fn missing_records(&self, _folder: &RunFolder) -> Option<String> {
        None
    }

    /// The tables that it exports as CSV, with the default first.
    fn tables(&self) -> &'static [&'static str] {
        &[]
    }

    /// Writes one of its [`tables`](Self::tables).
    fn write_table(&self, _table: &str, _folder: &RunFolder, _out: &mut dyn Write) -> Result<()> {
        bail!(self.lacks("records"))
    }

    /// The run from which traces and the examiner's logs are exported.
    fn timeline(&self) -> Result<&Run> {
        bail!(self.lacks("records"))
    }

    /// Compares this result, as A, with `b`. `folders` are A's and B's, and `threshold` is the share
    /// by which a metric may worsen.
    fn compare(
        &self,
        _b: &dyn StoredResult,
        _folders: [&RunFolder; 2],
        _threshold: Option<f64>,
    ) -> Result<Compared> {
        bail!(self.lacks("figures to compare"))
    }

    /// The error for asking a study for what only the runs in it have.
    fn lacks(&self, what: &str) -> UsageError {
        UsageError(format!(
            "{} has no {what} of its own: name one of the run folders in it",
            self.what()
        ))
    }
}

/// `b` as the type of `a`, with which it is to be compared.
pub(super) fn same_type<'b, T: StoredResult>(a: &T, b: &'b dyn StoredResult) -> Result<&'b T> {
    let mismatch = || UsageError(format!("one is {}, and the other {}", a.what(), b.what()));
    Ok((b as &dyn Any).downcast_ref().ok_or_else(mismatch)?)
}

/// A result in each form in which it is reported.
pub(crate) struct Rendered {
    /// What the terminal shows.
    pub(crate) text: String,
    pub(crate) plots: Vec<Chart>,
    /// The contents of `report.html`.
    pub(crate) page: String,
    /// The contents of `summary.json`, which only a run has.
    pub(crate) summary: Option<Summary>,
}

impl Rendered {
    pub(super) fn save(&self, folder: &RunFolder) -> Result<()> {
        self.summary.iter().try_for_each(|summary| folder.save_summary(summary))?;
        folder.save_report(&self.page)
    }
}

/// Renders a result of any type, and replaces the `report.html` and any `summary.json` in its folder.
pub(crate) fn rebuild_report(result: &dyn StoredResult, folder: &RunFolder) -> Result<Rendered> {
    let rendered = result.render(folder)?;
    rendered.save(folder).map(|()| rendered)
}

/// A comparison of two results, as `jostle compare` prints and judges it.
pub(crate) struct Compared {
    pub(super) text: String,
    pub(super) json: String,
    /// A threshold was given, and B fails it.
    pub(super) fails: bool,
    /// The results had something to compare.
    pub(super) is_comparable: bool,
}

impl Compared {
    /// A comparison of metrics. `compare` is given the share within which a change is no change.
    pub(super) fn of_metrics(
        threshold: Option<f64>,
        compare: impl FnOnce(f64) -> Result<Comparison>,
    ) -> Result<Self> {
        let comparison = compare(threshold.map_or(TOLERANCE, |given| given.min(TOLERANCE)))?;
        let changes = &comparison.changes;
        Ok(Self {
            text: report::comparison::render(&comparison),
            json: serde_json::to_string_pretty(&comparison)?,
            fails: threshold.is_some_and(|given| changes.iter().any(|own| own.exceeds(given))),
            is_comparable: changes.iter().any(|change| change.a.and(change.b).is_some()),
        })
    }
}

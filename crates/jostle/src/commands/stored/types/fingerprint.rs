//! A result of `jostle fingerprint`.

use anyhow::Result;
use model::fingerprint::Fingerprint;
use records::RunFolder;

use crate::commands::stored::result::{Compared, Rendered, StoredResult, same_type};

impl StoredResult for Fingerprint {
    fn render(&self, _: &RunFolder) -> Result<Rendered> {
        Ok(Rendered {
            text: report::fingerprint::render(self),
            plots: Vec::new(),
            page: report::fingerprint_page(self),
            summary: None,
        })
    }

    fn has_plots(&self) -> bool {
        false
    }

    fn compare(
        &self,
        b: &dyn StoredResult,
        _: [&RunFolder; 2],
        threshold: Option<f64>,
    ) -> Result<Compared> {
        let comparison = analysis::fingerprint::compare([self, same_type(self, b)?]);
        Ok(Compared {
            text: report::fingerprint::render_comparison(&comparison),
            json: serde_json::to_string_pretty(&comparison)?,
            fails: threshold.is_some() && comparison.rules.iter().any(|pair| pair.changed),
            is_comparable: true,
        })
    }
}

//! A result of `jostle worst`.

use anyhow::Result;
use model::facts::SmGrant;
use model::run::Run;
use model::worst::Search;
use records::RunFolder;

use crate::commands::stored::result::{Rendered, StoredResult};

/// The victim's SMs in the search's first trial, if they were not the whole GPU.
fn recorded_sms(victim: &str, folder: &RunFolder) -> Option<(u32, SmGrant)> {
    let trials = RunFolder::at(&folder.path().join("search")).load::<Run>().ok()?;
    let (_, task) = trials.tasks().find(|(_, task)| task.group == victim)?;
    task.facts.sms.zip(task.facts.sms_are)
}

impl StoredResult for Search {
    fn open(folder: &RunFolder) -> Result<Self> {
        let mut search = folder.load::<Self>()?;
        // The first release did not store them, and none would mean the whole GPU.
        search.victim_sms = search.victim_sms.or_else(|| recorded_sms(&search.victim, folder));
        Ok(search)
    }

    fn render(&self, folder: &RunFolder) -> Result<Rendered> {
        Ok(Rendered {
            text: report::worst::render(self),
            plots: report::worst::charts(self),
            page: report::worst_page(self, folder.load_worst().as_deref()),
            summary: None,
        })
    }

    fn missing_records(&self, folder: &RunFolder) -> Option<String> {
        (self.winner.is_some() && folder.load_worst().is_none())
            .then(|| "worst.toml is missing".into())
    }
}

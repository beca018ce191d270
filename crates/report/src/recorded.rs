//! A metric's value as tables and plots show it.

use analysis::metrics::Metric;
use analysis::{Estimate, TaskSummary};

/// The value in the records that there are. Its bound comes only from unfinished jobs, as the marks
/// in tables and plots say: missing records have a warning of their own.
pub(crate) fn recorded(metric: Metric, task: &TaskSummary) -> Option<Estimate> {
    if task.has_all_records {
        return metric.of_task(task);
    }
    let mut task = task.clone();
    task.has_all_records = true;
    metric.of_task(&task)
}

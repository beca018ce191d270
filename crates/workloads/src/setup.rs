//! What a workload is built with.

use model::facts::TaskFacts;
use testbench::StopFlag;

use crate::gpu::Options;
use crate::recorder::RowReader;
use crate::{ProgramInputs, Timing, TrialInputs};

/// What a kind is given to build its workload, and where it notes what it set up.
pub(crate) struct Setup<'a> {
    pub(crate) timing: &'a Timing,
    pub(crate) gpu: Options,
    /// The task is one job that runs until the point ends.
    pub(crate) endless: bool,
    /// How many jobs may be queued on a stream at once.
    pub(crate) queue_depth: usize,
    pub(crate) trial: &'a TrialInputs,
    /// For a program.
    pub(crate) program: ProgramInputs,
    pub(crate) stop: StopFlag,
    pub(crate) facts: TaskFacts,
    pub(crate) readers: Vec<Box<dyn RowReader>>,
    /// Which step is being built, inside a sequence.
    pub(crate) step: Option<u32>,
}

//! A task's stream, with the events and the gate around each job.

use std::sync::Arc;

use anyhow::{Result, bail};
use kernels::abi::{REPORT_SLOTS, Report};
use model::{GpuTime, HostTime, Nanos};
use testbench::time::now;
use testbench::{Args, Buffer, Context, Event, Geometry, Graph, Kernel, Stream};

use super::{Launch, Priority, StreamChoice, Wait};
use crate::setup::Setup;
use crate::workload::{Capacity, Completion, JobId, Workload};

pub(crate) const MAX_IN_FLIGHT: usize = REPORT_SLOTS;
/// How early a gated job is queued. It is also the longest that a gate outlives a stop.
pub(crate) const GATE_LEAD: Nanos = Nanos::millis(10);

/// A kind's job on the GPU.
pub(crate) trait GpuWork {
    fn enqueue(&mut self, stream: &Stream) -> Result<()>;

    /// Queues the same work as a job does, cut short if it could be long.
    fn enqueue_warm_up(&mut self, stream: &Stream) -> Result<()> {
        self.enqueue(stream)
    }

    /// The device's account of the `job`th since the last reset, which has completed.
    fn report(&self, _job: u64) -> Result<Option<Report>> {
        Ok(None)
    }

    /// Checks the warm-up's result. False if it cannot be checked, and an error if it is wrong.
    fn verify(&mut self) -> Result<bool> {
        Ok(false)
    }

    fn reset(&mut self) -> Result<()> {
        Ok(())
    }

    fn set_iterations(&mut self, _iterations: u64) {}

    /// Gives later jobs this geometry.
    fn reshape(&mut self, _geometry: &Geometry) -> Result<()> {
        bail!("this kind has no geometry to change")
    }

    /// All that a kernel reads and writes.
    fn buffers(&self) -> &[Buffer] {
        &[]
    }
}

pub(crate) struct Queue {
    stream: Arc<Stream>,
    /// The graph of one job, if jobs are launched as graphs.
    graph: Option<Graph>,
    work: Box<dyn GpuWork>,
    launch: Launch,
    depth: usize,
    /// The events and the jobs in flight are rings, which `submitted` and `completed` index.
    events: Vec<Event>,
    jobs: [JobId; MAX_IN_FLIGHT],
    gate: Option<(Kernel, Args)>,
    sleeps: bool,
    submitted: u64,
    completed: u64,
}

impl Queue {
    /// Makes `work` a workload on a stream of `context`.
    pub(crate) fn new(
        setup: &mut Setup,
        context: &Context,
        work: Box<dyn GpuWork>,
    ) -> Result<Self> {
        let options = setup.gpu;
        let [lowest, highest] = context.facts()?.stream_priorities;
        let priority = match options.priority {
            Priority::Low | Priority::None => lowest,
            Priority::High => highest,
            Priority::Number(number) => number,
        };
        let (stream, priority) = match options.stream {
            StreamChoice::Own if options.priority == Priority::None => {
                Stream::plain(context).map(|(stream, given)| (stream.into(), given))?
            }
            StreamChoice::Own => (Stream::new(context, priority)?.into(), priority),
            StreamChoice::Null => (Stream::null(context)?.into(), priority),
            StreamChoice::Independent => (Stream::independent(context, priority)?.into(), priority),
            StreamChoice::Shared(number) => (context.shared_stream(number, priority)?, priority),
        };
        setup.facts.priority = Some(priority);
        let gate = (options.launch == Launch::Gated)
            .then(|| context.kernel(kernels::CLOCK, "gate"))
            .transpose()?;
        // Nobody times the end of an endless job, so it need not cost a core or hold the driver's locks.
        let sleeps = options.wait == Wait::Block || setup.endless;
        Ok(Self {
            stream,
            graph: None,
            work,
            launch: options.launch,
            events: (0..MAX_IN_FLIGHT)
                .map(|_| Event::new(context, sleeps))
                .collect::<Result<_, _>>()?,
            gate: gate.map(|kernel| {
                (kernel, Args::default().with(0u64).with((GATE_LEAD * 10).unsigned()))
            }),
            sleeps,
            depth: setup.queue_depth,
            jobs: Default::default(),
            submitted: 0,
            completed: 0,
        })
    }

    pub(crate) fn stream(&self) -> Arc<Stream> {
        self.stream.clone()
    }

    pub(crate) fn work(&self) -> &dyn GpuWork {
        &*self.work
    }

    /// Queues a job, and nothing around it.
    #[inline]
    pub(crate) fn issue(&mut self) -> Result<()> {
        match &self.graph {
            Some(graph) => Ok(graph.launch(&self.stream)?),
            None => self.work.enqueue(&self.stream),
        }
    }

    pub(crate) fn reshape(&mut self, geometry: &Geometry) -> Result<()> {
        self.work.reshape(geometry)?;
        self.capture(|work, stream| work.enqueue(stream))
    }

    fn event(&self, job: u64) -> &Event {
        &self.events[job as usize % MAX_IN_FLIGHT]
    }

    /// A graph holds a copy of its kernels' arguments, so it is captured again when they change.
    fn capture(&mut self, enqueue: fn(&mut dyn GpuWork, &Stream) -> Result<()>) -> Result<()> {
        if self.launch == Launch::Graph {
            self.graph =
                Some(Graph::capture(&self.stream, || enqueue(&mut *self.work, &self.stream))?);
        }
        Ok(())
    }

    fn hold_until(&mut self, until: GpuTime) -> Result<()> {
        if let Some((kernel, args)) = &mut self.gate {
            args.set(0, until.0);
            self.stream.launch(kernel, &Geometry::ONE_THREAD, args)?;
        }
        Ok(())
    }
}

impl Workload for Queue {
    fn capacity(&self) -> Capacity {
        Capacity::Queued(self.depth)
    }

    fn submit(&mut self, job: JobId, gate: Option<GpuTime>) -> Result<()> {
        if let Some(until) = gate {
            self.hold_until(until)?;
        }
        self.issue()?;
        self.stream.record(self.event(self.submitted))?;
        self.jobs[self.submitted as usize % MAX_IN_FLIGHT] = job;
        self.submitted += 1;
        Ok(())
    }

    fn poll(&mut self, _end: HostTime, _next_due: Option<HostTime>) -> Result<Option<Completion>> {
        let event = self.event(self.completed);
        if self.sleeps {
            event.wait()?;
        } else if !event.is_done()? {
            return Ok(None);
        }
        let seen = now();
        let report = self.work.report(self.completed)?;
        let job = self.jobs[self.completed as usize % MAX_IN_FLIGHT];
        self.completed += 1;
        Ok(Some(Completion::reported(job, seen, report)))
    }

    fn warm_up(&mut self) -> Result<bool> {
        self.hold_until(GpuTime(0))?;
        self.capture(|work, stream| work.enqueue_warm_up(stream))?;
        match &self.graph {
            Some(graph) => graph.launch(&self.stream)?,
            None => self.work.enqueue_warm_up(&self.stream)?,
        }
        for event in &self.events {
            self.stream.record(event)?;
            event.is_done()?;
        }
        self.event(MAX_IN_FLIGHT as u64 - 1).wait()?;
        self.capture(|work, stream| work.enqueue(stream))?;
        self.work.verify()
    }

    fn reset(&mut self) -> Result<()> {
        (self.submitted, self.completed) = (0, 0);
        self.work.reset()
    }

    fn set_iterations(&mut self, iterations: u64) -> Result<()> {
        self.work.set_iterations(iterations);
        self.capture(|work, stream| work.enqueue(stream))
    }
}

//! A worker process: it holds the contexts, runs tasks on threads, and writes their records.

mod program;
mod recorder;
mod tasks;

use std::io::{self, BufRead};
use std::os::unix::process::parent_id;
use std::path::Path;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex};
use std::thread;

use anyhow::Result;
use model::Nanos;
use processes::mps::Control;
use processes::signals::{Signals, exit_at_once};
use processes::{Pid, session};
use records::RunFolder;
use workloads::StopHandle;

use crate::protocol::{HEARTBEAT, Order, Reply, reply};
use tasks::Tasks;

/// How long an orphan may take to stop its kernels and write its records.
const ORPHAN_GRACE: Nanos = Nanos::millis(1200);
/// Between two looks for a signal, while no task runs.
const IDLE_TICK: Nanos = Nanos::millis(20);

/// Obeys the orchestrator until it closes the pipe or dies, and then ends the process.
/// `orchestrator` is its process id.
pub fn serve(folder: &Path, orchestrator: u32) -> ! {
    let ((sender, orders), stop) = (channel(), Arc::<Mutex<StopHandle>>::default());
    let shared = stop.clone();
    thread::spawn(move || listen(sender, &shared, orchestrator));
    thread::spawn(|| {
        loop {
            reply(&Reply::Alive);
            thread::sleep(HEARTBEAT.to_duration());
        }
    });

    let mut tasks = Tasks::new(RunFolder::at(folder), stop);
    let mut work = || -> Result<()> {
        let signals = Signals::catch()?;
        loop {
            match orders.recv_timeout(IDLE_TICK.to_duration()) {
                Ok(order) => tasks.obey(order, &signals)?,
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
                Err(RecvTimeoutError::Timeout) => {}
            }
            tasks.check_signals(&signals)?;
        }
    };
    let result = work();
    if let Err(error) = &result {
        reply(&Reply::Failed(format!("{error:#}")));
    }
    tasks.end_programs_unchecked();
    leave(result.is_err().into())
}

fn leave(code: u8) -> ! {
    session::kill_own();
    exit_at_once(code)
}

/// Passes orders on. The main thread is busy while tasks run, so this one stops them.
fn listen(orders: Sender<Order>, stop: &Mutex<StopHandle>, orchestrator: u32) {
    let stop = || stop.lock().expect("no holder panics").stop();
    let lines = io::stdin().lock().lines().map_while(Result::ok);
    for order in lines.map_while(|line| serde_json::from_str(&line).ok()) {
        match order {
            Order::Stop => stop(),
            order => drop(orders.send(order)),
        }
    }
    drop(orders);
    stop();
    // The main thread may be stuck in the driver. A living orchestrator keeps its own deadline.
    while parent_id() == orchestrator {
        thread::sleep(HEARTBEAT.to_duration());
    }
    thread::sleep(ORPHAN_GRACE.to_duration());
    Control::inherited().inspect(|mps| mps.terminate(|client| client == Pid::this()));
    leave(1);
}

//! A worker process: it holds the contexts, runs tasks on threads, and writes their records.

mod gpus;
mod tasks;

use std::io::{self, BufRead};
use std::os::unix::process::parent_id;
use std::path::Path;
use std::sync::mpsc::{Sender, channel};
use std::thread;

use anyhow::{Result, bail};
use model::{HostTime, Nanos};
use processes::mps::Control;
use processes::signals::{Signals, exit_at_once};
use processes::{Pid, session};
use records::RunFolder;

use crate::protocol::{self, HEARTBEAT, Order, Reply};
use tasks::Tasks;

/// How long an orphan may take to stop its kernels and write its records.
const ORPHAN_GRACE: Nanos = Nanos::millis(1200);

enum Event {
    Order(Order),
    Finished(usize, Result<HostTime>),
    /// The orchestrator has no more use for this worker, or is dead.
    Dismissed,
}

fn reply(message: &Reply) {
    // If nobody is listening, the other pipe has closed too, and that is acted on.
    let _ = protocol::send(&mut io::stdout().lock(), message);
}

/// Obeys the orchestrator until it closes the pipe or dies, and then ends the process.
/// `orchestrator` is its process id.
pub fn serve(folder: &Path, orchestrator: u32) -> ! {
    let (sender, events) = channel();
    let orders = sender.clone();
    thread::spawn(move || listen(&orders, orchestrator));
    thread::spawn(|| {
        loop {
            reply(&Reply::Alive);
            thread::sleep(HEARTBEAT.to_duration());
        }
    });

    let mut tasks = Tasks::new(RunFolder::at(folder), sender);
    let mut work = || -> Result<()> {
        let signals = Signals::catch()?;
        loop {
            match events.recv_timeout(tasks.next_chore().to_duration()) {
                Ok(Event::Order(order)) => tasks.obey(order)?,
                Ok(Event::Finished(task, ended)) => tasks.finish(task, ended)?,
                Ok(Event::Dismissed) => return Ok(()),
                Err(_) => {}
            }
            tasks.do_chores()?;
            if let Some(signal) = signals.caught() {
                bail!("{} was ended by signal {signal}", tasks.process_name());
            }
        }
    };
    let result = work();
    if let Err(error) = &result {
        reply(&Reply::Failed(format!("{error:#}")));
    }

    // Kernels end before their process does, and what was recorded is kept.
    tasks.stop();
    while tasks.any_running() {
        if let Ok(Event::Finished(task, ended)) =
            events.recv_timeout(tasks.next_chore().to_duration())
        {
            let _ = tasks.finish(task, ended);
        }
        let _ = tasks.do_chores();
    }
    tasks.drop_programs();
    leave(result.is_err().into())
}

fn leave(code: u8) -> ! {
    session::kill_own();
    exit_at_once(code)
}

fn listen(events: &Sender<Event>, orchestrator: u32) {
    let lines = io::stdin().lock().lines().map_while(Result::ok);
    for order in lines.map_while(|line| serde_json::from_str(&line).ok()) {
        let _ = events.send(Event::Order(order));
    }
    let _ = events.send(Event::Dismissed);
    // The main thread may be stuck in the driver. A living orchestrator keeps its own deadline.
    while parent_id() == orchestrator {
        thread::sleep(HEARTBEAT.to_duration());
    }
    thread::sleep(ORPHAN_GRACE.to_duration());
    Control::inherited().inspect(|mps| mps.terminate(|client| client == Pid::this()));
    leave(1);
}

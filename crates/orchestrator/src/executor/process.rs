//! One worker process, from the outside.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Sender, channel};
use std::thread;

use anyhow::{Context, Result};
use model::{HostTime, Nanos};
use processes::mps::{CAP_VARIABLE, Control, OWNED_VARIABLE, PRIORITY_VARIABLE};
use processes::{Pid, session};
use testbench::time::now;

use crate::protocol::{self, Order, Reply};
use crate::sharing::Environment;

/// A worker's number and what it said, or `None` once its pipe has closed.
pub(super) type Heard = (usize, Option<Reply>);

/// Dropping it waits for the process to end, and kills it if it overstays.
pub(super) struct Process {
    child: Child,
    orders: Option<Sender<Order>>,
    kill_at: HostTime,
    mps: Option<Control>,
}

impl Process {
    pub(super) fn spawn(
        number: usize,
        program: &Path,
        folder: &Path,
        env: &Environment,
        heard: Sender<Heard>,
    ) -> Result<Self> {
        // Ctrl-C then reaches only the orchestrator, which stops all in order.
        let mut child = session::in_new_session(&mut Command::new(program))
            .args(["worker", "--"])
            .arg(folder)
            .arg(std::process::id().to_string())
            .env_remove(OWNED_VARIABLE)
            .env_remove(CAP_VARIABLE)
            .env_remove(PRIORITY_VARIABLE)
            .envs(env)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .with_context(|| format!("cannot start a worker from {}", program.display()))?;
        let (mut stdin, stdout) =
            child.stdin.take().zip(child.stdout.take()).expect("both are piped");

        // A thread for each pipe, so that a worker that has hung cannot block the orchestrator.
        let (orders, outbox) = channel::<Order>();
        thread::spawn(move || {
            outbox.iter().try_for_each(|order| protocol::send(&mut stdin, &order))
        });
        thread::spawn(move || {
            for line in BufReader::new(stdout).split(b'\n').map_while(Result::ok) {
                match serde_json::from_slice(&line) {
                    Ok(reply) => drop(heard.send((number, Some(reply)))),
                    // A profiler or a preloaded library may print there too.
                    Err(_) => {
                        drop(writeln!(std::io::stderr(), "{}", String::from_utf8_lossy(&line)))
                    }
                }
            }
            let _ = heard.send((number, None));
        });
        let mps = env.get(OWNED_VARIABLE).map(|pipe| Control::at(pipe.as_ref()));
        Ok(Self { child, orders: Some(orders), kill_at: HostTime::NEVER, mps })
    }

    pub(super) fn send(&self, order: Order) {
        // If it has died, its other pipe says so.
        let _ = self.orders.as_ref().map(|orders| orders.send(order));
    }

    /// Closes its pipe, which tells it to exit, and gives it `grace` to do so.
    pub(super) fn dismiss(&mut self, grace: Nanos) {
        self.orders = None;
        self.kill_at = now() + grace;
    }

    /// Kills it and all that it started, if they have not ended, and says how it did end.
    pub(super) fn kill(&mut self) -> String {
        session::kill_all(Pid::from_raw(self.child.id() as i32), self.mps.as_ref());
        self.child.wait().map_or_else(|error| error.to_string(), |status| status.to_string())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if self.orders.is_some() {
            self.dismiss(Nanos::secs(1));
        }
        while now() < self.kill_at && matches!(self.child.try_wait(), Ok(None)) {
            thread::sleep(Nanos::millis(1).to_duration());
        }
        self.kill();
    }
}

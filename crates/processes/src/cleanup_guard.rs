//! A clean-up guard is a process that sets something up for a run, says how that went, and puts it back when
//! its input closes. The input closes however the run ends, even by SIGKILL.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Child, Command, Stdio};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::session;

/// What was set up, or why it could not be.
pub type Answer<T> = Result<T, String>;

/// Starts a guard and waits for its answer, which is `None` if it died first. Waiting for the
/// process closes its input.
pub fn start<T: DeserializeOwned>(command: &mut Command) -> io::Result<(Child, Option<Answer<T>>)> {
    let mut guard =
        session::in_new_session(command).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let mut lines =
        BufReader::new(guard.stdout.take().expect("it is piped")).lines().map_while(Result::ok);
    let answer = lines.find_map(|line| serde_json::from_str(&line).ok());
    Ok((guard, answer))
}

/// Prints the guard's answer. A failed write means that the run has ended, which [`await_end`] sees.
pub fn answer(answer: &Answer<impl Serialize>) {
    let _ = serde_json::to_string(answer).map(|line| writeln!(io::stdout(), "{line}"));
}

/// Blocks the guard until the run has ended.
pub fn await_end() {
    let _ = io::stdin().read_to_end(&mut Vec::new());
}

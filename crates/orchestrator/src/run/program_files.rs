//! The files that `command` tasks name, by which a resumed or merged run knows that a program changed.
//!
//! Only a trial can tell a script from an output, so they are noted as the run goes and not in its plan.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use model::run::ProgramFiles;
use workloads::kinds::command::Command;
use workloads::{Kind, checksum};

use crate::sharing::Environment;
use crate::{Plan, PointPlan};

/// What is in these is no file's contents, even where it looks like one, as `/dev/stdout` can.
const NOT_FILES: [&str; 3] = ["/dev", "/proc", "/sys"];

/// A word of an `argv`, which may or may not name a file.
struct Word {
    name: String,
    path: PathBuf,
    is_program: bool,
}

impl Word {
    fn all(Command { argv, folder, .. }: &Command, env: &Environment) -> Vec<Self> {
        let own_search = env.get("PATH").filter(|_| !argv[0].contains('/'));
        let search = own_search.map(Into::into).or_else(|| std::env::var_os("PATH"));
        let program = which::which_in(&argv[0], search, folder).ok().map(|path| Self {
            name: own_search.map_or(argv[0].clone(), |search| format!("{} in {search}", argv[0])),
            path,
            is_program: true,
        });
        let values = argv[1..].iter().filter_map(|word| Some(word.split_once('=')?.1));
        let arguments = argv[1..].iter().map(String::as_str).chain(values).map(|word| Self {
            name: word.into(),
            path: folder.join(word),
            is_program: false,
        });
        let may_be_file = |word: &Self| !NOT_FILES.iter().any(|top| word.path.starts_with(top));
        program.into_iter().chain(arguments).filter(may_be_file).collect()
    }
}

fn words(point: &PointPlan) -> impl Iterator<Item = Word> {
    point.tasks.iter().flat_map(|task| match &task.spec.kind {
        Kind::Command(command) => Word::all(command, &point.processes[task.process]),
        _ => Vec::new(),
    })
}

/// `None` unless it is a regular file.
fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().ok().filter(|metadata| metadata.is_file())?.modified().ok()
}

/// The files of a point that no earlier trial has named, as they are before its trial.
pub(super) struct NewFiles(Vec<(Word, Option<(SystemTime, u32)>)>);

impl NewFiles {
    pub(super) fn of(point: &PointPlan, known: &ProgramFiles) -> Self {
        let with_state = |word: Word| {
            let state = modified(&word.path).and_then(|at| Some((at, checksum(&word.path).ok()?)));
            (word, state)
        };
        Self(words(point).filter(|word| !known.contains_key(&word.name)).map(with_state).collect())
    }

    /// Adds them to `known`, once the trial is complete. An argument that the trial wrote is an output.
    pub(super) fn note(self, known: &mut ProgramFiles) {
        for (Word { name, path, is_program }, before) in self.0 {
            let Some(after) = modified(&path) else { continue };
            let unwritten = before.filter(|&(at, _)| is_program || at == after);
            known.insert(name, unwritten.map(|(_, crc)| crc));
        }
    }
}

/// Why the programs of `plan` are not those that ran before, if they are not.
pub(super) fn find_change(plan: &Plan, known: &ProgramFiles) -> Option<String> {
    let paths: HashMap<_, _> =
        plan.points.iter().flat_map(words).map(|word| (word.name, word.path)).collect();
    known.iter().find_map(|(name, &crc)| {
        let then = crc?;
        match paths.get(name).filter(|path| path.is_file()).and_then(|path| checksum(path).ok()) {
            Some(now) => (now != then).then(|| format!("its {name} has other contents")),
            None => Some(format!("its {name} can no longer be read")),
        }
    })
}

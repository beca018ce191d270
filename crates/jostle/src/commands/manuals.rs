//! `jostle completions` and `jostle man`, both made from the command lines' definitions.

use std::path::Path;

use anyhow::{Context, Result};
use clap::Command;
use clap::builder::PossibleValuesParser;
use clap_complete::Shell;

use crate::exit::print;

fn programs(jostle: Command) -> impl Iterator<Item = Command> {
    [jostle].into_iter().chain(instruments::ALL.map(|(command, _)| command()))
}

#[derive(clap::Args)]
pub(super) struct Completions {
    shell: Shell,
    /// The program to complete
    #[arg(default_value = "jostle", value_parser = PossibleValuesParser::new(names()))]
    program: String,
}

/// Not from `programs`, since building `jostle`'s own command line calls this.
fn names() -> impl Iterator<Item = String> {
    ["jostle".into()]
        .into_iter()
        .chain(instruments::ALL.map(|(command, _)| command().get_name().into()))
}

impl Completions {
    pub(super) fn run(&self, jostle: Command) -> Result<()> {
        let mut command = programs(jostle)
            .find(|own| own.get_name() == self.program)
            .expect("its name was parsed");
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut command, &self.program, &mut script);
        Ok(print(str::from_utf8(&script)?)?)
    }
}

pub(super) fn write_pages(jostle: Command, folder: &Path) -> Result<()> {
    std::fs::create_dir_all(folder)
        .and_then(|()| {
            programs(jostle).try_for_each(|program| clap_mangen::generate_to(program, folder))
        })
        .with_context(|| format!("cannot write to {}", folder.display()))
}

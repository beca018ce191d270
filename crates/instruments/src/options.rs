//! Arguments that several of the programs take.

use std::str::FromStr;

use model::facts::DeviceId;

#[derive(Clone, Copy, Debug, clap::Args)]
pub(crate) struct DeviceOption {
    /// An ordinal, a GPU's UUID, a MIG instance's UUID, or `cpu` if the work can run there
    #[arg(long, default_value = "0")]
    pub(crate) device: DeviceId,
}

/// A count from the command line, where `-1` is for ever.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Count(pub(crate) Option<u64>);

impl FromStr for Count {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "-1" => Ok(Self(None)),
            _ => text
                .parse()
                .map(|count| Self(Some(count)))
                .map_err(|error| format!("{error}; give a whole number, or -1 for no end")),
        }
    }
}

//! `kernel`: the user's own. It has no stamps and no stop flag.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use rand::{Rng, RngExt};
use serde::{Deserialize, Serialize};
use settings::{Bytes, Key, Keys, Node, Positive, Value, choice, schema};
use testbench::{Args, Buffer, Context, Geometry, Kernel, Location, Stream};

use super::params::{Params, ReadInputs};
use crate::gpu::{GpuWork, RECORD_BLOCKS, SHAPE_KEYS, Shape, fit};
use crate::setup::Setup;
use crate::timing::generator;

choice! {
    pub enum Fill {
        Zero = "zero",
        /// Random bytes.
        Random = "random",
        /// Floats from 0 to 1, since random bytes include NaNs.
        RandomF32 = "random_f32",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Argument {
    Scalar {
        bytes: Vec<u8>,
        is_float: bool,
    },
    /// A pointer to device memory.
    Buffer {
        size: u64,
        fill: Fill,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UserKernel {
    pub file: PathBuf,
    pub entry: String,
    pub args: Vec<Argument>,
    pub shape: Shape,
}

fn scalar(kind: &str, value: &Value) -> Option<Vec<u8>> {
    let (whole, real) = match *value {
        Value::Integer(number) => (Some(number), number as f64),
        Value::Float(number) => (None, number),
        _ => return None,
    };
    Some(match kind {
        "u32" => u32::try_from(whole?).ok()?.to_ne_bytes().into(),
        "i32" => i32::try_from(whole?).ok()?.to_ne_bytes().into(),
        "u64" => u64::try_from(whole?).ok()?.to_ne_bytes().into(),
        "i64" => i64::try_from(whole?).ok()?.to_ne_bytes().into(),
        "f32" => Some(real as f32).filter(|real| real.is_finite())?.to_ne_bytes().into(),
        _ => real.to_ne_bytes().into(),
    })
}

settings::keys! {
    BUFFER_KEYS:
    BUFFER: Positive<Bytes> = "buffer", "A pointer to this much device memory";
    COUNT: Positive<u64> = "count", "Multiplies the size";
    FILL: Fill = "fill", "What the buffer holds at first";
}

impl Argument {
    const SCALARS: [&str; 6] = ["u32", "i32", "u64", "i64", "f32", "f64"];

    fn keys() -> Vec<Key> {
        let scalars = Self::SCALARS.map(|name| Key::new::<f64>(name, "A value of this type"));
        [&scalars[..], BUFFER_KEYS].concat()
    }

    fn read(node: &Node) -> settings::Result<Self> {
        let (mut keys, known) = (node.keys(ARGS.as_ref())?, Self::keys());
        keys.reject_unknown(&known, &known)?;
        let argument = match Self::SCALARS
            .iter()
            .find_map(|kind| Some((kind, keys.node(kind)?.clone())))
        {
            Some((kind, given)) => {
                let unfit = || {
                    given.at.error(format!("{} is not a value of {kind}", given.value.to_json()))
                };
                Self::Scalar {
                    bytes: scalar(kind, &given.value).ok_or_else(unfit)?,
                    is_float: kind.starts_with('f'),
                }
            }
            None => {
                let Positive(Bytes(size)) = keys.require(BUFFER)?;
                let count = keys.get(COUNT)?.map_or(1, |Positive(count)| count);
                Self::Buffer {
                    size: size.saturating_mul(count),
                    fill: keys.get(FILL)?.unwrap_or(Fill::Zero),
                }
            }
        };
        keys.reject_inactive("each table is one argument").map(|()| argument)
    }
}

fn filled(context: &Context, size: usize, fill: Fill, random: &mut impl Rng) -> Result<Buffer> {
    // First, so that a size that the GPU has no room for is not tried on the host.
    let zeroed = Buffer::new(context, Location::Device, size)?;
    let mut word = || {
        if fill == Fill::RandomF32 { random.random::<f32>().to_bits() } else { random.next_u32() }
    };
    if fill == Fill::Zero {
        return Ok(zeroed);
    }
    drop(zeroed);
    Ok(Buffer::holding(context, &(0..size.div_ceil(4)).map(|_| word()).collect::<Vec<_>>())?)
}

impl UserKernel {
    /// The arguments, given the address of a buffer for each that needs one.
    fn bind(&self, mut address: impl FnMut(u64, Fill) -> Result<u64>) -> Result<Args> {
        self.args.iter().try_fold(Args::default(), |args, argument| match argument {
            Argument::Scalar { bytes, .. } => Ok(args.with_bytes(bytes)),
            Argument::Buffer { size, fill } => Ok(args.with(address(*size, *fill)?)),
        })
    }
}

settings::keys! {
    KEYS:
    pub(crate) FILE: String = "file", "A .ptx, .cubin or .cu file";
    ENTRY: String = "entry", "The kernel's name";
    ARGS: Vec<Node> = "args", "A table for each argument",
        || schema::list(schema::table(&Argument::keys()));
}

impl Params for UserKernel {
    fn keys() -> Vec<Key> {
        [KEYS, SHAPE_KEYS].concat()
    }

    fn read(keys: &mut Keys, inputs: &ReadInputs) -> settings::Result<Self> {
        let file = inputs.resolve(&keys.require(FILE)?).map_err(|cause| keys.error(FILE, cause))?;
        if !file.is_file() {
            return Err(keys.error(FILE, format!("there is no file {}", file.display())));
        }
        let args = keys.get(ARGS)?.unwrap_or_default();
        let shape = Shape::read(keys, true)?;
        keys.get_unless(RECORD_BLOCKS, Some("only the built-in kernels stamp their blocks"))?;
        Ok(Self {
            file,
            entry: keys.require(ENTRY)?,
            args: args.iter().map(Argument::read).collect::<settings::Result<_>>()?,
            shape,
        })
    }

    fn gpu_work(&self, setup: &mut Setup, context: &Context) -> Result<Box<dyn GpuWork>> {
        self.check(context)?;
        let kernel = context.kernel_from_file(&self.file, &self.entry)?;
        let geometry = self.shape.filling(setup, context, &kernel)?;
        fit(setup, context, &kernel, &geometry)?;
        let (mut buffers, mut random) = (Vec::new(), generator(setup.trial.seed));
        let args = self.bind(|size, fill| {
            Ok(buffers.push_mut(filled(context, size as usize, fill, &mut random)?).address())
        })?;
        Ok(Box::new(Launches { kernel, geometry, args, buffers }))
    }

    fn check(&self, context: &Context) -> Result<()> {
        let kernel = context.kernel_from_file(&self.file, &self.entry)?;
        kernel.check_args(&self.bind(|_, _| Ok(0))?)?;
        for (index, argument) in self.args.iter().enumerate() {
            let given = matches!(argument, Argument::Scalar { is_float: true, .. });
            let [wanted, found] = [!given, given]
                .map(|float| if float { "a float" } else { "an integer or a pointer" });
            ensure!(
                kernel.takes_float(index).is_none_or(|wanted| wanted == given),
                "the kernel's argument {} is {wanted}, and `args` gives {found}",
                index + 1
            );
        }
        Ok(())
    }

    fn tunable_shape(&self) -> Option<Shape> {
        Some(self.shape)
    }

    fn kernel_files(&self) -> Vec<&Path> {
        vec![&self.file]
    }

    fn describe(&self) -> String {
        format!(
            "launch {} from {}",
            self.entry,
            self.file.file_name().unwrap_or_default().display()
        )
    }
}

struct Launches {
    kernel: Kernel,
    geometry: Geometry,
    args: Args,
    buffers: Vec<Buffer>,
}

impl GpuWork for Launches {
    fn enqueue(&mut self, stream: &Stream) -> Result<()> {
        Ok(stream.launch(&self.kernel, &self.geometry, &self.args)?)
    }

    fn reshape(&mut self, geometry: &Geometry) -> Result<()> {
        self.kernel.fit(geometry)?;
        self.geometry = *geometry;
        Ok(())
    }

    fn buffers(&self) -> &[Buffer] {
        &self.buffers
    }
}

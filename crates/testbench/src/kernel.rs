//! A loaded kernel, and the geometry of a launch.

use std::ffi::CString;
use std::path::Path;
use std::ptr;

use kernels::Family;

use crate::module::{self, Module};
use crate::signature::{self, Parameter};
use crate::sys::{
    self, CUdevice_attribute as Attribute, CUfunction_attribute as Property, CUresult, Handle,
};
use crate::{Args, Context, Error, Result, driver, safe};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Geometry {
    pub blocks: [u32; 3],
    pub threads: [u32; 3],
    /// Bytes of dynamic shared memory for each block.
    pub shared: u32,
}

impl Geometry {
    pub const ONE_THREAD: Self = Self::new(1, 1);

    /// A row of blocks, each a row of threads.
    pub const fn new(blocks: u32, threads: u32) -> Self {
        Self { blocks: [blocks, 1, 1], threads: [threads, 1, 1], shared: 0 }
    }

    pub fn block_count(&self) -> u64 {
        product(self.blocks)
    }

    pub fn threads_per_block(&self) -> u64 {
        product(self.threads)
    }
}

fn product(sides: [u32; 3]) -> u64 {
    sides.into_iter().map(u64::from).fold(1, u64::saturating_mul)
}

#[derive(Clone)]
pub struct Kernel {
    pub(crate) raw: Handle<sys::CUfunction>,
    context: Context,
    /// `None` for a cubin, if the driver is too old to describe it.
    parameters: Option<Vec<Parameter>>,
}

impl Kernel {
    fn find(context: &Context, module: &Module, entry: &str) -> Result<Self> {
        let name = CString::new(entry)
            .map_err(|_| Error::Unavailable(format!("{entry:?} is no kernel's name")))?;
        let mut raw = ptr::null_mut();
        // SAFETY: the module is loaded in this context, and the name is a C string.
        unsafe { safe!(sys::cuModuleGetFunction(&mut raw, module.raw.0, name.as_ptr())) }?;
        let declared = module.ptx.as_ref().and_then(|ptx| signature::parameters(ptx, entry));
        let parameters = declared.or_else(|| parameters_from_driver(raw));
        Ok(Self { raw: Handle(raw), context: context.clone(), parameters })
    }

    fn property(&self, property: Property) -> Result<u32> {
        let mut value = 0;
        // SAFETY: the pointer is to a live integer.
        unsafe { safe!(sys::cuFuncGetAttribute(&mut value, property, self.raw.0)) }?;
        Ok(value as u32)
    }

    pub(crate) fn has_known_parameters(&self) -> bool {
        self.parameters.is_some()
    }

    /// Whether a parameter is a float, if its PTX says.
    pub fn takes_float(&self, index: usize) -> Option<bool> {
        self.parameters.as_ref()?.get(index)?.is_float
    }

    /// Checks the number and sizes of `args`, if those of the parameters can be found.
    #[inline]
    pub fn check_args(&self, args: &Args) -> Result<()> {
        let Some(parameters) = &self.parameters else { return Ok(()) };
        let (wanted, given) = (parameters.iter().map(|parameter| &parameter.bytes), args.sizes());
        if wanted.clone().eq(given) {
            return Ok(());
        }
        Err(Error::Unavailable(format!(
            "the kernel takes arguments of {:?} bytes, and `args` gives {given:?}",
            Vec::from_iter(wanted)
        )))
    }

    /// How many blocks of this size and shared memory an SM holds at once.
    pub fn blocks_per_sm(&self, geometry: &Geometry) -> Result<u32> {
        self.fit(geometry)?;
        let (mut blocks, threads, shared) =
            (0, geometry.threads_per_block() as i32, geometry.shared as usize);
        // SAFETY: the pointer is to a live integer.
        unsafe {
            safe!(sys::cuOccupancyMaxActiveBlocksPerMultiprocessor(
                &mut blocks,
                self.raw.0,
                threads,
                shared
            ))
        }?;
        Ok(blocks as u32)
    }

    /// Checks `geometry` against the limits of the device and of this kernel, and opts in to the
    /// shared memory that it needs.
    pub fn fit(&self, geometry: &Geometry) -> Result<()> {
        let device = self.context.device();
        let within = |what: &str, asked: u64, most: u32| match asked <= most.into() {
            true => Ok(()),
            false => {
                Err(Error::Unfit(format!("{asked} {what} is more than the {most} allowed here")))
            }
        };
        let axes = [
            (
                "x",
                Attribute::CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X,
                Attribute::CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X,
            ),
            (
                "y",
                Attribute::CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y,
                Attribute::CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y,
            ),
            (
                "z",
                Attribute::CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z,
                Attribute::CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z,
            ),
        ];
        let most_threads = self.property(Property::CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?;
        within("threads in a block", geometry.threads_per_block(), most_threads)?;
        within("blocks", geometry.block_count(), u32::MAX)?;
        for (axis, (name, blocks, threads)) in axes.into_iter().enumerate() {
            within(
                &format!("blocks along {name}"),
                geometry.blocks[axis].into(),
                device.attribute(blocks)?,
            )?;
            within(
                &format!("threads along {name}"),
                geometry.threads[axis].into(),
                device.attribute(threads)?,
            )?;
        }

        let allowance = Property::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        if geometry.shared > self.property(allowance)? {
            let per_block = self.context.most_shared_bytes()?;
            let fixed = self.property(Property::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)?;
            within(
                "bytes of shared memory",
                geometry.shared.into(),
                per_block.saturating_sub(fixed),
            )?;
            // SAFETY: takes no pointer.
            unsafe {
                safe!(sys::cuFuncSetAttribute(self.raw.0, allowance, geometry.shared as i32))
            }?;
        }
        Ok(())
    }
}

impl Context {
    /// One of the built-in kernels. Its family is loaded on first use.
    pub fn kernel(&self, family: Family, entry: &str) -> Result<Kernel> {
        self.kernel_in(family.name, entry, || module::load_built_in(self.device(), family))
    }

    /// A kernel in a `.ptx`, `.cubin` or `.cu` file, which is loaded on first use.
    pub fn kernel_from_file(&self, file: &Path, entry: &str) -> Result<Kernel> {
        self.kernel_in(&file.to_string_lossy(), entry, || module::load_file(self.device(), file))
    }

    fn kernel_in(
        &self,
        name: &str,
        entry: &str,
        load: impl FnOnce() -> Result<Module>,
    ) -> Result<Kernel> {
        self.bind()?;
        let mut modules = self.cache().modules.lock().expect("no thread panics while loading");
        let module = match modules.get(name) {
            Some(module) => module,
            None => modules.entry(name.into()).or_insert(load()?),
        };
        Kernel::find(self, module, entry).map_err(|error| {
            error.explain(CUresult::CUDA_ERROR_NOT_FOUND, || {
                format!("{name} has no kernel `{entry}`{}", module::list_entries(module.raw.0))
            })
        })
    }
}

fn parameters_from_driver(function: sys::CUfunction) -> Option<Vec<Parameter>> {
    driver::require("cuFuncGetParamInfo", "checking arguments", driver::Version(12, 4)).ok()?;
    let parameter = |index| {
        let (mut offset, mut bytes) = (0, 0);
        // SAFETY: both pointers are to live integers. The call fails past the last parameter.
        unsafe { safe!(sys::cuFuncGetParamInfo(function, index, &mut offset, &mut bytes)) }.ok()?;
        Some(Parameter { bytes, is_float: None })
    };
    Some((0..).map_while(parameter).collect())
}

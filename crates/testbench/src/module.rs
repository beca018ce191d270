//! Loading kernels: PTX and cubins through the driver, and CUDA C++ through NVRTC if it is there.

use std::borrow::Cow;
use std::ffi::{CStr, c_void};
use std::path::Path;
use std::ptr;

use cudarc::nvrtc::{self, CompileError, CompileOptions};
use kernels::Family;

use crate::sys::{self, CUjit_option, CUresult, Handle};
use crate::{Device, Error, Result, driver, safe};

pub(crate) struct Module {
    pub(crate) raw: Handle<sys::CUmodule>,
    /// The PTX that it came from, which declares its kernels' parameters.
    pub(crate) ptx: Option<Cow<'static, str>>,
}

pub(crate) fn load_built_in(device: Device, family: Family) -> Result<Module> {
    let raw = load(device, family.name, family.ptx.as_bytes())?;
    Ok(Module { raw, ptx: Some(family.ptx.into()) })
}

/// Loads PTX or a cubin into the bound context. `name` is for errors.
fn load(device: Device, name: &str, image: &[u8]) -> Result<Handle<sys::CUmodule>> {
    let terminated = [image, b"\0"].concat();
    let (mut module, mut log) = (ptr::null_mut(), [0u8; 2048]);
    let mut options =
        [CUjit_option::CU_JIT_ERROR_LOG_BUFFER, CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
    let mut values = [log.as_mut_ptr().cast(), (log.len() - 1) as *mut c_void];
    let (start, options, values) =
        (terminated.as_ptr().cast(), options.as_mut_ptr(), values.as_mut_ptr());
    // SAFETY: the image ends in a NUL, and the log is as long as the option says.
    let loaded = unsafe { safe!(sys::cuModuleLoadDataEx(&mut module, start, 2, options, values)) };
    let Err(error) = loaded else { return Ok(Handle(module)) };

    let text = String::from_utf8_lossy(image);
    let directive =
        |word| text.lines().find_map(|line| line.strip_prefix(word)).unwrap_or("?").trim();
    let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy();
    let (cuda, (major, minor)) = (driver::version()?, device.compute_capability()?);
    Err(error
        .explain(CUresult::CUDA_ERROR_UNSUPPORTED_PTX_VERSION, || {
            format!(
                "{name} is PTX {}, too new for this driver, which is for CUDA {cuda}: update it",
                directive(".version")
            )
        })
        .explain(CUresult::CUDA_ERROR_NO_BINARY_FOR_GPU, || {
            format!("{name} was not built for this GPU, an sm_{major}{minor}")
        })
        .explain(CUresult::CUDA_ERROR_INVALID_IMAGE, || {
            format!("{name} is neither PTX nor a cubin")
        })
        .explain(CUresult::CUDA_ERROR_INVALID_PTX, || {
            format!("{name} does not compile for sm_{major}{minor}: {}", log.trim())
        }))
}

pub(crate) fn load_file(device: Device, file: &Path) -> Result<Module> {
    let name = file.to_string_lossy();
    let unreadable = |error| Error::Unavailable(format!("cannot read {name}: {error}"));
    let image = if file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("cu")) {
        compile(device, file, &std::fs::read_to_string(file).map_err(unreadable)?)?.into_bytes()
    } else {
        std::fs::read(file).map_err(unreadable)?
    };
    Ok(Module {
        raw: load(device, &name, &image)?,
        ptx: String::from_utf8(image).ok().map(Cow::from),
    })
}

fn compile(device: Device, file: &Path, source: &str) -> Result<String> {
    let name = file.to_string_lossy();
    // SAFETY: loading NVRTC runs its initialisers, which ask nothing of the caller.
    if !unsafe { nvrtc::sys::is_culib_present() } {
        return Err(Error::Unavailable(format!(
            "{name} needs NVRTC, which was not found: put it on LD_LIBRARY_PATH as libnvrtc.so, or give PTX from `nvcc -ptx`"
        )));
    }
    let (major, minor) = device.compute_capability()?;
    let options = CompileOptions {
        options: vec![format!("--gpu-architecture=compute_{major}{minor}")],
        include_paths: file
            .parent()
            .map(|folder| folder.to_string_lossy().into_owned())
            .into_iter()
            .collect(),
        name: Some(name.to_string()),
        ..CompileOptions::default()
    };
    match nvrtc::compile_ptx_with_opts(source.replace('\0', " "), options) {
        Ok(ptx) => Ok(ptx.to_src()),
        Err(CompileError::CompileError { log, .. }) => Err(Error::Unavailable(format!(
            "{name} does not compile: {}",
            log.to_string_lossy().trim()
        ))),
        Err(error) => Err(Error::Unavailable(format!("NVRTC failed on {name}: {error}"))),
    }
}

/// Words to end a message with, naming a module's kernels if the driver can list them.
pub(crate) fn list_entries(module: sys::CUmodule) -> String {
    let list = || -> Result<Vec<String>> {
        driver::require("cuModuleEnumerateFunctions", "listing kernels", driver::Version(12, 4))?;
        let mut count = 0;
        // SAFETY: the array holds as many as the driver counted, and each name is a C string.
        unsafe {
            safe!(sys::cuModuleGetFunctionCount(&mut count, module))?;
            let mut functions = vec![ptr::null_mut(); count as usize];
            safe!(sys::cuModuleEnumerateFunctions(functions.as_mut_ptr(), count, module))?;
            let name_of = |function| {
                let mut name = ptr::null();
                safe!(sys::cuFuncGetName(&mut name, function))?;
                Ok(CStr::from_ptr(name).to_string_lossy().into_owned())
            };
            functions.into_iter().map(name_of).collect()
        }
    };
    let listed = list().map(|names| format!("; it has {}", names.join(", "))).unwrap_or_default();
    format!("{listed}. C++ changes a kernel's name unless it is `extern \"C\"`")
}

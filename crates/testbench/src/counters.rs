//! Hardware counters through CUPTI, which is loaded at run time if it is there.

use std::ffi::{CStr, c_char};
use std::mem::{offset_of, zeroed};

use cudarc::cupti::sys::{self, CUpti_ProfilerRange as Range, CUptiResult};

use crate::error::status_text;
use crate::sys::entry_point;
use crate::{CallError, CallStatus, Context, Error, Result, safe};

/// Jostle's name for each metric, and NVIDIA's. All are percentages.
const METRICS: [(&str, &CStr); 5] = [
    ("l1_hit_rate", c"l1tex__t_sector_hit_rate.pct"),
    ("l2_hit_rate", c"lts__t_sector_hit_rate.pct"),
    ("load_efficiency", c"smsp__sass_average_data_bytes_per_sector_mem_global_op_ld.pct"),
    ("store_efficiency", c"smsp__sass_average_data_bytes_per_sector_mem_global_op_st.pct"),
    ("dram_throughput", c"dram__throughput.avg.pct_of_peak_sustained_elapsed"),
];

/// Percentages, by name.
pub type Rates = [(&'static str, f64); METRICS.len()];

/// Two ranges are enough to tell one kernel from several.
const MOST_RANGES: usize = 2;

/// What a CUPTI call returns. A newer CUPTI has statuses that cudarc's enum lacks.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Status(u32);

entry_point!(sys::culib(), fn cuptiGetResultString(status: Status, text: *mut *const c_char) -> Status);

impl CallStatus for Status {
    type Value = ();

    fn check(self, call: &'static str, file: &'static str, line: u32) -> Result<()> {
        let description = match self.0 {
            code if code == CUptiResult::CUPTI_SUCCESS as u32 => return Ok(()),
            code if code == CUptiResult::CUPTI_ERROR_INSUFFICIENT_PRIVILEGES as u32 => {
                "the driver lets only root read them: see NVreg_RestrictProfilingToAdminUsers"
            }
            _ => {
                "CUPTI cannot profile here, as under MPS, beside another profiler, or on a chip that is newer than it"
            }
        };
        let name = status_text(self, cuptiGetResultString).unwrap_or_else(|| "CUPTI error".into());
        Err(CallError { code: self.0, name, description: description.into(), call, file, line }
            .into())
    }
}

/// Calls CUPTI with a parameter block that has these fields and is otherwise zero, and gives the
/// block back. CUPTI counts a block's size up to the end of its last field.
macro_rules! cupti {
    ($function:ident($block:ident ..= $last:ident) { $($field:ident: $value:expr),* $(,)? }) => {{
        const _: unsafe fn(*mut sys::$block) -> CUptiResult = sys::$function;
        entry_point!(sys::culib(), fn $function(block: *mut sys::$block) -> Status);
        let mut block = sys::$block { $($field: $value,)* ..zeroed() };
        block.structSize = offset_of!(sys::$block, $last) + size_of_val(&block.$last);
        safe!($function(&mut block)).map(|()| block)
    }};
}

/// Whether there is a CUPTI that is new enough; if not, why.
pub fn available() -> Result<()> {
    let has_range_profiler = || {
        // SAFETY: the library is there, and the symbol is looked up and never called.
        unsafe { sys::culib().get::<unsafe extern "C" fn()>(b"cuptiRangeProfilerEnable") }.is_ok()
    };
    // SAFETY: loading CUPTI runs its initialisers, which ask nothing of the caller.
    if unsafe { sys::is_culib_present() } && has_range_profiler() {
        return Ok(());
    }
    Err(Error::Unavailable(
        "CUPTI, from CUDA 12.6 or later, was not found: put it on LD_LIBRARY_PATH as libcupti.so"
            .into(),
    ))
}

fn names() -> [*const c_char; METRICS.len()] {
    METRICS.map(|(_, name)| name.as_ptr())
}

/// What CUPTI needs to count on one chip. It does nothing to a context between uses.
pub struct Counters {
    context: Context,
    host: *mut sys::CUpti_Profiler_Host_Object,
    configuration: Vec<u8>,
}

impl Counters {
    pub fn new(context: &Context) -> Result<Self> {
        available()?;
        context.bind()?;
        let mut names = names();
        // SAFETY: each pointer is to live memory of the size that goes with it.
        unsafe {
            cupti!(cuptiProfilerInitialize(CUpti_Profiler_Initialize_Params ..= pPriv) {})?;
            let chip = cupti!(cuptiDeviceGetChipName(CUpti_Device_GetChipName_Params ..= pChipName) {
                deviceIndex: context.device().ordinal.into(),
            })?;
            let made = cupti!(cuptiProfilerHostInitialize(CUpti_Profiler_Host_Initialize_Params ..= pHostObject) {
                pChipName: chip.pChipName,
            })?;
            let host = made.pHostObject;
            let mut counters = Self { context: context.clone(), host, configuration: Vec::new() };
            cupti!(cuptiProfilerHostConfigAddMetrics(CUpti_Profiler_Host_ConfigAddMetrics_Params ..= numMetrics) {
                pHostObject: host,
                ppMetricNames: names.as_mut_ptr(),
                numMetrics: names.len(),
            })?;
            let size = cupti!(cuptiProfilerHostGetConfigImageSize(CUpti_Profiler_Host_GetConfigImageSize_Params ..= configImageSize) {
                pHostObject: host,
            })?;
            counters.configuration = vec![0; size.configImageSize];
            cupti!(cuptiProfilerHostGetConfigImage(CUpti_Profiler_Host_GetConfigImage_Params ..= pConfigImage) {
                pHostObject: host,
                configImageSize: size.configImageSize,
                pConfigImage: counters.configuration.as_mut_ptr(),
            })?;
            Ok(counters)
        }
    }

    /// `replay` is called for each pass that the hardware needs, and must put
    /// the same work through [`Pass::count`] every time.
    pub fn measure<E: From<Error>>(
        &self,
        mut replay: impl FnMut(&mut Pass) -> Result<(), E>,
    ) -> Result<Rates, E> {
        // A range for each kernel leaves out the time around it, but rates of several do not add up.
        for range in [Range::CUPTI_AutoRange, Range::CUPTI_UserRange] {
            let mut pass = Pass::first(self, range)?;
            while !pass.all_done {
                replay(&mut pass)?;
            }
            if pass.ranges()? == 1 {
                return Ok(self.evaluate(&pass.data)?);
            }
        }
        Err(Error::Unavailable("CUPTI saw no kernel to count".into()).into())
    }

    fn evaluate(&self, data: &[u8]) -> Result<Rates> {
        let (mut names, mut values) = (names(), [0.0; METRICS.len()]);
        // SAFETY: each pointer is to live memory of the size that goes with it.
        unsafe {
            cupti!(cuptiProfilerHostEvaluateToGpuValues(CUpti_Profiler_Host_EvaluateToGpuValues_Params ..= pMetricValues) {
                pHostObject: self.host,
                pCounterDataImage: data.as_ptr(),
                counterDataImageSize: data.len(),
                ppMetricNames: names.as_mut_ptr(),
                numMetrics: names.len(),
                pMetricValues: values.as_mut_ptr(),
            })
        }?;
        Ok(std::array::from_fn(|metric| (METRICS[metric].0, values[metric])))
    }
}

impl Drop for Counters {
    fn drop(&mut self) {
        // SAFETY: the object is ours.
        let _ = unsafe {
            cupti!(cuptiProfilerHostDeinitialize(CUpti_Profiler_Host_Deinitialize_Params ..= pHostObject) {
                pHostObject: self.host,
            })
        };
    }
}

/// The profiler while it is attached to a context.
pub struct Pass {
    profiler: *mut sys::CUpti_RangeProfiler_Object,
    range: Range,
    data: Vec<u8>,
    all_done: bool,
}

impl Pass {
    fn first(counters: &Counters, range: Range) -> Result<Self> {
        let mut names = names();
        // SAFETY: each pointer is to live memory of the size that goes with it. The data outlives
        // the profiler, and so does the configuration.
        unsafe {
            let enabled = cupti!(cuptiRangeProfilerEnable(CUpti_RangeProfiler_Enable_Params ..= pRangeProfilerObject) {
                ctx: counters.context.raw(),
            })?;
            let profiler = enabled.pRangeProfilerObject;
            let mut pass = Self { profiler, range, data: Vec::new(), all_done: false };
            let size = cupti!(cuptiRangeProfilerGetCounterDataSize(CUpti_RangeProfiler_GetCounterDataSize_Params ..= counterDataSize) {
                pRangeProfilerObject: profiler,
                pMetricNames: names.as_mut_ptr(),
                numMetrics: names.len(),
                maxNumOfRanges: MOST_RANGES,
                maxNumRangeTreeNodes: MOST_RANGES as u32,
            })?;
            pass.data = vec![0; size.counterDataSize];
            cupti!(cuptiRangeProfilerCounterDataImageInitialize(CUpti_RangeProfiler_CounterDataImage_Initialize_Params ..= pCounterData) {
                pRangeProfilerObject: profiler,
                counterDataSize: pass.data.len(),
                pCounterData: pass.data.as_mut_ptr(),
            })?;
            cupti!(cuptiRangeProfilerSetConfig(CUpti_RangeProfiler_SetConfig_Params ..= targetNestingLevel) {
                pRangeProfilerObject: profiler,
                configSize: counters.configuration.len(),
                pConfig: counters.configuration.as_ptr(),
                counterDataImageSize: pass.data.len(),
                pCounterDataImage: pass.data.as_mut_ptr(),
                range: range,
                replayMode: sys::CUpti_ProfilerReplayMode::CUPTI_UserReplay,
                maxRangesPerPass: MOST_RANGES,
                numNestingLevels: 1,
                minNestingLevel: 1,
                targetNestingLevel: 1,
            })?;
            Ok(pass)
        }
    }

    /// Counts what `work` launches, which it must also wait for.
    pub fn count<E: From<Error>>(&mut self, work: impl FnOnce() -> Result<(), E>) -> Result<(), E> {
        let (profiler, as_one) = (self.profiler, self.range == Range::CUPTI_UserRange);
        // SAFETY: the profiler is enabled, and the name is a C string.
        unsafe {
            cupti!(cuptiRangeProfilerStart(CUpti_RangeProfiler_Start_Params ..= pRangeProfilerObject) {
                pRangeProfilerObject: profiler,
            })?;
            if as_one {
                cupti!(cuptiRangeProfilerPushRange(CUpti_RangeProfiler_PushRange_Params ..= pRangeName) {
                    pRangeProfilerObject: profiler,
                    pRangeName: c"launch".as_ptr(),
                })?;
            }
            let worked = work();
            if as_one {
                cupti!(cuptiRangeProfilerPopRange(CUpti_RangeProfiler_PopRange_Params ..= pRangeProfilerObject) {
                    pRangeProfilerObject: profiler,
                })?;
            }
            let stopped = cupti!(cuptiRangeProfilerStop(CUpti_RangeProfiler_Stop_Params ..= isAllPassSubmitted) {
                pRangeProfilerObject: profiler,
            });
            worked?;
            self.all_done = stopped?.isAllPassSubmitted != 0;
        }
        Ok(())
    }

    fn ranges(&mut self) -> Result<usize> {
        // SAFETY: the profiler is enabled, and the data is of the size given.
        unsafe {
            cupti!(cuptiRangeProfilerDecodeData(CUpti_RangeProfiler_DecodeData_Params ..= numOfRangeDropped) {
                pRangeProfilerObject: self.profiler,
            })?;
            let info = cupti!(cuptiRangeProfilerGetCounterDataInfo(CUpti_RangeProfiler_GetCounterDataInfo_Params ..= numTotalRanges) {
                pCounterDataImage: self.data.as_ptr(),
                counterDataImageSize: self.data.len(),
            })?;
            Ok(info.numTotalRanges)
        }
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        // SAFETY: the profiler is ours.
        let _ = unsafe {
            cupti!(cuptiRangeProfilerDisable(CUpti_RangeProfiler_Disable_Params ..= pRangeProfilerObject) {
                pRangeProfilerObject: self.profiler,
            })
        };
    }
}

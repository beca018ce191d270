//! `jostle info`: what this machine has, and why it lacks the rest.

use anyhow::Result;
use indexmap::IndexMap;
use model::facts::{GpuFacts, Machine};
use serde::Serialize;
use settings::units::show_size;
use testbench::{Context, Device, host, nvml, partition};
use workloads::kinds::monitor::default_threshold;

use crate::exit::print;

#[derive(Serialize)]
struct Info {
    jostle: &'static str,
    machine: Machine,
    devices: Vec<Gpu>,
    features: IndexMap<String, Feature>,
}

#[derive(Serialize)]
struct Gpu {
    ordinal: u16,
    #[serde(flatten)]
    facts: GpuFacts,
    /// The sizes that a green context can have.
    #[serde(skip_serializing_if = "Option::is_none")]
    partition_sms: Option<Vec<u32>>,
}

#[derive(Serialize)]
struct Feature {
    available: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
}

impl Info {
    fn note<T>(&mut self, feature: &str, result: testbench::Result<T>) -> Option<T> {
        let reason = result.as_ref().err().map(ToString::to_string);
        self.features.insert(feature.into(), Feature { available: reason.is_none(), reason });
        result.ok()
    }

    fn gather() -> Result<Self> {
        let (devices, features) = Default::default();
        let mut info = Self {
            jostle: env!("CARGO_PKG_VERSION"),
            machine: host::machine()?,
            devices,
            features,
        };
        let devices = info.note("cuda", Device::all()).unwrap_or_default();
        for &device in &devices {
            match Context::new(device).and_then(|context| context.facts().cloned()) {
                Ok(facts) => {
                    let (facts, partition_sms) = (
                        GpuFacts { nvml: nvml::facts(&facts), ..facts },
                        partition::legal_sizes(device).ok(),
                    );
                    info.devices.push(Gpu { ordinal: device.ordinal, facts, partition_sms });
                }
                failed => drop(info.note(&format!("gpu_{}", device.ordinal), failed)),
            }
        }
        if let Some(device) = devices.first() {
            info.note("green", partition::legal_sizes(*device));
            info.note("mps", orchestrator::sharing::mps_available());
            info.note("batched_copies", device.batched_copies());
            info.note("peer_copies", device.peer());
        }
        info.note("cupti", testbench::counters::available());
        info.note("nvml", nvml::start());
        // On a thread that then ends, so that nothing is left under the policy.
        info.note(
            "sched_fifo",
            std::thread::spawn(|| host::set_fifo(1)).join().expect("it does not panic"),
        );
        Ok(info)
    }
}

fn describe(Gpu { ordinal, facts: gpu, partition_sms }: &Gpu) -> String {
    let [lowest, highest] = gpu.stream_priorities;
    let nvml = &gpu.nvml;
    let lines = [
        Some(format!("{}, PCI {}", gpu.id, gpu.pci_id)),
        nvml.driver.as_ref().map(|driver| format!("driver {driver}")),
        Some(format!("CUDA {}, compute capability {}", gpu.cuda_version, gpu.compute_capability)),
        Some(format!("{} SMs, {} copy engines", gpu.sms, gpu.copy_engines)),
        Some(format!(
            "{} of memory, {} of L2",
            show_size(gpu.memory_bytes),
            show_size(gpu.l2_bytes)
        )),
        nvml.max_sm_clock_mhz.map(|clock| format!("SM clock up to {clock} MHz")),
        Some(format!(
            "timer step {}, so gaps above {} are seen",
            gpu.timer_step_ns,
            default_threshold(gpu.timer_step_ns)
        )),
        Some(format!("stream priorities {lowest} (low) to {highest} (high)")),
        partition_sms.as_ref().map(|sizes| format!("partitions of {sizes:?} SMs")),
        gpu.watchdog.then(|| "a display's watchdog ends long kernels".into()),
    ];
    let missing =
        nvml.unavailable.iter().map(|(field, reason)| format!("NVML ({field}): {reason}"));
    let details: String =
        lines.into_iter().flatten().chain(missing).map(|line| format!("  {line}\n")).collect();
    format!("\nGPU {ordinal}: {}\n{details}", gpu.name)
}

pub(super) fn show(json: bool) -> Result<()> {
    let info = Info::gather()?;
    if json {
        return Ok(print(&(serde_json::to_string_pretty(&info)? + "\n"))?);
    }
    let Machine { kernel, arch, cores, .. } = &info.machine;
    let mut text =
        format!("Jostle {} on Linux {kernel} ({arch}), {} cores\n", info.jostle, cores.len());
    text.extend(info.devices.iter().map(describe));
    let row = |(name, feature): (&String, &Feature)| {
        vec![
            name.clone(),
            feature.reason.as_ref().map_or("yes".into(), |reason| format!("no: {reason}")),
        ]
    };
    text += &format!(
        "\n{}",
        report::table(&["feature", "available"], 2, info.features.iter().map(row).collect())
    );
    Ok(print(&text)?)
}

pub(super) fn require_gpu() -> Result<()> {
    Ok(Device::all().map(drop)?)
}

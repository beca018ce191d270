//! `jostle clocks`: show, watch, lock or restore.

use ::clocks::{Journal, State};
use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use itertools::Itertools;
use model::facts::{Chip, ClockLock, ClockRequest, DeviceId};
use model::{HostTime, Nanos};
use processes::signals::Signals;
use settings::units::{self, show_size};
use testbench::nvml::{Knobs, Sensors};
use testbench::time::{now, wait_until};
use testbench::{Device, StopFlag};

use crate::exit::{Exit, note, print};
use instruments::device::find_gpu;

/// The options that change a GPU's settings. Nothing else does.
#[derive(Clone, Copy, clap::Args)]
pub(crate) struct Control {
    /// Lock the SM clock; needs root
    #[arg(long, value_name = "base|max|MHZ")]
    lock_clocks: Option<ClockLock>,
    /// Set the persistence mode; needs root
    #[arg(long, value_parser = PossibleValuesParser::new(["on", "off"]).map(|word| word == "on"))]
    persistence: Option<bool>,
}

impl Control {
    pub(crate) fn request(self) -> Option<ClockRequest> {
        Some(ClockRequest { lock: self.lock_clocks, persistence: self.persistence })
            .filter(|&request| request != ClockRequest::default())
    }
}

#[derive(clap::Args)]
pub(super) struct Clocks {
    /// An ordinal or a UUID [default: every GPU, except that a change is made to GPU 0]
    #[arg(long)]
    device: Option<DeviceId>,
    #[command(flatten)]
    control: Control,
    /// Undo what Jostle has changed
    #[arg(long, conflicts_with_all = ["lock_clocks", "persistence", "watch"])]
    restore: bool,
    /// Print samples as CSV until signalled
    #[arg(long, conflicts_with_all = ["lock_clocks", "persistence"])]
    watch: bool,
    /// Between samples
    #[arg(long, requires = "watch", default_value = "100ms", value_parser = interval)]
    interval: Nanos,
    /// End the watch after this long
    #[arg(long, requires = "watch", value_parser = units::duration)]
    duration: Option<Nanos>,
}

fn interval(text: &str) -> Result<Nanos, String> {
    Some(units::duration(text)?)
        .filter(|&interval| interval >= Nanos::millis(1))
        .ok_or("it must be at least 1ms".into())
}

impl Clocks {
    pub(super) fn run(&self) -> Result<Exit> {
        let request = self.control.request();
        let devices = match self.device.or(request.map(|_| DeviceId::Ordinal(0))) {
            Some(device) => vec![find_gpu(device)?],
            None => Device::all()?,
        };
        let chips: Vec<Chip> = devices.iter().map(Device::chip).try_collect()?;
        if self.watch {
            return self.watch(&chips);
        }
        if let Some(request) = request {
            Journal::apply(&chips[0], request, true)?;
        }
        for (device, chip) in devices.iter().zip(&chips) {
            if self.restore {
                let done = if ::clocks::restore(chip)? { "restored" } else { "nothing to restore" };
                note(&format!("GPU {}: {done}", device.ordinal));
            }
            print(&describe(device, chip)?)?;
        }
        Ok(Exit::Done)
    }

    fn watch(&self, chips: &[Chip]) -> Result<Exit> {
        let sensors: Vec<Sensors> = chips.iter().map(Sensors::of).try_collect()?;
        let (signals, never) = (Signals::catch()?, StopFlag::on_host());
        print(
            "time_ns,gpu,sm_clock_mhz,memory_clock_mhz,power_w,temperature_c,throttle_reasons\n",
        )?;
        let mut due = now();
        let end = self.duration.map_or(HostTime::NEVER, |duration| due + duration);
        while due <= end && signals.caught().is_none() {
            // In short steps, so that a signal is not left waiting out a long interval.
            if wait_until(due.min(now() + Nanos::millis(50)), Nanos::ZERO, &never) < due {
                continue;
            }
            for (chip, sample) in chips.iter().zip(sensors.iter().map(Sensors::sample)) {
                let [sm, memory, temperature] =
                    [sample.sm_clock_mhz, sample.memory_clock_mhz, sample.temperature_c]
                        .map(|value| value.iter().join(""));
                let power =
                    sample.power_mw.iter().map(|&milliwatts| f64::from(milliwatts) / 1e3).join("");
                print(&format!(
                    "{},{},{sm},{memory},{power},{temperature},{}\n",
                    sample.time.0,
                    chip.id,
                    sample.throttles().join(";")
                ))?;
            }
            due = (due + self.interval).max(now());
        }
        Ok(signals.caught().map_or(Exit::Done, Exit::Signal))
    }
}

fn describe(device: &Device, chip: &Chip) -> Result<String> {
    let (sample, knobs) = (Sensors::of(chip)?.sample(), Knobs::of(chip)?);
    let most = knobs.max_clock_mhz().map(|most| format!(", of {most} at most")).unwrap_or_default();
    let changes = match ::clocks::state(chip)? {
        State::Untouched => "Jostle has changed nothing".into(),
        State::InUse => "a run has changed its settings, and is still going".into(),
        State::Kept(Some(lock)) => format!("locked to {lock} until `jostle clocks --restore`"),
        State::Kept(None) => {
            "its persistence mode is changed until `jostle clocks --restore`".into()
        }
        State::Abandoned => {
            "a killed run left its settings changed: run `jostle clocks --restore`".into()
        }
    };
    let lines = [
        sample.sm_clock_mhz.map(|clock| format!("SM clock {clock} MHz{most}")),
        sample.memory_clock_mhz.map(|clock| format!("memory clock {clock} MHz")),
        sample.power_mw.map(|power| format!("power {:.0} W", f64::from(power) / 1e3)),
        sample.temperature_c.map(|temperature| format!("temperature {temperature} C")),
        Some(sample.throttles().join(", "))
            .filter(|reasons| !reasons.is_empty())
            .map(|reasons| format!("throttled: {reasons}")),
        knobs
            .memory()
            .ok()
            .map(|(free, total)| format!("{} of {} free", show_size(free), show_size(total))),
        knobs.persistence().ok().map(|on| format!("persistence {}", if on { "on" } else { "off" })),
        Some(changes),
    ];
    let details: String = lines.into_iter().flatten().map(|line| format!("  {line}\n")).collect();
    Ok(format!("GPU {}: {}, {}\n{details}", device.ordinal, device.name()?, chip.id))
}

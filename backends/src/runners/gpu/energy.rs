//! The energy that a GPU uses, from NVML's counter.

use std::time::{Duration, Instant};

use nvml_wrapper::Nvml;

use crate::{Error, Failure, Fault};

/// The counter moves in jumps, up to a tenth of a second apart.
const LEAST_TIME: Duration = Duration::from_secs(1);
/// A counter that stands still for this long is broken.
const MOST_TIME: Duration = Duration::from_secs(10);

pub struct Meter {
    nvml: Nvml,
    bus: String,
}

impl Meter {
    /// For the GPU at an address such as `0000:3b:00.0`.
    pub fn new(bus: String) -> Result<Self, Error> {
        // Drivers without their development files have only the versioned name.
        let nvml = Nvml::builder()
            .lib_path("libnvidia-ml.so.1".as_ref())
            .init();
        let meter = nvml
            .map(|nvml| Self { nvml, bus })
            .and_then(|meter| meter.millijoules().map(|_| meter));
        meter.map_err(|cause| {
            Error::Input(format!(
                "`joules` needs NVML, and a GPU of the Volta generation or later: {cause}"
            ))
        })
    }

    /// The mean for one call of `run`, over calls in a row from one jump of the counter to another.
    pub fn joules(&self, run: &mut dyn FnMut() -> Result<(), Failure>) -> Result<f64, Failure> {
        let read = || {
            self.millijoules()
                .map_err(|cause| Fault::Run.because(format!("NVML failed: {cause}")))
        };
        let mut until_a_jump = |least: Duration| {
            let (started, mut last) = (Instant::now(), read()?);
            for runs in 1_u32.. {
                run()?;
                let now = read()?;
                if now != last && started.elapsed() >= least {
                    return Ok((now, runs));
                } else if now == last && started.elapsed() > least + MOST_TIME {
                    break;
                }
                last = now;
            }
            Err(Fault::Run.because("NVML's energy counter does not move"))
        };
        let (before, _) = until_a_jump(Duration::ZERO)?;
        let (after, runs) = until_a_jump(LEAST_TIME)?;
        Ok(after.saturating_sub(before) as f64 * 1e-3 / f64::from(runs))
    }

    fn millijoules(&self) -> Result<u64, nvml_wrapper::error::NvmlError> {
        self.nvml
            .device_by_pci_bus_id(self.bus.as_str())?
            .total_energy_consumption()
    }
}

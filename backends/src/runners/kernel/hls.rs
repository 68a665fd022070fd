//! An HLS kernel: Vitis synthesises it for its figures, and simulates it for its answer.

use std::path::{Path, PathBuf};

use super::host::adapter;
use super::plan::{Call, Passed};
use super::{Runner, Unit};
use crate::host::memory::Buffer;
use crate::runners::hls::Target;
use crate::runners::hls::vitis::{self, Component, Driver, Step};
use crate::{BuildDir, Error, Failure, Fault, Measurement, Outcome};

const UNIT: &str = "tune-unit.cpp";
const TESTBENCH: &str = "tune-testbench.cpp";

pub struct Synthesized {
    unit: Unit,
    driver: Driver,
    target: Target,
    /// From `[backend.hls]`.
    flags: Vec<String>,
    loaded: Option<(PathBuf, Call)>,
}

impl Synthesized {
    pub fn new(unit: Unit, driver: Driver, target: Target, flags: Vec<String>) -> Self {
        Self {
            unit,
            driver,
            target,
            flags,
            loaded: None,
        }
    }

    fn start(
        &self,
        folder: &Path,
        call: &Call,
        testbench: &[String],
        step: Step,
    ) -> Result<(), Failure> {
        let flags = [self.unit.flags(call), self.flags.clone()].concat();
        if let Some(flag) = flags.iter().find(|flag| flag.contains(char::is_control)) {
            return Err(Fault::Build.because(format!(
                "the compiler argument {flag:?} holds a control character"
            )));
        }
        let component = Component {
            top: &self.unit.entry,
            source: UNIT,
            testbench,
            flags: &flags,
            target: &self.target,
        };
        self.driver.run(folder, &component, &[step])
    }

    fn figures(&self, folder: &Path) -> Outcome {
        let top = &self.unit.entry;
        let report = self.driver.report(folder, top, top)?;
        let mut metrics = vitis::judge(std::slice::from_ref(&report), self.target.limits(1))?;
        let cycles = vitis::worst_cycles(&report, top)?;
        metrics.insert("cycles".into(), cycles);
        Ok(Measurement {
            samples: vec![self.target.seconds(cycles)],
            metrics,
            ..Measurement::default()
        })
    }
}

impl Runner for Synthesized {
    fn build(&self, build_dir: &BuildDir) -> Result<(), Failure> {
        let call = Call::of(build_dir);
        let closing = format!(
            "#ifndef __SYNTHESIS__\n{}#endif\n",
            adapter(&self.unit.entry, &call)
        );
        self.unit
            .write(build_dir, &build_dir.folder.join(UNIT), &closing)?;
        self.start(&build_dir.folder, &call, &[], Step::Synthesize)
    }

    fn load(&mut self, build_dir: &BuildDir) -> Result<(), Failure> {
        self.loaded = Some((build_dir.folder.clone(), Call::of(build_dir)));
        Ok(())
    }

    /// In a folder of its own, so that the reports stay.
    fn run(&mut self, arrays: &mut [Buffer]) -> Result<f64, Failure> {
        let (built, call) = self.loaded.as_ref().expect("`load` comes first");
        let failed = |cause: std::io::Error| {
            Fault::Run.because(format!("cannot pass the arrays to C simulation: {cause}"))
        };
        let folder = tempfile::tempdir_in(built).map_err(failed)?;
        let file = |slot: usize| folder.path().join(format!("argument{slot}"));
        let (mut files, mut sizes) = (Vec::new(), Vec::new());
        for (slot, passed) in call.arguments.iter().enumerate() {
            let bytes = passed.bytes(arrays);
            std::fs::write(file(slot), bytes).map_err(failed)?;
            files.push(serde_json::json!(file(slot).to_string_lossy()).to_string());
            sizes.push(bytes.len().to_string());
        }
        let testbench = include_str!("testbench.cpp")
            .replace("@BYTES@", &sizes.join(", "))
            .replace("@FILES@", &files.join(", "));
        std::fs::write(folder.path().join(TESTBENCH), testbench).map_err(failed)?;
        std::fs::copy(built.join(UNIT), folder.path().join(UNIT)).map_err(failed)?;
        self.start(folder.path(), call, &[TESTBENCH.into()], Step::Simulate)?;
        for (slot, passed) in call.arguments.iter().enumerate() {
            if let Passed::Pointer(place) = passed {
                let read = |mut file: std::fs::File| {
                    std::io::Read::read_exact(&mut file, &mut arrays[*place])
                };
                std::fs::File::open(file(slot))
                    .and_then(read)
                    .map_err(failed)?;
            }
        }
        // A simulator's pace is no result.
        Ok(f64::NAN)
    }

    fn reported(&self, build_dir: &BuildDir) -> Option<Outcome> {
        Some(self.figures(&build_dir.folder))
    }

    fn verify(&self) -> Result<(), Error> {
        self.driver.verify()
    }
}

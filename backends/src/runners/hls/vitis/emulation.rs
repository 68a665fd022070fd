//! Hardware emulation: a host program runs the linked kernels' RTL through XRT.

use std::path::Path;
use std::process::Command;

use walkdir::WalkDir;

use super::{Driver, LINK_DEADLINE, SYNTHESIS_DEADLINE};
use crate::runners::hls::Target;
use crate::{Failure, Fault};

/// The simulator keeps its files, the profile among them, only in a debug mode.
const SETTINGS: &str = "[Emulation]\ndebug_mode=batch\n";
/// It is some folders down in `.run`, beside the host program.
const PROFILE: &str = "profile_kernels.csv";
/// What the self-test says of a result that it refuses.
const REFUSAL: &str = "the tuned kernel";

impl Driver {
    /// Runs a design's self-test, which is in `folder` and makes a single run, on the emulated card.
    pub fn emulate(&self, folder: &Path, target: &Target, test: &str) -> Result<(), Failure> {
        let mut describe = self.command("emconfigutil")?;
        describe.args(["--platform", &target.platform]);
        self.start(&mut describe, folder, SYNTHESIS_DEADLINE)
            .map_err(|failure| Fault::Build.blameless(failure.log))?;
        std::fs::write(folder.join("xrt.ini"), SETTINGS)
            .map_err(|cause| Fault::Build.blameless(format!("cannot write xrt.ini: {cause}")))?;
        let mut command = Command::new(folder.join(test));
        command.env("XCL_EMULATION_MODE", "hw_emu");
        let finished = self.finish(&mut command, folder, LINK_DEADLINE)?;
        match finished.succeeded() {
            true => Ok(()),
            false if finished.stderr.contains(REFUSAL) => Err(Fault::Wrong.because(finished.log())),
            false => Err(Fault::Run.blameless(format!("the emulation failed: {}", finished.log()))),
        }
    }

    /// The kernel that ran for longest in the emulation, and its seconds.
    pub fn emulated(&self, folder: &Path) -> Result<(String, f64), Failure> {
        let mut files = WalkDir::new(folder.join(".run")).into_iter().flatten();
        let profile = files.find(|file| file.file_name() == PROFILE);
        let text = profile.and_then(|file| std::fs::read_to_string(file.path()).ok());
        text.as_deref().and_then(busiest).ok_or_else(|| {
            Fault::Run.blameless(format!("the emulation left no running time in {PROFILE}"))
        })
    }
}

/// From the first table of a profile, which has a row for each kernel's instance.
fn busiest(profile: &str) -> Option<(String, f64)> {
    let mut lines = profile.lines().map(str::trim);
    lines.find(|line| line.starts_with("Compute Unit, Running Time (us)"))?;
    let row = |row: &str| {
        let mut cells = row.split(',').map(str::trim);
        let kernel = cells.next()?.strip_suffix("_1")?.to_owned();
        Some((kernel, cells.next()?.parse::<f64>().ok()? * 1e-6))
    };
    let rows = lines.take_while(|line| !line.is_empty()).map(row);
    let rows = rows.collect::<Option<Vec<_>>>()?.into_iter();
    rows.max_by(|a, b| a.1.total_cmp(&b.1))
        .filter(|row| row.1 > 0.0)
}

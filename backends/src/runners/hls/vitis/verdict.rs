//! Whose fault a failed run of Vitis is. It has one exit status for all, so only its messages tell.

use std::os::unix::process::ExitStatusExt;

use crate::host::process::{Finished, excerpt};
use crate::{Failure, Fault};

/// The test bench has compared the results, in C simulation or after co-simulation, and refused them.
const WRONG: [&str; 3] = [
    "'csim_design' failed: nonzero return value",
    "[COSIM 212-361]",
    "C TB post check failed",
];
const DEADLOCK: [&str; 2] = ["[HLS 200-742]", "DEADLOCK DETECTED"];
/// It cannot be placed, routed or brought up to its clock.
const INFEASIBLE: [&str; 6] = [
    "[Place 30-",
    "[Route 35-",
    "[VPL UTLZ-",
    "[VPL 30-",
    "[VPL 35-",
    "[VPL 101-2]",
];
/// The simulator or the installation has failed. Co-simulation prints its line of FAIL for these too.
const TOOL: [&str; 5] = [
    "[COSIM 212-",
    "[XSIM 43-",
    "is not installed",
    "No valid platform was found",
    "Unable to find platform",
];
/// Anywhere in the output.
const MACHINE: [&str; 5] = [
    "No space left on device",
    "Disk quota exceeded",
    "Cannot allocate memory",
    "std::bad_alloc",
    "Abnormal program termination",
];
/// Vitis's programs are shell scripts, which give this status when the program inside is killed.
const KILLED: i32 = 128 + libc::SIGKILL;

/// `None` if all went well.
pub fn failure(finished: &Finished) -> Option<Failure> {
    // Some releases exit with 0 after an error.
    let errors = lines(finished).filter(|line| line.starts_with("ERROR:"));
    let errors = Vec::from_iter(errors).join("\n");
    if finished.succeeded() && errors.is_empty() {
        return None;
    }
    let says = |words: &[&str]| words.iter().any(|word| errors.contains(word));
    let shows =
        |words: &[&str]| lines(finished).any(|line| words.iter().any(|it| line.contains(it)));
    let was_killed = finished
        .status
        .is_some_and(|status| status.signal().is_some() || status.code() == Some(KILLED));
    let log = format!("{}\n{}", excerpt(&errors), finished.log());
    let log = log.trim_start();
    Some(match () {
        _ if was_killed || shows(&MACHINE) => Fault::Build.blameless(log),
        _ if shows(&DEADLOCK) => Fault::Run.because(log),
        _ if says(&WRONG) => Fault::Wrong.because(log),
        _ if says(&INFEASIBLE) => Fault::Infeasible.because(log),
        _ if says(&TOOL) => Fault::Build.blameless(log),
        _ => Fault::Build.because(log),
    })
}

/// The line in which it says that it has no licence.
pub fn about_licence(finished: &Finished) -> Option<&str> {
    lines(finished)
        .map(str::trim)
        .find(|line| is_about_licence(line))
}

fn lines(finished: &Finished) -> impl Iterator<Item = &str> {
    finished.stdout.lines().chain(finished.stderr.lines())
}

fn is_about_licence(line: &str) -> bool {
    let line = line.to_lowercase();
    let mut words = line
        .split_whitespace()
        .map(|word| word.trim_matches(|c: char| !c.is_alphanumeric()));
    words.any(|word| ["license", "licence", "licenses", "licensing"].contains(&word))
        && ["error", "fail", "not found", "no valid", "expired"]
            .iter()
            .any(|word| line.contains(word))
}

//! The facts in a result's key that the store itself has to understand.

use spaces::SpaceFile;

use crate::Facts;

/// Tells one program from another of the same name.
pub const PROGRAM: &str = "program";
/// How a `[kernel]` or `[command]` asks to be checked.
pub const REFERENCE: &str = "reference";
/// Says that the baseline is the user's own function.
pub const BASELINE: &str = "baseline";
/// The value of `--tolerance`.
pub const TOLERANCE: &str = "tolerance";
/// The relative and absolute tolerances that a `[kernel]` sets for itself.
pub const OWN_TOLERANCE: &str = "kernel's tolerance";
/// The version of the rules that gave the verdicts.
pub const CHECK_RULES: &str = "check rules";
/// The version of the rules that gave the times.
pub const TIMING_RULES: &str = "timing rules";
/// Sets aside trials whose code, or whose build's files, have since changed. It says when that was found.
pub const SUPERSEDED: &str = "superseded";

/// [`PROGRAM`], and where there are any, [`REFERENCE`], [`BASELINE`] and [`OWN_TOLERANCE`].
pub fn facts_of(file: &SpaceFile) -> Facts {
    let identity = file.identity();
    let texts = [
        (PROGRAM, Some(identity.program)),
        (REFERENCE, identity.reference),
    ];
    let hashed = |(name, text): (&str, Option<String>)| {
        let hash = blake3::hash(text?.as_bytes()).to_hex();
        Some((name.to_owned(), hash[..32].to_owned()))
    };
    let own = file
        .kernel()
        .map(|kernel| [kernel.tolerance, kernel.absolute_tolerance]);
    let own = own
        .filter(|own| *own != [None, None])
        .map(|own| (OWN_TOLERANCE.to_owned(), serde_json::json!(own).to_string()));
    let loops = file.program().and_then(|program| program.loops.as_ref());
    let baseline = loops.map(|_| (BASELINE.to_owned(), "the original".to_owned()));
    texts
        .into_iter()
        .filter_map(hashed)
        .chain(own)
        .chain(baseline)
        .collect()
}

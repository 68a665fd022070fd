//! Hashes the generators' sources, so that results from other generated code are never reused.

use std::error::Error;

/// Each variable, and the folders that it covers.
const FINGERPRINTS: &[(&str, &[&str])] = &[
    (
        "GPU_GENERATOR_FINGERPRINT",
        &["src/ir", "src/graph", "src/gpu"],
    ),
    (
        "GENERATOR_FINGERPRINT",
        &["src/ir", "src/graph", "src/cpu/generator"],
    ),
    ("JOB_FINGERPRINT", &["src/mpi", "src/job"]),
    ("HLS_FINGERPRINT", &["src/ir", "src/graph", "src/hls"]),
    ("SUNWAY_FINGERPRINT", &["src/sunway"]),
];

fn main() -> Result<(), Box<dyn Error>> {
    for (variable, folders) in FINGERPRINTS {
        let mut hasher = blake3::Hasher::new();
        for folder in *folders {
            println!("cargo::rerun-if-changed={folder}");
            for entry in walkdir::WalkDir::new(folder).sort_by_file_name() {
                let entry = entry?;
                if entry.file_type().is_file() {
                    hasher.update(&std::fs::read(entry.path())?);
                }
            }
        }
        println!(
            "cargo::rustc-env={variable}={}",
            &hasher.finalize().to_hex()[..16]
        );
    }
    Ok(())
}

//! Hashes the generator's sources, so that results from other generated code are never reused.

use std::error::Error;

fn main() -> Result<(), Box<dyn Error>> {
    let mut hasher = blake3::Hasher::new();
    for folder in ["src/ir", "src/graph", "src/cpu/generator"] {
        println!("cargo::rerun-if-changed={folder}");
        for entry in walkdir::WalkDir::new(folder).sort_by_file_name() {
            let entry = entry?;
            if entry.file_type().is_file() {
                hasher.update(&std::fs::read(entry.path())?);
            }
        }
    }
    println!(
        "cargo::rustc-env=GENERATOR_FINGERPRINT={}",
        &hasher.finalize().to_hex()[..16]
    );
    Ok(())
}

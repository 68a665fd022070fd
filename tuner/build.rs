//! Names the sources that a worker is made of, so that a tuner can tell one of another build.

use walkdir::WalkDir;

const FOLDERS: [&str; 3] = ["src/worker", "../backends/src", "../spaces/src"];

fn main() -> std::io::Result<()> {
    let mut hasher = blake3::Hasher::new();
    for folder in FOLDERS {
        println!("cargo::rerun-if-changed={folder}");
        for entry in WalkDir::new(folder).sort_by_file_name() {
            let entry = entry?;
            if entry.file_type().is_file() {
                hasher.update(&std::fs::read(entry.path())?);
            }
        }
    }
    println!(
        "cargo::rustc-env=TUNE_SOURCES={}",
        &hasher.finalize().to_hex()[..12]
    );
    Ok(())
}

//! Rebuilds the crate when a bundled example is added or changed.

fn main() {
    println!("cargo::rerun-if-changed=examples");
}

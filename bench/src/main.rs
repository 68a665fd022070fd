//! Comparisons of `tune` with its peers.

fn main() {}

//! Tests of the crate through its public items.

mod files;

use std::path::Path;

use tune_spaces::{Error, SpaceFile};

fn parse(text: &str) -> Result<SpaceFile, Error> {
    SpaceFile::parse(Path::new("test.toml"), text, &[])
}

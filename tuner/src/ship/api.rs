//! An exported library, as other languages need to know it.

use backends::{Build, Linkage};
use codegen::abi::Abi;
use spaces::SpaceFile;
use spaces::program::Program;

pub struct Api<'a> {
    pub name: &'a str,
    pub program: &'a Program,
    pub abi: &'a Abi,
    pub build: &'a Build,
    /// One for each combination of sizes that it serves, the default first.
    pub variants: &'a [&'a SpaceFile],
}

impl<'a> Api<'a> {
    pub fn new(Linkage { abi, build, .. }: &'a Linkage, variants: &'a [&'a SpaceFile]) -> Self {
        Self {
            name: abi.name(),
            program: &abi.program,
            abi,
            build,
            variants,
        }
    }
}

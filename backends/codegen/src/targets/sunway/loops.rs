//! A loop program on a core group's host core, with its loops as they stand. The compute cores stay idle.

use spaces::Config;
use spaces::program::Program;

use super::cost::CYCLES_PER_SECOND;
use crate::abi::{Abi, original};
use crate::catalogue::Catalogue;
use crate::ir::Lowered;
use crate::loops::lower::plain;
use crate::loops::{LoopAnalysis, describe};
use crate::{Estimate, Generator, Library, Refusal};

/// For each operation or access. It is a guess, and knows nothing of the caches.
const CYCLES: f64 = 2.0;

/// The one kernel of a loop program.
pub struct SunwayLoopGenerator {
    program: Program,
    catalogue: Catalogue,
    guesses: [Config; 1],
}

impl SunwayLoopGenerator {
    pub fn new(program: &Program) -> Self {
        Self {
            program: program.clone(),
            catalogue: Catalogue::default(),
            guesses: Default::default(),
        }
    }
}

impl Generator for SunwayLoopGenerator {
    type Code = Library;

    fn catalogue(&self) -> &Catalogue {
        &self.catalogue
    }

    fn check(&self, config: &Config) -> Result<(), Refusal> {
        self.catalogue.check_all(config)
    }

    fn guesses(&self) -> &[Config] {
        &self.guesses
    }

    fn estimate(&self, _: &Config) -> Option<Estimate> {
        let mut operations = 1.0;
        for site in self.program.sites() {
            site.store.value.walk(&mut |part| {
                operations += if part.reads_data() {
                    site.executions()
                } else {
                    0.0
                };
            });
            operations += site.executions();
        }
        Some(Estimate::new(
            operations * CYCLES / CYCLES_PER_SECOND,
            Vec::new(),
        ))
    }

    fn explain(&self, _: &Config) -> Result<String, Refusal> {
        let loops = describe::loops(&self.program);
        Ok(format!(
            "{loops}\nThe host core runs them as they stand. The compute cores are not used.\n"
        ))
    }

    fn lower(&self, _: &Config) -> Result<Box<dyn Lowered>, Refusal> {
        let (analysis, names) = (
            LoopAnalysis::new(&self.program),
            Abi::names(&self.program, []),
        );
        Ok(Box::new(plain::module(&analysis, names).0))
    }

    fn generate(&self, config: &Config) -> Result<Library, Refusal> {
        self.check(config)?;
        Ok(plain::portable(
            &self.program,
            format!("{}_host.c", self.program.name),
        ))
    }

    fn plain(&self) -> Result<Library, Refusal> {
        Ok(original(&self.program))
    }
}

//! A kernel as a project of its own, which builds on a Sunway machine or with the emulator.

use codegen::abi::{add_drop_in, fill};
use codegen::targets::sunway::{SunwayGenerator, shared_ldm};
use codegen::{Generator, Library};
use spaces::Config;

use super::site;
use crate::export::{SelfTest, make_words, original_rules};
use crate::program_plan::Packager;
use crate::runners::job::Site;
use crate::{Build, Candidate, Export, Problem, Refusal};

pub struct SunwayPackager {
    pub problem: Problem,
    pub ranks: u32,
    pub site: Site,
}

impl<G: Generator<Code = Library>> Packager<G> for SunwayPackager {
    fn candidate(&self, _: &G, library: Library) -> Result<Candidate, Refusal> {
        Ok(library.into())
    }

    fn project(&self, generator: &G, config: &Config) -> Result<Export, Refusal> {
        let (file, mut library) = (&self.problem.file, generator.generate(config)?);
        add_drop_in(&mut library);
        let test = SelfTest::new(file, library.abi.residence);
        let mut more =
            test.files(|reference| Ok(SunwayGenerator::new(reference)?.plain()?.files))?;
        // The emulator's headers must not hide the real ones, so the Makefile gives them their names.
        more.extend(
            site::EMULATOR.map(|(name, text)| (format!("emulated-{name}"), text.to_owned())),
        );
        more.extend([
            shared_ldm(),
            ("Makefile".to_owned(), self.makefile(&library)),
        ]);
        let build = Build::Make {
            is_static: !self.problem.options.emulate,
            is_loadable: false,
        };
        Ok(Export::of_library(file, config, library, more, build))
    }
}

impl SunwayPackager {
    fn makefile(&self, library: &Library) -> String {
        let (file, is_emulated) = (&self.problem.file, self.problem.options.emulate);
        let real = site::hardware(&file.backend("sunway"), self.ranks, None);
        let emulated = if is_emulated {
            self.site.clone()
        } else {
            site::usual_emulator(self.ranks)
        };
        let values = [
            ("NAME", file.name.as_str()),
            ("ORIGINALS", &original_rules(library, "$(HOST)")),
            ("EMULATE", if is_emulated { "1" } else { "0" }),
            ("CC", &make_words(&emulated.host)),
            ("MPIRUN", &make_words(&emulated.launcher)),
            ("HOST", &make_words(&real.host)),
            ("SLAVE", &make_words(&real.slave)),
            ("LINK", &make_words(&real.link)),
            (
                "AR",
                &make_words(&[site::Compiler::of(&file.backend("sunway")).archiver()]),
            ),
            ("LIBRARIES", &make_words(&real.libraries)),
            ("BSUB", &make_words(&real.launcher)),
        ];
        fill(include_str!("runtime/Makefile"), &values)
    }
}

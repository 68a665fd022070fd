//! A kernel as a project of its own: source, Makefile and self-test.

use codegen::abi::{USERS_FILE, add_drop_in, fill};
use codegen::targets::cpu::{CpuGenerator, Machine, dynamic_kernel};
use codegen::{Generator, Library, add_missing};
use spaces::program::{DynamicSize, Program};
use spaces::{Config, Override, SpaceFile};

use crate::backend::FIXED_SIZES;
use crate::export::{SelfTest, make_words, original_rules};
use crate::host::toolchain::{Toolchain, flag_for_users_file};
use crate::program_plan::Packager;
use crate::{Build, Candidate, Export, Files, Refusal};

pub struct CpuPackager {
    pub file: SpaceFile,
    pub machine: Machine,
    pub toolchain: Toolchain,
    /// On several ranks, what starts them.
    pub launcher: Option<Vec<String>>,
}

impl<G: Generator<Code = Library>> Packager<G> for CpuPackager {
    fn candidate(&self, _: &G, library: Library) -> Result<Candidate, Refusal> {
        Ok(library.into())
    }

    fn project(&self, generator: &G, config: &Config) -> Result<Export, Refusal> {
        self.export(config, generator.generate(config)?, "")
    }

    /// A second self-test takes other sizes, and its plain loops have them compiled in.
    fn dynamic_project(
        &self,
        tuned: &Config,
        program: &Program,
    ) -> Result<(Export, Config), Refusal> {
        if self.launcher.is_some() {
            return Err(Refusal(FIXED_SIZES.into()));
        }
        let (library, config) = dynamic_kernel(program, &self.machine, tuned)?;
        let sizes = &program.dynamic.as_ref().expect("it has such sizes").sizes;
        let (other, name) = (other_sizes(&self.file, sizes), &program.name);
        let member = |size: &DynamicSize| format!(".{} = {}", size.name, other.sizes[&size.name]);
        let members = Vec::from_iter(sizes.iter().map(member)).join(", ");
        let test = SelfTest {
            stem: &format!("{name}_resized"),
            options: &format!("&({name}_options){{{members}}}"),
            ..SelfTest::new(&other, library.abi.residence)
        };
        let mut export = self.export(&config, library, include_str!("runtime/resized.mk"))?;
        add_missing(
            &mut export.files,
            test.files(|reference| self.plain(reference))?,
        );
        if let Some(linkage) = &mut export.linkage {
            linkage.tests.push(test.stem.to_owned());
        }
        Ok((export, config))
    }
}

impl CpuPackager {
    fn plain(&self, program: &Program) -> Result<Files, Refusal> {
        Ok(CpuGenerator::new(program, &self.machine)?.plain()?.files)
    }

    /// `rules` end the Makefile.
    fn export(
        &self,
        config: &Config,
        mut library: Library,
        rules: &str,
    ) -> Result<Export, Refusal> {
        add_drop_in(&mut library);
        let Toolchain { command, flags, .. } = self.toolchain.clone();
        let names = library.files.iter().map(|file| file.0.clone());
        let sources = Vec::from_iter(names.filter(|name| name.ends_with(".c")));
        let (launcher, launch) = match &self.launcher {
            Some(words) => (format!("\nLAUNCH = {}", make_words(words)), "$(LAUNCH) "),
            None => (String::new(), ""),
        };
        let tools = format!(
            "CC = {}\nCFLAGS = {}{launcher}",
            make_words(&command),
            make_words(&flags)
        );
        let ours = sources.iter().filter(|name| !name.ends_with(USERS_FILE));
        let compiler = format!(
            "$(CC) $(CFLAGS) {}",
            flag_for_users_file(&flags).unwrap_or_default()
        );
        let values = [
            ("ORIGINALS", &original_rules(&library, &compiler)[..]),
            ("NAME", library.abi.name()),
            ("TOOLCHAIN", &tools),
            ("SOURCES", &Vec::from_iter(ours.cloned()).join(" ")),
            ("LAUNCH", launch),
        ];
        let makefile = fill(
            &(include_str!("runtime/Makefile").to_owned() + rules),
            &values,
        );
        let mut more = SelfTest::new(&self.file, library.abi.residence)
            .files(|reference| self.plain(reference))?;
        more.push(("Makefile".to_owned(), makefile));
        let build = match self.launcher {
            Some(_) => Build::Make {
                is_static: false,
                is_loadable: false,
            },
            None => Build::Compiler {
                command,
                flags,
                sources,
            },
        };
        Ok(Export::of_library(&self.file, config, library, more, build))
    }
}

/// The file at odd and unequal sizes, each changed if the file allows it.
fn other_sizes(file: &SpaceFile, sizes: &[DynamicSize]) -> SpaceFile {
    sizes
        .iter()
        .zip(0..)
        .fold(file.clone(), |file, (size, place)| {
            let wishes = [
                ((size.tuned / 3) | 1) + 2 * place,
                size.tuned + 1,
                size.tuned - 1,
            ];
            let allowed =
                |wish: &i64| *wish != size.tuned && (size.least..=size.most).contains(wish);
            let resized = |wish| file.resized([Override::new(&size.name, wish)]).ok();
            wishes
                .into_iter()
                .filter(allowed)
                .find_map(resized)
                .unwrap_or(file)
        })
}

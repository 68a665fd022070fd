//! GPU kernels as a candidate, or as a project of their own with host code, Makefile and self-test.

use codegen::abi::{add_drop_in, fill};
use codegen::targets::gpu::launch_plan::LaunchPlan;
use codegen::targets::gpu::{
    DEVICE_HEADER, GpuGenerator, Kernels, Language, Profile, host, kernel_file,
};
use codegen::{Generator, Library, add_missing};
use spaces::program::Program;
use spaces::{Config, SpaceFile};

use crate::export::{SelfTest, make_words, original_rules};
use crate::program_plan::Packager;
use crate::{Build, BuildDir, Candidate, Export, Refusal};

/// The file of a candidate that holds its launch plan.
const LAUNCHES: &str = "launches.json";

pub struct GpuPackager {
    pub file: SpaceFile,
    pub profile: Profile,
    /// The user's, and for CUDA the architecture.
    pub flags: Vec<String>,
}

/// The kernels' file comes first. A worker launches them itself, so there is no host code.
pub fn candidate(
    program: &Program,
    language: Language,
    Kernels {
        source,
        launch_plan,
    }: Kernels,
) -> Candidate {
    let files = vec![
        (kernel_file(program, language), source),
        (DEVICE_HEADER.0.to_owned(), DEVICE_HEADER.1.to_owned()),
        (
            LAUNCHES.to_owned(),
            serde_json::json!(launch_plan).to_string(),
        ),
    ];
    Candidate::new(files, launch_plan.extra_bytes())
}

pub fn launch_plan_of(build_dir: &BuildDir) -> LaunchPlan {
    build_dir.candidate.record(LAUNCHES)
}

impl GpuPackager {
    fn program(&self) -> &Program {
        self.file.program().expect("the plan needed one")
    }

    fn library(&self, program: &Program, kernels: Kernels) -> Library {
        let language = self.profile.language;
        let mut library = host(program, language, &kernels.launch_plan, &self.flags);
        library
            .files
            .push((kernel_file(program, language), kernels.source));
        add_missing(&mut library.files, [DEVICE_HEADER]);
        library
    }
}

impl<G: Generator<Code = Kernels>> Packager<G> for GpuPackager {
    fn candidate(&self, _: &G, kernels: Kernels) -> Result<Candidate, Refusal> {
        Ok(candidate(self.program(), self.profile.language, kernels))
    }

    fn project(&self, generator: &G, config: &Config) -> Result<Export, Refusal> {
        let kernels = generator.generate(config)?;
        let template = match self.profile.language {
            Language::Cuda => include_str!("runtime/Makefile.cuda"),
            Language::OpenCl => include_str!("runtime/Makefile.opencl"),
        };
        let flags = format!(
            "FLAGS = {}",
            make_words(&[&kernels.launch_plan.flags[..], &self.flags].concat())
        );
        let mut library = self.library(self.program(), kernels);
        add_drop_in(&mut library);
        let values = [
            ("NAME", self.file.name.as_str()),
            ("FLAGS", &flags),
            ("ORIGINALS", &original_rules(&library, "$(CC) -O3 -fPIC")),
        ];
        let makefile = fill(template, &values);
        let mut more = SelfTest::new(&self.file, library.abi.residence).files(|reference| {
            let plain = GpuGenerator::new(reference, &self.profile)?;
            Ok(self.library(reference, plain.plain()?).files)
        })?;
        more.push(("Makefile".to_owned(), makefile));
        let build = Build::Make {
            is_static: false,
            is_loadable: true,
        };
        Ok(Export::of_library(&self.file, config, library, more, build))
    }
}

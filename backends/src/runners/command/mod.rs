//! The `command` backend: any generator, compiler and program, driven by the user's own commands.

mod metric;
mod session;

use std::sync::Arc;

use spaces::{Commands, Config, Knob, SpaceFile, Template, Workload};

use self::session::CommandSession;
use crate::Reads;
use crate::host::device_lock::Claim;
use crate::host::processor;
use crate::host::reads;
use crate::host::sources::{Sources, hash_file};
use crate::{
    Backend, Candidate, Capabilities, Device, Error, Evidence, Export, Features, Finding, Plan,
    Problem, Refusal, Session, fingerprint,
};

/// A candidate's only file. Commands are filled in where they run.
const CONFIG: &str = "config.json";

/// Whatever the commands run on.
pub struct Command;

fn commands_of(file: &SpaceFile) -> Result<&Commands, Error> {
    match &file.workload {
        Workload::Command(commands) => Ok(commands),
        _ => Err(Error::Input("the command backend needs a [command]".into())),
    }
}

impl Backend for Command {
    fn name(&self) -> &'static str {
        "command"
    }

    fn doctor(&self, _: Option<&str>) -> Vec<Finding> {
        vec![Finding::of("device", Ok(processor::name()))]
    }

    fn features(&self) -> Features {
        Features::default()
    }

    fn settings(&self) -> &'static [&'static str] {
        &["compiler", "flags", "device"]
    }

    fn probe(&self, problem: &Problem) -> Result<Device, Error> {
        let commands = commands_of(&problem.file)?;
        problem.refuse_emulation(self.name())?;
        // A program that is not found fails its trials, which say so.
        let tools = commands.build.iter().filter_map(|step| {
            let name = step[0].as_literal().filter(|name| !name.contains('/'))?;
            hash_file(&which::which(name).ok()?).ok()
        });
        let facts = [
            ("source", Sources::read(&commands.sources)?.fingerprint()),
            ("build tools", fingerprint(&Vec::from_iter(tools))),
        ];
        let threads = processor::threads();
        Ok(Device {
            name: processor::name(),
            evidence: Evidence::Measured,
            facts: facts.map(|(name, text)| (name.to_owned(), text)).into(),
            limits: vec![("max_threads".into(), threads as i64)],
            capabilities: Capabilities {
                parallel_builds: processor::parallel_builds(),
                batch: if commands.exclusive { 1 } else { threads },
            },
            details: serde_json::Value::Null,
        })
    }

    fn plan(&self, problem: &Problem, _: &Device) -> Result<Arc<dyn Plan>, Error> {
        Ok(Arc::new(CommandPlan {
            commands: commands_of(&problem.file)?.clone(),
            file: problem.file.clone(),
        }))
    }

    fn claim(&self, problem: &Problem) -> Claim {
        match commands_of(&problem.file) {
            Ok(commands) if !commands.exclusive => Claim::Nothing,
            _ => Claim::Processor,
        }
    }

    fn open(&self, problem: &Problem, _: &Device) -> Result<Box<dyn Session>, Error> {
        Ok(Box::new(CommandSession::new(
            problem,
            commands_of(&problem.file)?,
        )?))
    }
}

struct CommandPlan {
    file: SpaceFile,
    commands: Commands,
}

/// Arguments as a shell would need them. For people and exported scripts: `tune` runs no such text.
fn quoted(words: &[String]) -> String {
    shlex::try_join(words.iter().map(String::as_str)).unwrap_or_else(|_| format!("{words:?}"))
}

impl Plan for CommandPlan {
    fn knobs(&self) -> Vec<Knob> {
        Vec::new()
    }

    fn check(&self, _: &Config) -> Result<(), Refusal> {
        Ok(())
    }

    fn guesses(&self) -> Vec<Config> {
        Vec::new()
    }

    fn explain(&self, config: &Config) -> Result<String, Refusal> {
        let (names, commands) = (self.file.names(config), &self.commands);
        let variables = commands.env.iter().map(|(name, value)| {
            vec![
                "export".into(),
                format!("{name}={}", value.expand(&names).join(" ")),
            ]
        });
        let steps = commands.build.iter().chain([&commands.run]);
        let lines: Vec<_> = variables
            .chain(steps.map(|step| Template::expand_all(step, &names)))
            .collect();
        if lines.iter().flatten().any(|word| word.contains('\0')) {
            return Err(Refusal("no argument can hold a NUL character".into()));
        }
        Ok(lines.iter().map(|words| quoted(words) + "\n").collect())
    }

    fn generate(&self, config: &Config) -> Result<Candidate, Refusal> {
        Ok(Candidate {
            aids: Vec::new(),
            files: vec![(CONFIG.into(), format!("{:#}\n", serde_json::json!(config)))],
            extra_bytes: 0,
        })
    }

    fn named_files(&self, config: &Config) -> Reads {
        let (names, commands) = (self.file.names(config), &self.commands);
        let steps = commands
            .build
            .iter()
            .chain([&commands.run])
            .chain(&commands.check);
        let mut words = Vec::from_iter(steps.flat_map(|step| Template::expand_all(step, &names)));
        words.extend(
            commands
                .env
                .iter()
                .flat_map(|(_, value)| value.expand(&names)),
        );
        let path = std::path::absolute(&self.file.path).unwrap_or_default();
        reads::named_in(
            &Vec::from_iter(words.iter().map(String::as_str)),
            path.parent().unwrap_or(&path),
        )
    }

    fn baseline(&self) -> Option<Candidate> {
        None
    }

    fn export(&self, config: &Config) -> Result<Export, Refusal> {
        let script = format!(
            "#!/bin/sh\n# Builds and runs the tuned configuration in the current folder.\nset -e\n{}",
            self.explain(config)?
        );
        Ok([
            self.generate(config)?.files,
            vec![("run.sh".into(), script)],
        ]
        .concat()
        .into())
    }
}

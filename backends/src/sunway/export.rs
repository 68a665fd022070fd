//! A kernel as a project of its own, which builds on a Sunway machine or with the emulator.

use spaces::Config;

use super::generator::{self, Generator, shared_ldm};
use super::plan::SunwayPlan;
use super::site;
use crate::check::self_test;
use crate::export::{add_missing, heading, make_words, references};
use crate::{Files, mpi};

pub(super) fn project(
    plan: &SunwayPlan,
    config: &Config,
    mut files: Files,
) -> Result<Files, String> {
    let file = &plan.problem.file;
    let program = file.program().expect("a plan has a program");
    let name = &program.name;
    for (_, text) in files.iter_mut().filter(|(name, _)| name.ends_with(".c")) {
        text.insert_str(0, &heading(file, config));
    }
    for reference in references(program, name) {
        let plain = Generator::new(&reference)?;
        let kernel = generator::kernel(&plain.schedule(&plain.plain())?);
        add_missing(&mut files, kernel.files);
    }
    // The emulator's headers must not hide the real ones, so the Makefile gives them their names.
    let emulator = site::EMULATOR.map(|(name, text)| (format!("emulated-{name}"), text.to_owned()));
    files.extend(emulator.into_iter().chain([shared_ldm()]));
    let test = if plan.ranks > 1 {
        mpi::emit::self_test
    } else {
        self_test
    };
    files.extend(test(program, &file.arguments));
    files.push(("Makefile".to_owned(), makefile(plan, name)));
    Ok(files)
}

fn makefile(plan: &SunwayPlan, name: &str) -> String {
    let (file, is_emulated) = (&plan.problem.file, plan.problem.options.emulate);
    let real = site::hardware(&file.backend("sunway"), plan.ranks, None);
    let emulated = if is_emulated {
        plan.site.clone()
    } else {
        site::usual_emulator(plan.ranks)
    };
    let fields = [
        ("@NAME@", name.to_owned()),
        ("@EMULATE@", u8::from(is_emulated).to_string()),
        ("@CC@", make_words(&emulated.host)),
        ("@MPIRUN@", make_words(&emulated.launcher)),
        ("@HOST@", make_words(&real.host)),
        ("@SLAVE@", make_words(&real.slave)),
        ("@LINK@", make_words(&real.link)),
        ("@LIBRARIES@", make_words(&real.libraries)),
        ("@BSUB@", make_words(&real.launcher)),
    ];
    // In one pass, so that nothing of the user's is taken for a field.
    let field = regex::Regex::new("@[A-Z]+@").expect("the pattern is valid");
    let value = |found: &regex::Captures| {
        fields
            .iter()
            .find(|field| field.0 == &found[0])
            .map_or("", |field| &field.1)
            .to_owned()
    };
    field
        .replace_all(include_str!("runtime/Makefile"), value)
        .into_owned()
}

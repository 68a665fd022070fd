//! The winners of several sizes in one library, behind the interface of a single one.

use backends::{Files, make_words};
use spaces::program::Role;
use spaces::{Config, SpaceFile, Workload};

use super::api::Api;
use super::{Names, bind, fill};
use crate::error::{Error, Result};
use crate::output::assignments;
use crate::recall::Context;

/// The first is the default. All are one program on one device.
pub fn bundle(variants: &[(Context, Config)]) -> Result<Files> {
    let task = variants[0].0.task()?;
    let unfit = || {
        Error::Input("a bundle needs a [program] on the cpu backend, with one rank; --lookup serves the others".into())
    };
    if task.backend != "cpu" || task.file.program().is_none() {
        return Err(unfit());
    }
    let (mut files, mut kernels, mut originals) = (Files::new(), Vec::new(), Vec::new());
    for (number, (context, config)) in variants.iter().enumerate() {
        let mut file = context.file()?;
        originals.push(file.clone());
        file.name = format!("{}_{number}", file.name);
        if let Workload::Program(program) = &mut file.workload {
            program.name.clone_from(&file.name);
        }
        kernels.push(file.name.clone());
        let task = context.task_of(file)?;
        let project = task.plan.export(config).map_err(Error::Input)?;
        if Api::read(&task, &[&task.file], &project)?.is_spread {
            return Err(unfit());
        }
        let is_new = |file: &(String, String)| {
            file.0 != "Makefile" && files.iter().all(|(name, _)| *name != file.0)
        };
        files.extend(Vec::from_iter(project.into_iter().filter(is_new)));
    }
    let compiler = |(context, _): &(Context, Config)| backends::cpu::compiler_of(&context.device);
    let Some((command, flags)) = compiler(&variants[0]).filter(|first| {
        variants
            .iter()
            .all(|other| compiler(other).as_ref() == Some(first))
    }) else {
        return Err(Error::Failed("these sizes were tuned with different compilers or flags; tune them alike, or leave some out with --set".into()));
    };
    let originals: Vec<&SpaceFile> = originals.iter().collect();
    let name = task.file.name.as_str();
    let values = [
        ("NAME", name),
        ("CC", &make_words(&command)),
        ("FLAGS", &make_words(&flags)),
        ("KERNELS", &kernels.join(" ")),
    ];
    let makefile = (
        "Makefile".to_owned(),
        fill(include_str!("templates/Makefile"), &values),
    );
    files.splice(
        0..0,
        dispatcher(&originals, &kernels)
            .into_iter()
            .chain([makefile]),
    );
    let api = Api::read(&task, &originals, &files)?;
    bind(&api, &kernels, &mut files)?;
    Ok(files)
}

fn shapes_row(variant: &SpaceFile) -> String {
    let shape = |array: &spaces::Argument| {
        let extents = String::from_iter(array.shape.iter().map(|extent| format!(", {extent}")));
        format!("{{{}{extents}}}", array.shape.len())
    };
    format!(
        "        {{{}}},\n",
        Vec::from_iter(variant.arguments.iter().map(shape)).join(", ")
    )
}

/// `NAME.c` and `NAME.h`.
fn dispatcher(variants: &[&SpaceFile], kernels: &[String]) -> Files {
    let (first, name) = (variants[0], variants[0].name.as_str());
    let program = first.program().expect("a bundle is of a program");
    let mut members = Names::new("threads", false);
    let varies = |size: &&String| {
        variants
            .iter()
            .any(|variant| variant.sizes[*size] != first.sizes[*size])
    };
    let sizes: Vec<_> = first
        .sizes
        .keys()
        .filter(varies)
        .map(|size| (size, members.claim(size)))
        .collect();

    let mut names = Names::new("plan steps tune_refuse noting", false);
    let (mut parameters, mut arguments) = (String::new(), String::new());
    for array in &program.arrays {
        let (own, constant) = (
            names.claim(&array.name),
            if array.role == Role::Input {
                "const "
            } else {
                ""
            },
        );
        parameters += &format!(", {constant}{} *{own}", backends::c_type(array.element));
        arguments += &format!(", {own}");
    }
    if program.steps.is_some() {
        parameters += ", long steps";
        arguments += ", steps";
    }

    let each = |line: &dyn Fn(usize, &str) -> String| -> String {
        kernels
            .iter()
            .enumerate()
            .map(|(number, kernel)| line(number, kernel))
            .collect()
    };
    let choices = each(&|number, kernel| {
        let tests = sizes.iter().map(|(size, member)| {
            format!(
                " && (!wanted.{member} || wanted.{member} == {})",
                variants[number].sizes[*size]
            )
        });
        format!(
            "    if (plan->variant < 0{}) {{\n        plan->variant = {number};\n        plan->inner = {kernel}_create(&({kernel}_options){{.threads = wanted.threads}});\n        noting(!plan->inner, {kernel}_error);\n    }}\n",
            String::from_iter(tests)
        )
    });
    let calls = |function: &str, arguments: &str| {
        each(&|number, kernel| {
            format!(
                "    case {number}: return noting({kernel}_{function}(plan->inner{arguments}), {kernel}_error);\n"
            )
        })
    };
    let (seek_declaration, seek) = match program.steps {
        Some(_) => (
            format!(
                "/* A plan remembers t between runs. This sets it, and returns 0 on success. */\nint {name}_seek({name}_plan *plan, long t);\n\n"
            ),
            format!(
                "int {name}_seek({name}_plan *plan, long t) {{\n    switch (plan ? plan->variant : -1) {{\n{}    }}\n    return tune_refuse(1, \"the plan is NULL\");\n}}\n\n",
                calls("seek", ", t")
            ),
        ),
        None => Default::default(),
    };
    let values = [
        ("NAME", name),
        (
            "LIST",
            &each(&|number, kernel| {
                format!(
                    " *   {}, whose shapes are in {kernel}.h\n",
                    assignments(&variants[number].sizes)
                )
            }),
        ),
        (
            "MEMBERS",
            &String::from_iter(
                sizes
                    .iter()
                    .map(|(_, member)| format!("    long {member};\n")),
            ),
        ),
        ("ARRAYS", &program.arrays.len().to_string()),
        ("SHAPES", &each(&|number, _| shapes_row(variants[number]))),
        ("PARAMETERS", &parameters),
        (
            "INCLUDES",
            &each(&|_, kernel| format!("#include \"{kernel}.h\"\n")),
        ),
        ("CHOICES", &choices),
        ("RUNS", &calls("run", &arguments)),
        ("SEEK_DECLARATION", &seek_declaration),
        ("SEEK", &seek),
        (
            "DESTROYS",
            &each(&|number, kernel| {
                format!("    case {number}: {kernel}_destroy(plan->inner); break;\n")
            }),
        ),
    ];
    vec![
        (
            format!("{name}.c"),
            fill(include_str!("templates/dispatcher.c"), &values),
        ),
        (
            format!("{name}.h"),
            fill(include_str!("templates/dispatcher.h"), &values),
        ),
    ]
}

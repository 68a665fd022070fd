//! What the C compiler makes of a function.

use std::fs::File;
use std::process::Command;

use tempfile::TempDir;
use tune_spaces::program::Element;
use tune_spaces::program::loops::Binding;
use tune_spaces::{HostArray, SpaceFile};

/// Libraries may round their functions differently.
const TOLERANCE: f64 = 1e-14;

pub struct Compiled(TempDir);

fn c_type(element: Element) -> String {
    match element {
        Element::F32 => "float".into(),
        Element::F64 => "double".into(),
        _ => format!(
            "{}_t",
            element.name().replace('i', "int").replace('u', "uint")
        ),
    }
}

impl Compiled {
    /// `source` with a `main` that calls the file's entry. It traps on most undefined behaviour.
    pub fn new(source: &str, file: &SpaceFile) -> Self {
        let entry = &file.program().unwrap().function().original.entry;
        let arguments = entry.parameters.iter().map(|it| match it.binding {
            Binding::Int(n) => n.to_string(),
            Binding::Float(x) => format!("{x:?}"),
            Binding::Scalar(array) => format!("array{array}[0]"),
            Binding::Pointer(array) => format!("(void *)array{array}"),
        });
        let result = entry
            .returns
            .as_ref()
            .map(|it| format!("array{}[0] = ", it.1));
        let call = format!(
            "{}{}({});",
            result.unwrap_or_default(),
            entry.name,
            Vec::from_iter(arguments).join(", ")
        );
        let (mut before, mut after) = (String::new(), String::new());
        for (n, it) in file.arguments.iter().enumerate() {
            before += &format!(
                "static {} array{n}[{}]; fread(array{n}, sizeof array{n}, 1, stdin);\n",
                c_type(it.element),
                it.cells()
            );
            after += &format!("fwrite(array{n}, sizeof array{n}, 1, stdout);\n");
        }
        let folder = TempDir::new().unwrap();
        let text = format!(
            "{source}\n#include <stdint.h>\n#include <stdio.h>\nint main(void) {{\n{before}{call}\n{after}}}\n"
        );
        super::write(folder.path(), "main.c", &text);
        let flags = "-w -ffp-contract=off -fsanitize=undefined,float-cast-overflow -fsanitize-undefined-trap-on-error main.c -o main -lm";
        let built = Command::new("cc")
            .args(flags.split(' '))
            .current_dir(&folder)
            .output()
            .unwrap();
        assert!(
            built.status.success(),
            "{}\n{text}",
            String::from_utf8_lossy(&built.stderr)
        );
        Self(folder)
    }

    /// `None` if it trapped.
    pub fn run(&self, arrays: &[HostArray]) -> Option<Vec<HostArray>> {
        let input = self.0.path().join("input");
        std::fs::write(
            &input,
            Vec::from_iter(arrays.iter().map(HostArray::bytes)).concat(),
        )
        .unwrap();
        let output = Command::new(self.0.path().join("main"))
            .stdin(File::open(input).unwrap())
            .output()
            .unwrap();
        let mut bytes = output.status.success().then_some(&output.stdout[..])?;
        let array = |it: &HostArray| {
            HostArray::from_bytes(
                it.element(),
                it.shape(),
                bytes.split_off(..it.bytes().len()).unwrap(),
            )
        };
        Some(arrays.iter().map(array).collect())
    }
}

/// The first cell in which two runs differ.
pub fn difference(file: &SpaceFile, ours: &[HostArray], theirs: &[HostArray]) -> Option<String> {
    let mut arrays = file.arguments.iter().zip(ours.iter().zip(theirs));
    arrays.find_map(|(argument, (ours, theirs))| {
        let differs = |cell: &usize| match (ours.get(*cell), theirs.get(*cell)) {
            _ if !ours.element().is_float() => ours.integer(*cell) != theirs.integer(*cell),
            (a, b) => {
                !(a == b
                    || a.is_nan() && b.is_nan()
                    || b.is_finite() && (a - b).abs() <= TOLERANCE * b.abs())
            }
        };
        let cell = (0..ours.len()).find(differs)?;
        Some(format!(
            "cell {cell} of {} is {}, and in C {}",
            argument.name,
            ours.get(cell),
            theirs.get(cell)
        ))
    })
}

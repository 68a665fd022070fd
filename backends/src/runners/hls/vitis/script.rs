//! What Vitis is told: a Tcl script, or the same as a configuration file of the unified flow.

use crate::runners::hls::Target;

pub const SOLUTION: &str = "solution";

/// Sources, by their names in one folder.
pub struct Component<'a> {
    pub top: &'a str,
    pub source: &'a str,
    pub testbench: &'a [String],
    /// For the compiler. None holds a control character.
    pub flags: &'a [String],
    pub target: &'a Target,
}

/// One thing that Vitis does with a component.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Simulate,
    Synthesize,
    Cosimulate,
    /// Makes `TOP.xo`, for the linker.
    Package,
}

/// The folder of a top function's Tcl project.
pub fn project(top: &str) -> String {
    format!("{}_project", spaces::identifier(top))
}

impl Component<'_> {
    fn compiler_flags(&self) -> String {
        let words = ["-std=c++14"]
            .into_iter()
            .chain(self.flags.iter().map(String::as_str));
        shlex::try_join(words)
            .expect("control characters were refused")
            .replace("'-std=c++14'", "-std=c++14")
    }

    /// Without the `exit` that has to end a script.
    pub fn tcl(&self, steps: &[Step]) -> String {
        let flags = tcl_word(&self.compiler_flags());
        let mut lines = vec![
            format!("open_project -reset {}", project(self.top)),
            format!("add_files {} -cflags {flags}", self.source),
        ];
        lines.extend(
            self.testbench
                .iter()
                .map(|file| match file.ends_with(".c") {
                    true => format!("add_files -tb {file}"),
                    false => format!("add_files -tb {file} -cflags {flags}"),
                }),
        );
        lines.extend([
            format!("set_top {}", tcl_word(self.top)),
            format!("open_solution -reset {SOLUTION} -flow_target vitis"),
            format!("set_part {}", self.target.part),
            format!("create_clock -period {}", self.target.period()),
        ]);
        lines.extend(steps.iter().map(|step| match step {
            Step::Simulate => "csim_design -O".to_owned(),
            Step::Synthesize => "csynth_design".to_owned(),
            Step::Cosimulate => "cosim_design -O".to_owned(),
            Step::Package => format!("export_design -format xo -output {}.xo", self.top),
        }));
        lines.push("close_project".into());
        lines.join("\n") + "\n"
    }

    pub fn configuration(&self) -> String {
        let mut lines = vec![
            format!("part={}\n\n[hls]", self.target.part),
            format!("clock={}ns", self.target.period()),
            "flow_target=vitis".into(),
            format!("syn.top={}", self.top),
            format!("syn.file={}", self.source),
            format!("syn.cflags={}", self.compiler_flags()),
        ];
        lines.extend(self.testbench.iter().map(|file| format!("tb.file={file}")));
        lines.push("package.output.format=xo".into());
        lines.join("\n") + "\n"
    }
}

/// Text that Tcl takes as one word, and substitutes nothing in.
fn tcl_word(text: &str) -> String {
    if text
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "-_=+./:".contains(c))
    {
        return text.into();
    }
    let escaped = text.chars().flat_map(|c| {
        "\\\"$[]{}"
            .contains(c)
            .then_some('\\')
            .into_iter()
            .chain([c])
    });
    format!("\"{}\"", escaped.collect::<String>())
}

//! The exported functions. A target says what a plan holds and does; the checks, the step count and
//! the words that `NAME_error` gives are the same on all of them.

use super::{Abi, ENDLESS};
use crate::print::Block;

pub const NO_MEMORY: &str = "there is not enough memory";

/// A target's share of the exported functions. All of it sees `plan`.
#[derive(Default)]
pub struct Host {
    /// The members of a plan, besides `t`. They start as zeros.
    pub members: Block,
    /// Fills the plan in from `options`, which may be NULL, and fails through [`no_plan`].
    pub create: Block,
    /// Frees what the members hold, also after `create` has failed half way.
    pub destroy: Block,
    /// Takes at least one step from `plan->t`, and leaves that as it is. Fails through [`fail_if`].
    pub run: Block,
    /// Writes the box of the array `tune_array`, which exists, to `tune_first` and `tune_count`.
    pub boxes: Block,
    /// Declares the sizes that the other parts name.
    pub sizes: Block,
    /// What `t` may not pass, where that is known only at run time.
    pub step_limit: Option<String>,
}

/// Ends `NAME_create` if a test holds. `why` is ours, or made of checked identifiers.
pub fn no_plan(test: &str, why: &str) -> String {
    format!("if ({test}) return tune_no_plan(plan, \"{why}\");")
}

/// Ends any other function if a test holds.
pub fn fail_if(test: &str, status: Status, why: &str) -> String {
    format!(
        "if ({test}) return tune_refuse({}, \"{why}\");",
        status as i32
    )
}

/// What a function returns when it fails. Callers depend on the numbers.
#[derive(Clone, Copy)]
pub enum Status {
    Argument = 1,
    Steps = 2,
    Device = 3,
}

/// Declares `arrays`, the parameters of `NAME_run` as one list.
pub fn array_list(abi: &Abi) -> String {
    let pointers = abi.array_names.iter().map(|name| format!("(void *){name}"));
    format!(
        "void *const arrays[] = {{{}}};",
        Vec::from_iter(pointers).join(", ")
    )
}

/// In C, the steps that `NAME_run` was asked for.
pub fn steps(abi: &Abi) -> &'static str {
    if abi.program.steps.is_some() {
        "steps"
    } else {
        "1"
    }
}

impl Host {
    /// Defines everything that the header declares. It compiles as C and as C++.
    pub fn functions(self, abi: &Abi) -> Block {
        let name = abi.name();
        let mut code = Block::of(format!("struct {name}_plan {{\n    long t;"));
        code.indented(self.members.clone());
        code.line("};\n");
        code.line(include_str!("failure.c").replace("@NAME@", name).trim_end());
        let mut functions = vec![
            (
                format!("void {name}_destroy({name}_plan *plan)"),
                self.destroy(),
            ),
            (
                format!("{name}_plan *{name}_create(const {name}_options *options)"),
                self.create(name),
            ),
        ];
        for extra in &abi.extras {
            let body = Block::of(format!("return plan ? {} : 0;", extra.value));
            functions.push((abi.extra_signature(extra), body));
        }
        if abi.program.steps.is_some() {
            functions.push((
                format!("int {name}_seek({name}_plan *plan, long t)"),
                self.seek(abi),
            ));
        }
        if abi.has_boxes {
            // Sizes may have any name here, so ours have a prefix.
            let parameters = "int tune_array, long *tune_first, long *tune_count";
            functions.push((
                format!("int {name}_box(const {name}_plan *plan, {parameters})"),
                self.boxes(abi),
            ));
        }
        functions.push((abi.run_signature(), self.run(abi)));
        for (signature, body) in functions {
            code.blank();
            code.braced(signature, body);
        }
        code
    }

    fn destroy(&self) -> Block {
        let mut code = Block::of("if (!plan) return;");
        code.append(self.destroy.clone());
        code.line("free(plan);");
        code
    }

    fn create(&self, name: &str) -> Block {
        let mut code = Block::of(format!(
            "{name}_plan *plan = ({name}_plan *)calloc(1, sizeof *plan);"
        ));
        code.line(no_plan("!plan", NO_MEMORY));
        code.append(self.create.clone());
        code.line("return plan;");
        code
    }

    fn with_plan(&self) -> Block {
        let mut code = Block::of(fail_if("!plan", Status::Argument, "the plan is NULL"));
        code.append(self.sizes.clone());
        code
    }

    fn seek(&self, abi: &Abi) -> Block {
        let (mut code, (limit, words)) = (self.with_plan(), self.end_of_time(abi));
        let why = format!("t is negative, or past {words}");
        code.line(fail_if(
            &format!("t < 0 || t > {limit}"),
            Status::Argument,
            &why,
        ));
        code.line("plan->t = t;");
        code.line("return 0;");
        code
    }

    fn boxes(&self, abi: &Abi) -> Block {
        let mut code = self.with_plan();
        let unknown = format!("tune_array < 0 || tune_array >= {}", abi.array_names.len());
        code.line(fail_if(
            "!tune_first || !tune_count",
            Status::Argument,
            "an argument is NULL",
        ));
        code.line(fail_if(
            &unknown,
            Status::Argument,
            "no array has this number",
        ));
        code.append(self.boxes.clone());
        code.line("return 0;");
        code
    }

    fn run(&self, abi: &Abi) -> Block {
        let (mut code, has_steps) = (self.with_plan(), abi.program.steps.is_some());
        for name in &abi.array_names {
            code.line(fail_if(
                &format!("!{name}"),
                Status::Argument,
                &format!("the array {name} is NULL"),
            ));
        }
        if has_steps {
            let (limit, words) = self.end_of_time(abi);
            let why = format!("these steps would take t past {words}");
            code.line(fail_if(
                "steps < 0",
                Status::Steps,
                "the number of steps is negative",
            ));
            code.line(fail_if(
                &format!("steps > {limit} - plan->t"),
                Status::Steps,
                &why,
            ));
            code.line("if (steps == 0) return 0;");
        }
        code.append(self.run.clone());
        if has_steps {
            code.line("plan->t += steps;");
        }
        code.line("return 0;");
        code
    }

    /// What `t` may not pass, in C and in words.
    fn end_of_time(&self, abi: &Abi) -> (String, String) {
        let limit = abi.step_limit;
        match (&self.step_limit, abi.program.step_limit) {
            (Some(limit), _) => (limit.clone(), "the end of an array that it indexes".into()),
            (None, _) if limit == ENDLESS => {
                ("(1L << 62)".into(), "the most that it can count".into())
            }
            (None, Some(_)) => (
                limit.to_string(),
                format!("{limit}, where an array that it indexes ends"),
            ),
            (None, None) => (
                limit.to_string(),
                format!("{limit}, the most that it can count"),
            ),
        }
    }
}

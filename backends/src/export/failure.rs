//! How exported functions fail: with a status, and with words that `NAME_error` gives.

use spaces::program::Program;

use crate::ir::Block;

/// Defines `NAME_error`, and the two functions that give it its words.
pub fn definitions(program: &Program) -> Block {
    let name = &program.name;
    Block::of(format!(
        "static __thread const char *tune_failure = \"\";\n\
         static int tune_refuse(int status, const char *why) {{ return tune_failure = why, status; }}\n\
         static {name}_plan *tune_no_plan(const char *why) {{ return tune_failure = why, ({name}_plan *)0; }}\n\n\
         const char *{name}_error(void) {{ return tune_failure; }}\n"
    ))
}

/// What `NAME_create` returns if it fails. `why` is ours, or made of checked identifiers.
pub fn no_plan(why: &str) -> String {
    format!("tune_no_plan(\"{why}\")")
}

/// The line that ends `NAME_run` or `NAME_seek` if a test holds.
pub fn fail_if(test: &str, status: i32, why: &str) -> String {
    format!("if ({test}) return tune_refuse({status}, \"{why}\");")
}

/// The start of `NAME_run`, or with no arrays of `NAME_seek`.
pub fn refuse_null(array_names: &[String]) -> Block {
    let mut code = Block::of(fail_if("!plan", 1, "the plan is NULL"));
    for name in array_names {
        code.line(fail_if(
            &format!("!{name}"),
            1,
            &format!("the array {name} is NULL"),
        ));
    }
    code
}

/// `t` and `limit` are C.
pub fn refuse_steps(program: &Program, t: &str, limit: &str) -> Block {
    let mut code = Block::of(fail_if("steps < 0", 2, "the number of steps is negative"));
    let why = format!(
        "these steps would take t past {}",
        end_of_time(program, limit)
    );
    code.line(fail_if(&format!("steps > {limit} - {t}"), 2, &why));
    code
}

pub fn refuse_seek(program: &Program, limit: &str) -> Block {
    let why = format!("t is negative, or past {}", end_of_time(program, limit));
    Block::of(fail_if(&format!("t < 0 || t > {limit}"), 1, &why))
}

fn end_of_time(program: &Program, limit: &str) -> String {
    match (program.step_limit, limit.parse::<u64>()) {
        (Some(_), Ok(limit)) => format!("{limit}, where an array that it indexes ends"),
        (_, Ok(limit)) => format!("{limit}, the most that it can count"),
        (None, _) if program.dynamic.is_none() => "the most that it can count".to_owned(),
        _ => "the end of an array that it indexes".to_owned(),
    }
}

//! What stands around the functions of a file: its includes, tables and exported functions. Those are templates.

use std::sync::LazyLock;

use itertools::Itertools;
use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, UndefinedBehavior, Value, context};
use spaces::program::TableValues;

use super::{brackets, c_type, float_literal, list};
use crate::ir::Module;

const VALUES_PER_LINE: usize = 8;

static TEMPLATES: LazyLock<Environment> = LazyLock::new(|| {
    let mut templates = Environment::new();
    let syntax = SyntaxConfig::builder()
        .trim_blocks(true)
        .lstrip_blocks(true)
        .keep_trailing_newline(true)
        .build();
    templates.set_syntax(syntax.expect("the delimiters are the usual ones"));
    templates.set_undefined_behavior(UndefinedBehavior::Strict);
    templates.add_filter("braced", |values: Vec<Value>| list(values));
    // Each ends an exported function if a test holds. `why` is ours, or made of checked identifiers.
    templates.add_function("no_plan", |test: &str, why: &str| {
        format!("if ({test}) return tune_no_plan(plan, \"{why}\");")
    });
    templates.add_function("fail_if", |test: &str, status: i32, why: &str| {
        format!("if ({test}) return tune_refuse({status}, \"{why}\");")
    });
    for (name, text) in [
        ("host", include_str!("../abi/templates/host.c.j2")),
        ("stepping", include_str!("../abi/templates/stepping.c.j2")),
        ("stepper", include_str!("../abi/templates/stepper.c.j2")),
        (
            "contraction",
            include_str!("../abi/templates/contraction.c.j2"),
        ),
        ("tables", include_str!("../abi/templates/tables.c.j2")),
    ] {
        templates
            .add_template(name, text)
            .expect("it is well formed");
    }
    templates
});

/// Fills in one of our templates. A value is never read as a template itself.
pub fn render(template: &str, values: Value) -> String {
    TEMPLATES
        .render_str(template, values)
        .unwrap_or_else(|error| unreachable!("{error:#}"))
}

/// For the template `tables`: the constant lists that a module subscripts, each after `qualifiers` such as `static const`.
pub fn tables(module: &Module, mut qualifiers: impl FnMut(usize) -> &'static str) -> Vec<Value> {
    let describe = |(number, name): (usize, &str)| {
        let (table, element) = &module.tables[number];
        let mut values: Vec<String> = match &table.values {
            TableValues::Int(values) => values
                .iter()
                .map(|x| {
                    if *x == i64::MIN {
                        "INT64_MIN".into()
                    } else {
                        x.to_string()
                    }
                })
                .collect(),
            TableValues::Float(values) => values
                .iter()
                .map(|x| float_literal(element.promoted(), *x))
                .collect(),
        };
        // A brace goes around each row, plane and so on.
        let mut group = 1;
        for extent in table.shape[1..].iter().rev() {
            group *= extent;
            for members in values.chunks_mut(group) {
                members[0].insert(0, '{');
                members[group - 1].push('}');
            }
        }
        let declaration = format!(
            "{} {} {name}{}",
            qualifiers(number),
            c_type(*element),
            brackets(&table.shape)
        );
        context! { declaration, rows => Vec::from_iter(values.chunks(VALUES_PER_LINE).map(|row| row.iter().join(", "))) }
    };
    module.tables_read().into_iter().map(describe).collect()
}

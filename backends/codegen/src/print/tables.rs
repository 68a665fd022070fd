//! Constant lists that are still subscripted at run time.

use spaces::program::{Source, TableValues};

use crate::graph::Pipeline;
use crate::print::{Block, c_type, float_literal};

const VALUES_PER_LINE: usize = 8;

/// The table as a C array called `name`, after `qualifiers` such as `static const`.
pub fn definition(pipeline: &Pipeline, table: usize, qualifiers: &str, name: &str) -> Block {
    let (declared, element) = (
        &pipeline.program.tables[table],
        pipeline.buffers[Source::Table(table)].element,
    );
    let values: Vec<String> = match &declared.values {
        TableValues::Int(values) => values
            .iter()
            .map(|x| {
                if *x == i64::MIN {
                    "INT64_MIN".to_owned()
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
    let shape: String = declared
        .shape
        .iter()
        .map(|extent| format!("[{extent}]"))
        .collect();
    let mut code = Block::of(format!(
        "{qualifiers} {} {name}{shape} = {{",
        c_type(element)
    ));
    for line in braced(values, &declared.shape[1..]).chunks(VALUES_PER_LINE) {
        code.line(format!("    {},", line.join(", ")));
    }
    code.line("};");
    code
}

/// Opens and closes a brace around each row, plane and so on.
fn braced(mut values: Vec<String>, inner_shape: &[usize]) -> Vec<String> {
    let mut group = 1;
    for extent in inner_shape.iter().rev() {
        group *= extent;
        for members in values.chunks_mut(group) {
            members[0].insert(0, '{');
            members[group - 1].push('}');
        }
    }
    values
}

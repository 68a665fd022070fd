//! What a loop program's self-test has beyond a formula's: the data that was tuned on, since an original may need just that.

use spaces::program::Program;
use spaces::{Argument, HostArray};

use super::data::drawn_range;
use crate::host::inputs::filler_of;
use codegen::abi::{fill, fill_in};

/// An array from a file or a formula goes into the test's source if it has no more cells than this.
const MOST_EMBEDDED: usize = 1 << 16;
const VALUES_PER_LINE: usize = 8;

/// The C that defines `supply`, which overwrites random data with the user's.
pub fn supplier(program: &Program, arguments: &[Argument]) -> String {
    let (mut tables, mut rows) = (String::new(), String::new());
    for (place, argument) in arguments.iter().enumerate() {
        let mut fillers = program.function().original.fillers.iter();
        let filler = fillers.position(|it| filler_of(argument) == Some(&it.name));
        let is_theirs = filler.is_none() && drawn_range(argument).is_none();
        let data = (is_theirs && argument.cells() <= MOST_EMBEDDED).then(|| argument.data().ok());
        let cells = data.flatten().map(|data| {
            tables += &format!(
                "static const uint64_t DATA_{place}[] = {{\n{}}};\n",
                words(&data)
            );
            format!("DATA_{place}")
        });
        let is_missing = is_theirs && cells.is_none();
        rows += &format!(
            "    {{{}, {}, {}}},\n",
            filler.map_or(0, |number| number + 1),
            cells.as_deref().unwrap_or("NULL"),
            u8::from(is_missing),
        );
    }
    let fillers = program.function().original.fillers.len().to_string();
    let values = [
        ("TABLES", &tables[..]),
        ("SUPPLIES", &rows),
        ("FILLERS", &fillers),
        ("IS_STEERED", if program.is_steered() { "1" } else { "0" }),
    ];
    fill(&fill_in(include_str!("runtime/supply.c"), program), &values)
}

fn words(data: &HostArray) -> String {
    let word = |bytes: &[u8]| {
        let mut padded = [0; 8];
        padded[..bytes.len()].copy_from_slice(bytes);
        format!("{:#x},", u64::from_ne_bytes(padded))
    };
    let line = |bytes: &[u8]| {
        format!(
            "    {}\n",
            Vec::from_iter(bytes.chunks(8).map(word)).join(" ")
        )
    };
    data.bytes().chunks(8 * VALUES_PER_LINE).map(line).collect()
}

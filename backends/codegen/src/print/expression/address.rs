//! Addresses of vectors, as a row pointer made outside the loop plus a constant.
//!
//! Left with several subscripts, compilers give nearly every row of a register block a pointer of its
//! own, run out of registers, and spend longer setting up a short row than computing it.

use spaces::program::{BinaryOp, Element, Source, Type};

use super::text::{Text, c_type};
use super::{Id, Printer};

/// A row pointer: the memory that it is in, and its offset there as terms and their strides.
pub(super) type RowKey = (String, Vec<(Id, i64)>);

impl Printer<'_> {
    /// A pointer to the first lane's cell.
    pub fn address(&mut self, source: Source, at: &[Id]) -> String {
        let lengths = self.symbols.buffers[&source].lengths.clone();
        let (mut fixed, mut moving, mut constants) = (Vec::new(), Vec::new(), Vec::new());
        for (axis, subscript) in at.iter().enumerate() {
            let subscript = self.in_first_lane(*subscript);
            let (subscript, stride) = match self.dynamic_offset(source, axis, subscript) {
                Some(offset) => (offset, 1),
                None => (subscript, lengths[axis + 1..].iter().product()),
            };
            let (terms, constant) = self.dag.linear_parts(subscript);
            constants.push(constant * stride);
            for (term, factor) in terms {
                let moves = self.home(term) + 1 == self.scopes.len();
                if moves { &mut moving } else { &mut fixed }.push((term, factor * stride));
            }
        }
        let row = Text::atom(self.row(source, fixed));
        let address = self.add_terms(Some(row), &moving, "L");
        let constants = constants.into_iter().filter(|constant| *constant != 0);
        constants
            .fold(address, |address, constant| {
                signed(address, constant, Text::number(constant.abs().to_string()))
            })
            .code
    }

    /// The cells that a subscript skips, if its stride is left to run time.
    fn dynamic_offset(&mut self, source: Source, axis: usize, subscript: Id) -> Option<Id> {
        let (dag, later) = (
            &mut *self.dag,
            &self.dynamic_lengths.get(&source)?[axis + 1..],
        );
        if later.iter().all(|length| dag.as_int(*length).is_some()) {
            return None;
        }
        let one = dag.typed_int(Type::I64, 1);
        Some(
            later
                .iter()
                .chain([&subscript])
                .fold(one, |product, factor| {
                    let factor = dag.cast(Element::I64, Type::I64, *factor);
                    dag.binary(BinaryOp::Mul, product, factor)
                }),
        )
    }

    /// How many cells into its buffer a cell is. The constant comes last, where it joins the instruction.
    pub fn flat_subscript(&mut self, source: Source, at: &[Id]) -> String {
        let lengths = self.symbols.buffers[&source].lengths.clone();
        let (mut terms, mut constant) = (Vec::new(), 0);
        for (axis, subscript) in at.iter().enumerate() {
            let stride: i64 = lengths[axis + 1..].iter().product();
            let (own, offset) = self.dag.linear_parts(*subscript);
            terms.extend(
                own.into_iter()
                    .map(|(term, factor)| (term, factor * stride)),
            );
            constant += offset * stride;
        }
        if terms.is_empty() {
            return constant.to_string();
        }
        // Part of a sum may lie well beyond the buffer, and must not overflow either.
        let is_huge = lengths.iter().product::<i64>().max(constant.abs()) >= 1 << 29;
        let sum = self.add_terms(None, &terms, if is_huge { "L" } else { "" });
        match constant {
            0 => sum.code,
            _ => signed(sum, constant, Text::number(constant.abs().to_string())).code,
        }
    }

    /// Buffers in one block of memory whose rows move alike share a register, being a constant apart.
    fn row(&mut self, source: Source, offset: Vec<(Id, i64)>) -> String {
        let buffer = self.symbols.buffers[&source].clone();
        let own = (buffer.name.clone(), offset);
        let home = own
            .1
            .iter()
            .map(|term| self.home(term.0))
            .max()
            .unwrap_or(0);
        if let Some((name, _)) = self.scopes[home].rows.get(&own) {
            return name.clone();
        }
        let inner = self.scopes.split_off(home + 1);
        let element = c_type(buffer.element);
        let shared = buffer
            .block_offset
            .map(|bytes| ((format!("{element} block"), own.1.clone()), bytes));
        let known = shared.as_ref().and_then(|(key, bytes)| {
            self.scopes[home]
                .rows
                .get(key)
                .map(|(name, first)| (name.clone(), bytes - first))
        });
        let value = match known {
            Some((other, bytes)) => {
                let cells = bytes / buffer.element.bytes() as i64;
                signed(
                    Text::atom(other),
                    cells,
                    Text::number(cells.abs().to_string()),
                )
                .code
            }
            None => {
                self.mentioned.insert(buffer.name.clone());
                format!(
                    "tune_row({element}, {}, {})",
                    buffer.name,
                    self.add_terms(None, &own.1, "L").code
                )
            }
        };
        let name = self.fresh(&format!("{}_row", buffer.name));
        self.code()
            .line(format!("{element} *const {name} = {value};"));
        if let Some((key, bytes)) = shared {
            self.innermost()
                .rows
                .entry(key)
                .or_insert((name.clone(), bytes));
        }
        self.innermost().rows.insert(own, (name.clone(), 0));
        self.scopes.extend(inner);
        name
    }

    /// `suffix` gives the strides their type.
    fn add_terms(&mut self, mut sum: Option<Text>, terms: &[(Id, i64)], suffix: &str) -> Text {
        for (term, stride) in terms {
            let mut term = self.text(*term);
            if stride.abs() != 1 {
                term = Text::infix(term, "*", Text::number(format!("{}{suffix}", stride.abs())));
            }
            sum = Some(match sum {
                Some(sum) => signed(sum, *stride, term),
                None if *stride < 0 => Text::prefix("-", term),
                None => term,
            });
        }
        sum.unwrap_or_else(|| Text::number("0".to_owned()))
    }
}

fn signed(sum: Text, sign: i64, magnitude: Text) -> Text {
    Text::infix(sum, if sign < 0 { "-" } else { "+" }, magnitude)
}

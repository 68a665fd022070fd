//! Inlining the user's functions, and the library's functions of memory.

use super::state::Base;
use super::value::{Pointer, Value};
use super::{Frame, Symbol, Translator, Untyped};
use crate::c::syntax::{Declaration, Function, Layer, Node};
use crate::c::types::Type;
use crate::error::Result;
use crate::interval::Interval;
use crate::limits;
use crate::lowering::build::{self, int};
use crate::lowering::numbers::Number;
use crate::lowering::ranges::Linear;
use crate::lowering::tidy;
use crate::program::BinaryOp::{Add, Mul, Sub};
use crate::program::loops::{Index, Stmt};
use crate::program::{Element, Expr, Source};

/// What to store in the cell so far from the first.
type Cell<'a, 'u> = &'a dyn Fn(&mut Translator<'u>, &Expr) -> Result<Value>;

impl<'u> Translator<'u> {
    pub(super) fn call(&mut self, name: &str, arguments: &[Node]) -> Result<Value> {
        if self.in_scope(name).is_some() {
            return Err(self.untranslatable("a call through a pointer"));
        }
        let Some(function) = self.unit.function(name).transpose()? else {
            return self.call_library(name.trim_start_matches("__builtin_"), arguments);
        };
        if self.calls.iter().any(|it| it == name) {
            return Err(self.error(format!(
                "`{name}` calls itself, and recursion cannot be translated"
            )));
        }
        self.check_count(name, arguments.len(), function.parameters().len())?;
        let arguments = self.values(&Vec::from_iter(arguments))?;
        let (first, written) = (self.locals.len(), self.out.len());
        let frame = Frame {
            first_scope: self.scopes.len(),
            ..Frame::default()
        };
        let mut value = self.in_frame(frame, |this| {
            let returned = this.returned_type(function)?;
            let result = (returned != Type::Void)
                .then(|| this.new_variables(name, &returned))
                .transpose()?;
            this.scope(|this| {
                for (parameter, argument) in function.parameters().iter().zip(arguments) {
                    let ty = this.parameter_type(parameter)?;
                    this.pass(&parameter.declarators[0].name, &ty, argument)?;
                }
                this.run(function, result.clone())
            })?;
            result.map_or(Ok(Value::Void), |result| this.load(&result))
        })?;
        if let Value::Number(number) = &mut value
            && let Some(whole) =
                tidy::collapsed(&self.out[written..], &number.expr, first, &self.locals)
        {
            number.expr = whole;
            self.out.truncate(written);
        }
        Ok(value)
    }

    pub(super) fn check_count(&self, name: &str, given: usize, wanted: usize) -> Result<()> {
        match given == wanted {
            true => Ok(()),
            false => Err(self.error(format!(
                "`{name}` takes {wanted} arguments, and is given {given}"
            ))),
        }
    }

    pub(super) fn returned_type(&mut self, function: &Function) -> Result<Type> {
        let layers = &function.declarator().layers;
        self.enter(function.head.at, |this| {
            let base = this.specified(&function.head)?;
            this.derived(base, &layers[..layers.len() - 1])
        })
    }

    /// C ignores the first extent of a parameter, so it need not be a constant.
    fn parameter_type(&mut self, parameter: &Declaration) -> Result<Type> {
        match parameter.declarators[0].layers.split_last() {
            Some((Layer::Array(_), inner)) => self.enter(parameter.at, |this| {
                let base = this.specified(parameter)?;
                Ok(Type::Pointer(this.derived(base, inner)?.into()))
            }),
            _ => self.type_of_single(parameter).map(Type::decayed),
        }
    }

    pub(super) fn pass(&mut self, name: &str, ty: &Type, argument: Value) -> Result<()> {
        let object = self.object(name, ty.clone(), None)?;
        self.assign(&object, argument)?;
        self.define(name, Symbol::Object(object));
        Ok(())
    }

    /// Translates a function's body, with its parameters in scope.
    pub(super) fn run(&mut self, function: &Function, result: Option<Pointer>) -> Result<()> {
        self.calls.push(function.declarator().name.clone());
        let outcome = self.leavable(|this, label| {
            let frame = Frame {
                result,
                on_return: Some(label),
                ..this.frame.clone()
            };
            this.in_frame(frame, |this| {
                this.scope(|this| this.statements(&function.body))
            })
        });
        self.calls.pop();
        outcome
    }

    pub(super) fn allocate(&mut self, bytes: Expr, is_zeroed: bool) -> Result<Value> {
        let range = self.ranges().of(&bytes);
        // A block whose size follows the indices of loops is given the largest of its sizes.
        let follows_sizes = !bytes.reads_data() && range.low >= 0;
        if !follows_sizes || range.high > limits::CELLS.into() {
            return Err(self
                .error("the size of an allocation must follow from the sizes, and fit in memory"));
        }
        let local = self.local("allocated", Element::U8, vec![1]);
        let untyped = Untyped {
            bytes: range.high as usize,
            zeroed_at: is_zeroed.then_some(self.blocks),
        };
        self.flow.untyped.insert(local, untyped);
        Ok(Value::Pointer(Pointer::new(
            Type::Void,
            Base::Cells(Source::Temporary(local)),
        )))
    }

    /// Makes what `malloc` gave an array of `to`.
    pub(super) fn give_type(&mut self, local: usize, to: &Type) -> Result<()> {
        let (Some(Untyped { bytes, zeroed_at }), Some(scalar), 1..) =
            (self.flow.untyped.remove(&local), to.uniform(), to.cells())
        else {
            return Err(self
                .untranslatable("an allocation of pointers or of mixed structs")
                .with_help("allocate one block of numbers, and cast it as in `double (*a)[m]`"));
        };
        if zeroed_at.is_some_and(|depth| depth != self.blocks) {
            return Err(
                self.untranslatable("memory from `calloc` that gets its type in another block")
            );
        }
        let cells = (bytes / scalar.element.bytes()).max(1);
        let mut shape = match cells % to.cells() {
            0 => [vec![cells / to.cells()], to.shape()].concat(),
            _ => vec![cells],
        };
        if shape.len() > 1 && shape[0] == 1 {
            shape.remove(0);
        }
        if shape[0] > limits::EXTENT as usize {
            return Err(self.error("an extent is below 2^31, and this allocation's is not"));
        }
        (self.locals[local].element, self.locals[local].shape) = (scalar.element, shape);
        self.bounds.cells.insert(
            Source::Temporary(local),
            Interval::of_element(scalar.element),
        );
        if zeroed_at.is_some() {
            let start = Pointer::new(Type::Number(scalar), Base::Cells(Source::Temporary(local)));
            self.fill(&start, int(cells as i64), &|_, _| {
                Ok(Value::Number(Number::int(0)))
            })?;
        }
        Ok(())
    }

    /// The array that a pointer points into, with the type of its cells.
    fn cells(&mut self, pointer: &Pointer) -> Result<(Source, Element)> {
        match self.base(pointer)? {
            Base::Cells(source @ Source::Table(_)) => Ok((source, self.table_elements[&source])),
            Base::Cells(source) if let (Some(element), _) = self.element_and_shape(source) => {
                Ok((source, element))
            }
            _ => Err(self.untranslatable("`memset` or `memcpy` of anything but an array")),
        }
    }

    fn count_of(&mut self, bytes: Value, element: Element) -> Result<Expr> {
        let cells = Linear::of(&self.as_integer(bytes)?).exactly_divided(element.bytes() as i64);
        cells
            .map(|it| self.ranges().spell(&it))
            .ok_or_else(|| self.untranslatable("a size that may not be a whole number of cells"))
    }

    /// Values that the loop which they steer cannot change.
    fn settled(&mut self, value: &mut Value, target: Source) {
        for expr in value.expressions() {
            if build::reads(expr, &|source| source == target) {
                *expr = self.save("earlier", expr.clone());
            }
        }
    }

    pub(super) fn set_memory(
        &mut self,
        mut start: Value,
        mut byte: Value,
        bytes: Value,
    ) -> Result<Value> {
        let (source, element) = self.cells(&self.as_pointer(start.clone())?)?;
        self.settled(&mut start, source);
        self.settled(&mut byte, source);
        let byte = self
            .convert(byte, &Type::of(Element::U8))
            .and_then(|it| self.as_integer(it))?;
        let bits = byte
            .as_int()
            .map(|byte| u64::from_ne_bytes([byte as u8; 8]));
        let value = match (element, bits) {
            (Element::F32, Some(bits)) => {
                build::float(f32::from_bits(bits as u32).into(), element.promoted())
            }
            (Element::F64, Some(bits)) => build::float(f64::from_bits(bits), element.promoted()),
            (_, Some(bits)) => int(element.wrap(bits.cast_signed())),
            _ if element.bytes() == 1 => {
                self.ranges()
                    .convert(Number::new(Element::U8, byte), element)
                    .expr
            }
            _ => return Err(self.untranslatable("`memset` of wide cells to a byte that varies")),
        };
        let count = self.count_of(bytes, element)?;
        self.fill(&self.as_pointer(start.clone())?, count, &|_, _| {
            Ok(Value::Number(Number::new(element, value.clone())))
        })?;
        Ok(start)
    }

    pub(super) fn copy_memory(
        &mut self,
        mut to: Value,
        mut from: Value,
        mut bytes: Value,
        may_overlap: bool,
    ) -> Result<Value> {
        let (target, element) = self.cells(&self.as_pointer(to.clone())?)?;
        let (source, other) = self.cells(&self.as_pointer(from.clone())?)?;
        if element != other {
            return Err(self.untranslatable("a copy between cells of different types"));
        }
        [&mut to, &mut from, &mut bytes]
            .into_iter()
            .for_each(|it| self.settled(it, target));
        let [start, origin] = [self.as_pointer(to.clone())?, self.as_pointer(from)?]
            .map(|it| self.flattened(it, Type::of(element)));
        let count = self.count_of(bytes, element)?;
        let forwards = |this: &mut Self| {
            this.fill(&start, count.clone(), &|this, cell| {
                this.advance(origin.clone(), Add, cell.clone())
                    .and_then(|it| this.load(&it))
            })
        };
        let backwards = |this: &mut Self| {
            this.count_cells(count.clone(), start.clone(), &|this, round| {
                let cell = this.ranges().exact(
                    Sub,
                    this.ranges().exact(Sub, count.clone(), int(1)),
                    round.clone(),
                );
                let value = this
                    .advance(origin.clone(), Add, cell.clone())
                    .and_then(|it| this.load(&it))?;
                this.advance(start.clone(), Add, cell)
                    .and_then(|it| this.assign(&it, value))
                    .map(drop)
            })
        };
        let is_ahead = match may_overlap && source == target {
            true => self.ranges().compare(
                crate::program::BinaryOp::Gt,
                start.offset.clone(),
                origin.offset.clone(),
            ),
            false => int(0),
        };
        self.branch(is_ahead, &backwards, &forwards)?;
        Ok(to)
    }

    /// Stores to `count` cells in a row. Whole rows of the array get a loop for each axis.
    pub(super) fn fill(&mut self, start: &Pointer, count: Expr, value: Cell<'_, 'u>) -> Result<()> {
        let (source, element) = self.cells(start)?;
        let start = self.flattened(start.clone(), Type::of(element));
        let mut rows = self.element_and_shape(source).1.to_vec();
        if rows.is_empty() {
            return self.branch(
                self.ranges()
                    .compare(crate::program::BinaryOp::Gt, count, int(0)),
                &|this| {
                    value(this, &int(0))
                        .and_then(|it| this.assign(&start, it))
                        .map(drop)
                },
                &|_| Ok(()),
            );
        }
        let count = Linear::of(&count);
        let outermost = loop {
            rows.remove(0);
            let row = rows.iter().product::<usize>() as i64;
            if let Some((outermost, _)) = count
                .exactly_divided(row)
                .zip(Linear::of(&start.offset).exactly_divided(row))
            {
                break self.ranges().spell(&outermost);
            }
        };
        let mut counts = Vec::from_iter(rows.iter().map(|it| int(*it as i64)));
        if outermost.as_int() != Some(1) || counts.is_empty() {
            counts.insert(0, outermost);
        }
        self.fill_rows(&start, &counts, int(0), value)
    }

    fn fill_rows(
        &mut self,
        start: &Pointer,
        counts: &[Expr],
        row: Expr,
        value: Cell<'_, 'u>,
    ) -> Result<()> {
        let Some((count, inner)) = counts.split_first() else {
            let (cell, value) = (
                self.advance(start.clone(), Add, row.clone())?,
                value(self, &row)?,
            );
            return self.assign(&cell, value).map(drop);
        };
        self.count_cells(count.clone(), start.clone(), &|this, index| {
            let before = if row.as_int() == Some(0) {
                int(0)
            } else {
                this.ranges().exact(Mul, row.clone(), count.clone())
            };
            this.fill_rows(
                start,
                inner,
                this.ranges().exact(Add, before, index.clone()),
                value,
            )
        })
    }

    /// A loop from 0, each round of which takes other cells of the array that `start` points into.
    fn count_cells(
        &mut self,
        count: Expr,
        start: Pointer,
        body: &dyn Fn(&mut Self, &Expr) -> Result<()>,
    ) -> Result<()> {
        let source = self.cells(&start)?.0;
        let cells = self.element_and_shape(source).1.iter().product::<usize>();
        let range = self.ranges().of(&count);
        if range.high > limits::EXTENT.into()
            && (cells > limits::EXTENT as usize || range.low == range.high)
        {
            return Err(
                self.untranslatable("`memset` or `memcpy` of 2^31 cells or more in one row")
            );
        }
        if range.high <= 0 {
            return Ok(());
        }
        let end = build::typed(count, crate::program::Type::I32);
        let index = self.new_index("cell", &int(0), &end);
        let (body, ()) = self.inner_block(|this| body(this, &build::index(index)))?;
        self.emit(Stmt::For {
            index,
            start: int(0),
            end,
            body,
        });
        Ok(())
    }

    pub(super) fn new_index(&mut self, name: &str, start: &Expr, end: &Expr) -> usize {
        let values = self.ranges().of_index(start, end);
        self.bounds.add_index(values);
        self.indices.push(Index {
            name: crate::names::identifier(name),
            place: self.place(),
            usual_rounds: None,
        });
        self.indices.len() - 1
    }
}

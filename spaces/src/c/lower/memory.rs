//! What reading or assigning through an address comes to.

use super::state::{Base, Known};
use super::value::{Pointer, Row, Value};
use super::{Translator, Variable};
use crate::c::types::{Scalar, Type};
use crate::error::Result;
use crate::lowering::build::{self, int};
use crate::lowering::numbers::Number;
use crate::lowering::ranges::Linear;
use crate::program::BinaryOp::{self, Add};
use crate::program::{Element, Expr, ExprKind, Source, TableValues};

/// The most operations in a value that is put in a variable's place.
const LARGEST_PROPAGATED: usize = 40;
/// The most cells in a struct that is copied, or in an array of pointers.
pub const MOST_VARIABLES: usize = 256;
/// The most buffers that take turns.
pub const LONGEST_PERIOD: usize = 4;

impl Variable {
    /// Of its number or its offset.
    pub fn element(&self) -> Element {
        match self.ty {
            Type::Number(scalar) => scalar.element,
            _ => Element::I64,
        }
    }
}

impl Translator<'_> {
    /// New variables for each cell of a type.
    pub(super) fn new_variables(&mut self, name: &str, ty: &Type) -> Result<Pointer> {
        if ty.cells() > MOST_VARIABLES {
            return Err(self.untranslatable(
                "a large struct of mixed types, or a large array of those or of pointers,",
            ));
        }
        let (first, count) = (self.variables.len(), ty.cells());
        self.spend(count)?;
        for ty in ty.leaves() {
            let mut variable = Variable {
                name: name.into(),
                ty,
                local: 0,
                selector: 0,
            };
            variable.local = self.local(name, variable.element(), Vec::new());
            if let Type::Pointer(_) = variable.ty {
                variable.selector = self.local(&format!("{name}_array"), Element::I32, Vec::new());
            }
            self.flow
                .state
                .known
                .insert(self.variables.len(), Known::default());
            self.variables.push(variable);
        }
        Ok(Pointer::new(ty.clone(), Base::Variables { first, count }))
    }

    pub(super) fn base_number(&mut self, base: Base) -> Expr {
        let known = self.bases.iter().position(|it| *it == base);
        int(known.unwrap_or_else(|| {
            self.bases.push(base);
            self.bases.len() - 1
        }) as i64)
    }

    /// Its only base. With several, the statement is translated again for each.
    pub(super) fn base(&mut self, pointer: &Pointer) -> Result<Base> {
        match Vec::from_iter(&pointer.bases)[..] {
            [only] => Ok(*only),
            [] => Err(self.error("this pointer has not been given an array")),
            _ => {
                self.split = pointer.choice.as_ref().map(|it| it.1);
                Err(self
                    .error("which array this points into is known only at run time")
                    .with_help("assign the pointer to a variable, in a statement of its own"))
            }
        }
    }

    pub(super) fn element_and_shape(&self, source: Source) -> (Option<Element>, &[usize]) {
        match source {
            Source::Array { array, .. } => {
                (Some(self.arrays[array].element), &self.arrays[array].shape)
            }
            Source::Temporary(local) => {
                (Some(self.locals[local].element), &self.locals[local].shape)
            }
            Source::Table(table) => (None, &self.tables[table].shape),
        }
    }

    fn subscripts(&mut self, pointer: &Pointer, source: Source) -> Result<Vec<Expr>> {
        let shape = self.element_and_shape(source).1.to_vec();
        let at = match self.by_axes(pointer, &shape) {
            _ if shape.is_empty() => match self.ranges().of(&self.flat(pointer)) {
                range if (range.low, range.high) == (0, 0) => return Ok(Vec::new()),
                _ => {
                    return Err(self
                        .error("this subscripts a pointer to a single cell")
                        .with_help("give the array's shape in [arrays]"));
                }
            },
            Some(at) => at,
            None => vec![self.flat(pointer)],
        };
        let is_short = shape.iter().product::<usize>() <= i32::MAX as usize;
        let at = Vec::from_iter(at.into_iter().map(|it| self.subscript(it, is_short)));
        if !matches!(source, Source::Table(_)) {
            let leading = Linear::of(&at[0]).terms.into_iter();
            let outer = self.rounds.last().cloned().flatten();
            for (atom, _) in leading.filter(|term| at.len() > 1 || term.1.unsigned_abs() > 1) {
                self.wish_for_residues(&atom, outer.as_ref());
            }
        }
        Ok(at)
    }

    /// An `unsigned` that wraps from below 0 would leave a short array, so it does not wrap.
    fn subscript(&self, at: Expr, is_short: bool) -> Expr {
        match at.kind {
            ExprKind::Cast(Element::U32, inner)
                if is_short && inner.ty == crate::program::Type::I32 =>
            {
                *inner
            }
            _ => at,
        }
    }

    /// A subscript for each axis, if the pointer came through the array's own rows.
    fn by_axes(&self, pointer: &Pointer, shape: &[usize]) -> Option<Vec<Expr>> {
        let ranges = self.ranges();
        let strides =
            Vec::from_iter((1..=shape.len()).map(|axis| shape[axis..].iter().product::<usize>()));
        let mut at = vec![int(0); shape.len()];
        let mut is_given = vec![false; shape.len()];
        for Row {
            stride,
            span,
            at: subscript,
        } in &pointer.rows
        {
            let axis = strides.iter().position(|it| it == stride)?;
            // After a cast, the rows need not be the array's own.
            if axis > 0 && (is_given[axis] || *span != strides[axis - 1]) {
                return None;
            }
            (at[axis], is_given[axis]) =
                (ranges.exact(Add, at[axis].clone(), subscript.clone()), true);
        }
        if (1..shape.len()).any(|axis| !is_given[axis] && shape[axis] > 1) {
            return None;
        }
        let rest = match *strides.first()? {
            1 => pointer.offset.clone(),
            stride => ranges.spell(&Linear::of(&pointer.offset).exactly_divided(stride as i64)?),
        };
        at[0] = ranges.exact(Add, rest, at[0].clone());
        Some(at)
    }

    /// Asks for the unrolling that would make each `t % 2` in it a constant, except that of the loop `but`.
    pub(super) fn wish_for_residues(&mut self, expr: &Expr, but: Option<&Expr>) {
        expr.walk(&mut |part| {
            if let ExprKind::Binary(BinaryOp::Mod, a, b) = &part.kind
                && let Some(period) = b
                    .as_int()
                    .and_then(|n| usize::try_from(n).ok())
                    .filter(|n| (2..=LONGEST_PERIOD).contains(n))
                && let [(round, _)] = &Linear::of(a).terms[..]
                && Some(round) != but
                && !self.wishes.contains(&(round.clone(), period))
            {
                self.wishes.push((round.clone(), period));
            }
        });
    }

    fn variable_at(&mut self, pointer: &Pointer, first: usize, count: usize) -> Result<usize> {
        let offset = self.flat(pointer);
        self.wish_for_residues(&offset, None);
        let Some(offset) = offset.as_int() else {
            return Err(self.untranslatable(
                "a subscript that varies, of an array of pointers or of mixed structs,",
            ));
        };
        let variable = usize::try_from(offset)
            .ok()
            .filter(|it| *it < count)
            .map(|it| first + it);
        let variable = variable.ok_or_else(|| {
            self.error(format!("this is outside `{}`", self.variables[first].name))
        })?;
        match (&self.variables[variable].ty, &pointer.to) {
            (Type::Number(own), Type::Number(seen)) if own.element == seen.element => Ok(variable),
            (Type::Pointer(_), Type::Pointer(_)) => Ok(variable),
            _ => Err(self.punning()),
        }
    }

    pub(super) fn punning(&self) -> crate::Error {
        self.untranslatable("taking memory of one type as another")
    }

    pub(super) fn stale(&self) -> crate::Error {
        self.untranslatable("a use of memory that an earlier round of the loop allocated")
    }

    /// The base of an access, which is not null. Having none is a fault only if no later attempt at the loop finds one.
    fn reached_base(&mut self, pointer: &Pointer) -> Result<Option<Base>> {
        match Vec::from_iter(pointer.bases.iter().filter(|it| **it != Base::Null))[..] {
            [only] => Ok(Some(*only)),
            [] => {
                let fault = self.error("this pointer is null, or has not been given an array");
                self.flow.fault.get_or_insert(fault);
                Ok(None)
            }
            _ => self.base(pointer).map(Some),
        }
    }

    /// A variable's number, or a pointer's offset.
    pub(super) fn number_of(&mut self, variable: usize) -> Expr {
        let known = self.flow.state.known.get(&variable);
        if let Some(value) = known.and_then(|it| it.value.clone()) {
            return value;
        }
        if known.is_some_and(|it| it.moved.is_some()) {
            self.carried.insert(variable);
        }
        build::scalar(
            self.variables[variable].local,
            self.variables[variable].element(),
        )
    }

    pub(super) fn set_number(&mut self, variable: usize, value: Expr) {
        let (local, element) = (
            self.variables[variable].local,
            self.variables[variable].element(),
        );
        let is_simple = match element.is_float() {
            true => matches!(value.kind, ExprKind::Float(_) | ExprKind::Read(..)),
            false => build::size(&value) <= LARGEST_PROPAGATED,
        };
        let steady = (is_simple && self.ranges().is_steady(&value)).then(|| value.clone());
        if let Some(known) = self.flow.state.known.get_mut(&variable) {
            // Growth is counted as the variable's type wraps.
            let bare = |expr: &Expr| match &expr.kind {
                ExprKind::Cast(to, inner) if *to == element && !inner.ty.is_float() => {
                    (**inner).clone()
                }
                _ => expr.clone(),
            };
            let old = known
                .value
                .take()
                .unwrap_or_else(|| build::scalar(local, element));
            let growth = (!element.is_float())
                .then(|| Linear::difference(&bare(&value), &bare(&old))?.as_constant());
            known.moved = known
                .moved
                .zip(growth.flatten())
                .and_then(|(a, b)| a.checked_add(b));
            known.value = steady;
        }
        self.emit(self.store_scalar(local, value));
    }

    /// The value at an address. That of an array is its first entry's address.
    pub(super) fn load(&mut self, pointer: &Pointer) -> Result<Value> {
        let scalar = match &pointer.to {
            Type::Void => return Ok(Value::Void),
            Type::Array(inner, _) => {
                let mut first = Pointer {
                    to: (**inner).clone(),
                    ..pointer.clone()
                };
                first.rows.push(Row {
                    stride: inner.cells(),
                    span: pointer.to.cells(),
                    at: int(0),
                });
                return Ok(Value::Pointer(first));
            }
            Type::Struct(record) => {
                let cells = self
                    .cells_of(pointer)?
                    .into_iter()
                    .map(|cell| self.load(&cell));
                return Ok(Value::Struct(record.clone(), cells.collect::<Result<_>>()?));
            }
            Type::Number(scalar) => Some(*scalar),
            Type::Pointer(_) => None,
        };
        let Some(base) = self.reached_base(pointer)? else {
            return self.convert(Value::Number(Number::int(0)), &pointer.to);
        };
        match (base, scalar) {
            (Base::Variables { first, count }, _) => {
                let variable = self.variable_at(pointer, first, count)?;
                let number = self.number_of(variable);
                let Type::Pointer(to) = &pointer.to else {
                    return Ok(Value::Number(Number::new(
                        self.variables[variable].element(),
                        number,
                    )));
                };
                let bases = self
                    .flow
                    .state
                    .known
                    .get(&variable)
                    .map(|it| it.bases.clone())
                    .unwrap_or_default();
                let selector = build::scalar(self.variables[variable].selector, Element::I32);
                let choice = (bases.len() > 1).then_some((selector, variable));
                Ok(Value::Pointer(Pointer {
                    to: (**to).clone(),
                    bases,
                    choice,
                    offset: number,
                    rows: Vec::new(),
                }))
            }
            (Base::Cells(source), Some(Scalar { element, .. })) => {
                self.check_cells(source, element)?;
                let at = self.subscripts(pointer, source)?;
                let entry = self.entry(source, pointer, element);
                Ok(Value::Number(Number::new(
                    element,
                    entry.unwrap_or_else(|| build::read(source, at, element)),
                )))
            }
            (Base::Cells(_), None) => Err(self.punning()),
            _ => Err(self.stale()),
        }
    }

    pub(super) fn check_cells(&self, source: Source, element: Element) -> Result<()> {
        let is_untyped =
            matches!(source, Source::Temporary(local) if self.flow.untyped.contains_key(&local));
        let own = self
            .element_and_shape(source)
            .0
            .or(self.table_elements.get(&source).copied());
        if is_untyped || own != Some(element) {
            Err(self.punning())
        } else {
            Ok(())
        }
    }

    /// A table's entry at a constant place.
    fn entry(&self, source: Source, pointer: &Pointer, element: Element) -> Option<Expr> {
        let Source::Table(table) = source else {
            return None;
        };
        let place = usize::try_from(self.flat(pointer).as_int()?).ok()?;
        match &self.tables[table].values {
            TableValues::Int(values) => values.get(place).map(|n| int(*n)),
            TableValues::Float(values) => values
                .get(place)
                .map(|x| build::float(*x, element.promoted())),
        }
    }

    /// The address of each cell of a struct.
    fn cells_of(&mut self, whole: &Pointer) -> Result<Vec<Pointer>> {
        if whole.to.cells() > MOST_VARIABLES {
            return Err(self.untranslatable("a copy of so large a struct"));
        }
        self.spend(whole.to.cells())?;
        let leaves = whole.to.leaves().into_iter().enumerate();
        Ok(leaves
            .map(|(cell, ty)| self.part(whole, cell, ty))
            .collect())
    }

    /// Converts a value to the type at an address, and stores it there. Gives it as converted.
    pub(super) fn assign(&mut self, pointer: &Pointer, value: Value) -> Result<Value> {
        let value = self.convert(value, &pointer.to)?;
        if let Value::Struct(_, cells) = &value {
            // The address, or a later cell, may read what an earlier cell's store changes.
            let (mut target, mut cells) = (Value::Pointer(pointer.clone()), cells.clone());
            let is_variables = !pointer.variables().is_empty();
            for expr in cells
                .iter_mut()
                .flat_map(Value::expressions)
                .chain(target.expressions())
            {
                if !self.ranges().is_steady(expr)
                    && (is_variables
                        || build::reads(expr, &|source| {
                            pointer.bases.contains(&Base::Cells(source))
                        }))
                {
                    *expr = self.save("member", expr.clone());
                }
            }
            let target = self.as_pointer(target)?;
            for (cell, value) in self.cells_of(&target)?.iter().zip(cells) {
                self.assign(cell, value)?;
            }
            return Ok(value);
        }
        let Some(base) = self.reached_base(pointer)? else {
            return Ok(value);
        };
        match (base, &value) {
            (Base::Variables { first, count }, Value::Number(number)) => {
                let variable = self.variable_at(pointer, first, count)?;
                self.set_number(variable, number.expr.clone());
            }
            (Base::Variables { first, count }, Value::Pointer(new)) => {
                let variable = self.variable_at(pointer, first, count)?;
                let selector = match (&new.choice, new.bases.first()) {
                    (Some((selector, _)), _) => selector.clone(),
                    (None, base) => self.base_number(base.copied().unwrap_or(Base::Null)),
                };
                self.set_number(variable, self.flat(new));
                self.emit(self.store_scalar(self.variables[variable].selector, selector));
                if let Some(known) = self.flow.state.known.get_mut(&variable) {
                    known.bases.clone_from(&new.bases);
                }
            }
            (Base::Cells(Source::Table(_)), _) => {
                return Err(self.error("this assigns to a constant"));
            }
            (Base::Cells(source), Value::Number(number)) => {
                self.check_cells(source, number.element)?;
                let at = self.subscripts(pointer, source)?;
                self.emit(build::store(
                    source,
                    at,
                    number.element,
                    number.expr.clone(),
                    self.place(),
                ));
            }
            (Base::Cells(_) | Base::Variables { .. }, _) => return Err(self.punning()),
            _ => return Err(self.stale()),
        }
        Ok(value)
    }
}

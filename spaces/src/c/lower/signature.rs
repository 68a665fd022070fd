//! Binding the parameters of the entry and of the functions that fill its arrays, and translating the entry.

use super::state::Base;
use super::value::{Pointer, Value};
use super::{Symbol, Translator};
use crate::c::syntax::{Declaration, Function, Layer};
use crate::c::types::{Scalar, Type};
use crate::c::unit::Unit;
use crate::c::{Request, Translation, original};
use crate::error::Result;
use crate::interval::Interval;
use crate::lowering::build::{self, int};
use crate::lowering::numbers::Number;
use crate::lowering::tidy;
use crate::program::loops::{Binding, Block, Loops, Original, Parameter, Signature};
use crate::program::{Array, Program, Role, Source};
use crate::{Error, limits, names, suggest};

/// The program of one function, with no text in its [`Original`].
pub fn translate(
    unit: &Unit,
    entry: &Function,
    fillers: &[&Function],
    request: &Request,
) -> Result<Translation> {
    let mut binder = Binder {
        translator: Translator::new(unit),
        request,
        spellings: Vec::new(),
        truths: Vec::new(),
    };
    binder.translator.at = entry.declarator().at;
    let returned = binder.translator.returned_type(entry)?;
    let mut signature = binder.bind(entry, true)?;
    if let Some(unused) = request
        .declared
        .iter()
        .find(|it| !binder.spellings.contains(&it.0.text))
    {
        return Err(Error::at(
            &unused.0.span,
            format!(
                "`{}` has no parameter `{}` that is an array or a run-time scalar",
                signature.name, unused.0.text
            ),
        )
        .with_help(suggest(
            &unused.0.text,
            signature.parameters.iter().map(|it| it.name.as_str()),
        )));
    }
    binder.translator.at = entry.declarator().at;
    let result = match returned {
        Type::Void => None,
        Type::Number(scalar) => {
            let array = binder.add_array("result", scalar, Vec::new())?;
            signature.returns = Some((scalar.spelling.into(), array));
            Some(Pointer::new(
                returned,
                Base::Cells(Source::Array { array, age: 0 }),
            ))
        }
        _ => {
            return Err(binder
                .translator
                .untranslatable("a function that returns a pointer or a struct"));
        }
    };
    binder.translator.run(entry, result)?;
    binder.translator.flow.fault.take().map_or(Ok(()), Err)?;
    let body = std::mem::take(&mut binder.translator.out);
    let fillers = fillers
        .iter()
        .map(|it| binder.bind(it, false))
        .collect::<Result<_>>()?;
    let Binder {
        mut translator,
        spellings,
        truths,
        ..
    } = binder;
    translator.at = entry.declarator().at;
    let original = Original {
        text: String::new(),
        entry: signature,
        fillers,
    };
    Ok(Translation {
        program: translator.finish(body, original)?,
        spellings,
        truths,
        canonical: String::new(),
    })
}

struct Binder<'a> {
    translator: Translator<'a>,
    request: &'a Request<'a>,
    spellings: Vec<String>,
    truths: Vec<usize>,
}

impl Binder<'_> {
    /// Leaves the parameters in scope. Only the entry's make arrays.
    fn bind(&mut self, function: &Function, is_entry: bool) -> Result<Signature> {
        self.translator.scopes = vec![Default::default()];
        self.translator.flow = Default::default();
        let mut parameters = Vec::new();
        for parameter in function.parameters() {
            let ty = self.translator.type_of_single(parameter)?;
            let name = &parameter.declarators[0].name;
            self.translator.at = parameter.declarators[0].at;
            if name.is_empty() {
                return Err(self
                    .translator
                    .error("this parameter has no name to bind by"));
            }
            let declaration = self.spell(parameter, &ty)?;
            let (binding, value) = match &ty {
                Type::Number(scalar) => self.number(name, *scalar, is_entry)?,
                Type::Pointer(to) | Type::Array(to, _) if let Some(scalar) = to.uniform() => {
                    let array = self.array(name, &ty, to, scalar, is_entry)?;
                    (
                        Binding::Pointer(array),
                        Value::Pointer(Pointer::new(
                            (**to).clone(),
                            Base::Cells(Source::Array { array, age: 0 }),
                        )),
                    )
                }
                _ => {
                    return Err(self.translator.error(format!("`{name}` is neither a number nor a pointer to numbers of one type"))
                        .with_help("pass one block of numbers, as in `double a[n][m]` or `double *a`, and each member of a struct by itself"));
                }
            };
            self.translator.pass(name, &ty.decayed(), value)?;
            parameters.push(Parameter {
                name: name.clone(),
                declaration,
                binding,
            });
        }
        Ok(Signature {
            name: function.declarator().name.clone(),
            returns: None,
            parameters,
        })
    }

    fn number(&mut self, name: &str, scalar: Scalar, is_entry: bool) -> Result<(Binding, Value)> {
        let (this, element) = (&self.translator, scalar.element);
        if let Some(value) = self.request.constants.get(name) {
            let range = if scalar.is_bool() {
                0..=1
            } else {
                element.integer_range()
            };
            let (binding, expr) = match (value.as_int(), value.as_number()) {
                (_, Some(x)) if element.is_float() => {
                    (Binding::Float(x), build::float(x, element.promoted()))
                }
                (Some(n), _) if range.contains(&n) => (Binding::Int(n), int(n)),
                _ => {
                    return Err(this.error(format!(
                        "`{name}` is of type `{}`, which cannot hold {value}",
                        scalar.spelling
                    )));
                }
            };
            return Ok((binding, Value::Number(Number::new(element, expr))));
        }
        let is_declared = self.request.declared.iter().any(|it| it.0.text == name);
        if is_entry && !is_declared && !element.is_float() {
            return Err(this.error(format!("the size `{name}` has no value")).with_help(format!(
                "add `--set {name}=…`, or name it in [sizes]; if it is data, write `{name} = \"{element}[]\"` in [arrays]"
            )));
        }
        let array = self.array(
            name,
            &Type::Number(scalar),
            &Type::Number(scalar),
            scalar,
            is_entry,
        )?;
        if !self.translator.arrays[array].shape.is_empty() {
            return Err(self.translator.error(format!(
                "`{name}` is one number here, and elsewhere an array"
            )));
        }
        let source = Source::Array { array, age: 0 };
        if is_entry {
            self.translator
                .bounds
                .steady
                .insert(source, self.translator.bounds.cells[&source]);
        }
        Ok((
            Binding::Scalar(array),
            Value::Number(Number::new(
                element,
                build::read(source, Vec::new(), element),
            )),
        ))
    }

    /// `row` is what the parameter points to.
    fn array(
        &mut self,
        name: &str,
        ty: &Type,
        row: &Type,
        scalar: Scalar,
        is_entry: bool,
    ) -> Result<usize> {
        let this = &self.translator;
        let known = self.spellings.iter().position(|it| it == name);
        let declared = self
            .request
            .declared
            .iter()
            .map(|it| (&it.0.text, &it.1))
            .find(|it| it.0 == name)
            .map(|it| it.1);
        let given = match known {
            _ if self.request.constants.contains_key(name) => {
                return Err(this.error(format!(
                    "`{name}` is a pointer here, and in the space file a size or a constant"
                )));
            }
            Some(_) if is_entry => {
                return Err(this.error(format!("another parameter is called `{name}`")));
            }
            Some(array) => Some(&this.arrays[array]),
            None if is_entry => declared,
            None => {
                let names = self.spellings.iter().chain(self.request.constants.keys());
                return Err(this.error(format!("`{name}` binds to nothing: it is no size, no constant and no parameter of the tuned function"))
                    .with_help(suggest(name, names.map(String::as_str))));
            }
        };
        let shape = match (given, ty) {
            (Some(array), _) if array.element != scalar.element => {
                return Err(this.error(format!(
                    "the cells of `{name}` are {} here, and elsewhere {}",
                    scalar.element, array.element
                )));
            }
            (Some(Array { shape, .. }), _) => {
                let (rows, cells) = (row.shape(), shape.iter().product::<usize>());
                let is_other = shape.len() == rows.len() + 1 && shape[1..] != rows
                    || !cells.is_multiple_of(row.cells().max(1));
                if is_other || !is_entry && ty.cells() > cells {
                    return Err(this.error(format!(
                        "`{name}` has the shape {shape:?}, which does not agree with this"
                    )));
                }
                shape.clone()
            }
            (None, Type::Number(_)) => Vec::new(),
            (None, Type::Array(_, 1..)) => ty.shape(),
            (None, _) => {
                let extents = String::from_iter(row.shape().iter().map(|it| format!(", {it}")));
                return Err(this.error(format!("`{name}` is a pointer of unknown extent"))
                    .with_help(format!("give it in [arrays], as in `{name} = \"{}[n{extents}]\"`, or declare it as `{name}[n]`", scalar.element)));
            }
        };
        known.map_or_else(|| self.add_array(name, scalar, shape), Ok)
    }

    fn add_array(&mut self, spelling: &str, scalar: Scalar, shape: Vec<usize>) -> Result<usize> {
        let this = &mut self.translator;
        let cells = this
            .arrays
            .iter()
            .map(|it| &it.shape)
            .chain([&shape])
            .map(|it| it.iter().product::<usize>() as u64);
        if this.arrays.len() == limits::ARRAYS || cells.sum::<u64>() > limits::CELLS {
            return Err(this.error(format!(
                "a function has at most {} arrays, with 2^48 cells in all",
                limits::ARRAYS
            )));
        }
        let is_free = |name: &String| {
            this.arrays.iter().all(|it| it.name != *name)
                && !self.request.constants.contains_key(name)
        };
        let safe = names::identifier(spelling);
        let name = std::iter::once(safe.clone())
            .chain((0..).map(|it| format!("{safe}_{it}")))
            .find(is_free)
            .expect("the names do not end");
        let array = this.arrays.len();
        let range = if scalar.is_bool() {
            Interval::new(0, 1)
        } else {
            Interval::of_element(scalar.element)
        };
        this.bounds
            .cells
            .insert(Source::Array { array, age: 0 }, range);
        self.truths.extend(scalar.is_bool().then_some(array));
        self.spellings
            .push(if self.spellings.iter().any(|it| it == spelling) {
                name.clone()
            } else {
                spelling.into()
            });
        this.arrays.push(Array::input(name, scalar.element, shape));
        Ok(array)
    }

    /// A parameter's declaration, with no name in it but its own and those of earlier parameters.
    fn spell(&mut self, parameter: &Declaration, mut ty: &Type) -> Result<String> {
        let declarator = &parameter.declarators[0];
        let (mut text, mut layers) = (declarator.name.clone(), declarator.layers.iter().rev());
        let qualifier = if parameter.is_const { "const " } else { "" };
        loop {
            match (ty, layers.next()) {
                (Type::Pointer(inner), _) => (text, ty) = (format!("*{text}"), inner),
                (Type::Array(inner, extent), layer) => {
                    let written = match layer {
                        Some(Layer::Array(Some((_, tokens)))) => {
                            tokens.clone().map(|at| self.spell_token(at)).collect()
                        }
                        _ => (*extent == 0).then(Vec::new),
                    };
                    let extent =
                        written.map_or(extent.to_string(), |words: Vec<String>| words.join(" "));
                    text = if text.starts_with('*') {
                        format!("({text})[{extent}]")
                    } else {
                        format!("{text}[{extent}]")
                    };
                    ty = inner;
                }
                (Type::Number(scalar), _) => {
                    return Ok(format!("{qualifier}{} {text}", scalar.spelling));
                }
                // Any pointer converts to this, and no caller needs the struct's definition.
                _ => return Ok(format!("{qualifier}void *{}", declarator.name)),
            }
        }
    }

    fn spell_token(&mut self, at: usize) -> Option<String> {
        let (unit, this) = (self.translator.unit, &mut self.translator);
        let text = original::spelling(unit, at);
        if unit.numbers.contains_key(&at)
            || !unit.tokens.all[at].is_word()
            || this.in_scope(&text).is_some()
        {
            return Some(text);
        }
        match this.look_up(&text) {
            Ok(Symbol::Constant(Value::Number(number))) => {
                number.expr.as_int().map(|n| format!("({n})"))
            }
            _ => None,
        }
    }
}

impl Translator<'_> {
    fn finish(mut self, body: Block, original: Original) -> Result<Program> {
        let place = self.place();
        let loops = Loops {
            indices: std::mem::take(&mut self.indices),
            locals: std::mem::take(&mut self.locals),
            body,
            original,
        };
        let name = loops.original.entry.name.clone();
        let (arrays, tables) = (
            std::mem::take(&mut self.arrays),
            std::mem::take(&mut self.tables),
        );
        let program = tidy::finish(&name, loops, arrays, tables, &place)
            .map_err(|cause| self.error(cause))?;
        match program.arrays.iter().all(|it| it.role == Role::Input) {
            true => Err(self.error(format!(
                "at these sizes `{name}` assigns no array and returns nothing"
            ))),
            false => Ok(program),
        }
    }
}

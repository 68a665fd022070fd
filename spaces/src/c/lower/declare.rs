//! Names, types and initialisers.

use std::rc::Rc;

use super::value::Value;
use super::{Frame, Symbol, Translator};
use crate::c::syntax::{Declaration, Declarator, Form, Layer, Specifier, Storage};
use crate::c::types::{Record, Scalar, Type};
use crate::c::unit::Content;
use crate::error::Result;
use crate::limits;
use crate::lowering::numbers::Number;
use crate::program::Element;

/// The most types that one type is built of.
const HEAVIEST_TYPE: usize = 1024;

impl Translator<'_> {
    pub(super) fn define(&mut self, name: &str, symbol: Symbol) {
        match self.scopes.len() > self.frame.first_scope {
            true => self
                .scopes
                .last_mut()
                .and_then(|scope| scope.insert(name.into(), symbol)),
            false => self.globals.insert(name.into(), symbol),
        };
    }

    /// Without looking at the file's top level.
    pub(super) fn in_scope(&self, name: &str) -> Option<&Symbol> {
        self.scopes[self.frame.first_scope..]
            .iter()
            .rev()
            .find_map(|scope| scope.get(name))
    }

    fn find(&mut self, name: &str) -> Result<Option<Symbol>> {
        if self.in_scope(name).or(self.globals.get(name)).is_none() {
            let frame = Frame {
                first_scope: self.scopes.len(),
                ..Frame::default()
            };
            self.in_frame(frame, |this| this.declare_global(name))?;
        }
        Ok(self.in_scope(name).or(self.globals.get(name)).cloned())
    }

    pub(super) fn look_up(&mut self, name: &str) -> Result<Symbol> {
        self.find(name)?.ok_or_else(|| match name {
            "stdin" | "stdout" | "stderr" => self.untranslatable("input or output"),
            _ if self.unit.function(name).is_some() => {
                self.untranslatable("a pointer to a function")
            }
            _ if self.unit.declaring(name).next().is_some() => self
                .error(format!(
                    "`{name}` is a global variable, whose value is not known"
                ))
                .with_help("pass it as a parameter, or make it `const` and give it a value"),
            _ => self
                .error(format!("`{name}` is not declared, and has no value"))
                .with_help(format!(
                    "if it is a size, add `--set {name}=…`, or name it in [sizes]"
                )),
        })
    }

    /// Globals are declared when they are first used, so that the others do no harm.
    fn declare_global(&mut self, name: &str) -> Result<()> {
        let unit = self.unit;
        for item in unit.declaring(name).filter(|item| item.function.is_none()) {
            let Content::Declaration(declaration) = item.content.as_ref().map_err(Clone::clone)?
            else {
                continue;
            };
            let mut declarators = declaration.declarators.iter();
            let declarator = declarators.find(|it| it.name == name);
            let is_constant = declaration.is_const || unit.is_never_changed(declaration, name);
            if declarator.is_some_and(|it| {
                declaration.storage != Storage::Typedef && !(is_constant && it.value.is_some())
            }) {
                continue;
            }
            let declare = |this: &mut Self| {
                let base = this.specified(declaration)?;
                declarator.map_or(Ok(()), |it| this.declare_one(declaration, it, base, true))
            };
            return self.enter(declaration.at, |this| this.peek(declare).map(drop));
        }
        Ok(())
    }

    pub(super) fn declare(&mut self, declaration: &Declaration) -> Result<()> {
        let base = self.specified(declaration)?;
        declaration
            .declarators
            .iter()
            .try_for_each(|it| self.declare_one(declaration, it, base.clone(), false))
    }

    /// The same where a jump passes over it.
    pub(super) fn declare_bare(&mut self, declaration: &Declaration) -> Result<()> {
        let (before, first) = (self.flow.clone(), self.variables.len());
        let result = self.block(|this| this.declare(declaration));
        self.flow = before;
        self.flow
            .state
            .known
            .extend((first..self.variables.len()).map(|it| (it, Default::default())));
        result.map(drop)
    }

    fn declare_one(
        &mut self,
        declaration: &Declaration,
        declarator: &Declarator,
        base: Type,
        is_global: bool,
    ) -> Result<()> {
        if matches!(declarator.layers.last(), Some(Layer::Function(_)))
            && declaration.storage != Storage::Typedef
        {
            return Ok(());
        }
        self.enter(declarator.at, |this| {
            let (name, value) = (&declarator.name, declarator.value.as_ref());
            let ty = this.derived(base, &declarator.layers)?;
            if declaration.storage == Storage::Typedef {
                this.define(name, Symbol::Type(ty));
                return Ok(());
            }
            let lasts = is_global || declaration.storage != Storage::Automatic;
            let is_fixed = is_global
                || declaration.is_const
                    && !declarator
                        .layers
                        .iter()
                        .any(|it| matches!(it, Layer::Pointer));
            if is_fixed
                && (lasts || matches!(ty, Type::Array(..)))
                && let Some(value) = value
                && let Some(symbol) = this.constant_object(name, &ty, value)?
            {
                this.define(name, symbol);
                return Ok(());
            }
            if lasts {
                return Err(this
                    .error(format!(
                        "`{name}` outlives a call, and is not a constant number or table"
                    ))
                    .with_help(
                        "pass it as a parameter, or make it a local variable without `static`",
                    ));
            }
            if let (Type::Pointer(_) | Type::Number(_), Some(value)) =
                (&ty, value.filter(|it| !matches!(it.form, Form::List(_))))
            {
                // It is in scope for its own initialiser, as in `double *p = malloc(n * sizeof *p)`.
                let object = this.new_variables(name, &ty)?;
                this.define(name, Symbol::Object(object.clone()));
                return this.for_each_base(&|this| {
                    this.value(value)
                        .and_then(|it| this.assign(&object, it))
                        .map(drop)
                });
            }
            let object = this.object(name, ty, value)?;
            this.define(name, Symbol::Object(object));
            Ok(())
        })
    }

    /// The type of a parameter, or the one in a cast.
    pub(super) fn type_of_single(&mut self, declaration: &Declaration) -> Result<Type> {
        self.enter(declaration.at, |this| {
            let base = this.specified(declaration)?;
            this.derived(base, &declaration.declarators[0].layers)
        })
    }

    pub(super) fn derived(&mut self, base: Type, layers: &[Layer]) -> Result<Type> {
        layers.iter().try_fold(base, |ty, layer| match layer {
            _ if ty.weight() > HEAVIEST_TYPE => Err(self.untranslatable("so intricate a type")),
            Layer::Pointer => Ok(Type::Pointer(ty.into())),
            Layer::Array(None) if ty.cells() > 0 => Ok(Type::Array(ty.into(), 0)),
            Layer::Array(None) => self.array_of(ty, 1),
            Layer::Array(Some((extent, _))) => {
                let value = self.constant(extent, "an array's extent")?;
                self.enter(extent.at, |this| this.array_of(ty, value))
            }
            Layer::Function(_) => Err(self.untranslatable("a pointer to a function")),
        })
    }

    pub(super) fn array_of(&self, inner: Type, extent: i64) -> Result<Type> {
        if !(1..=limits::EXTENT).contains(&extent) {
            return Err(self
                .error(format!(
                    "an extent is at least 1 and below 2^31, and this is {extent}"
                ))
                .with_help("check [sizes] and `--set`"));
        }
        let array = Type::Array(inner.into(), extent as usize);
        match array.cells() as u64 {
            0 => Err(self.error("the size of this array's entries is not known")),
            cells if cells > limits::CELLS => {
                Err(self.error("this array has more than 2^48 cells, which no memory holds"))
            }
            _ if array.shape().len() > limits::RANK => {
                Err(self.error(format!("an array has at most {} axes", limits::RANK)))
            }
            _ => Ok(array),
        }
    }

    pub(super) fn specified(&mut self, declaration: &Declaration) -> Result<Type> {
        match &declaration.base {
            Specifier::Untranslatable(what) => Err(self.untranslatable(what)),
            Specifier::Of(node) => self.type_of(node),
            Specifier::Words(words) => match &words[..] {
                [name] if name == "void" => Ok(Type::Void),
                [name] if let Some(Symbol::Type(ty)) = self.find(name)? => Ok(ty),
                _ => {
                    let scalar = Scalar::of_typedef(&words[0]).or_else(|| Scalar::of_words(words));
                    scalar.map(Type::Number).ok_or_else(|| {
                        self.untranslatable(&format!("the type `{}`", words.join(" ")))
                    })
                }
            },
            Specifier::Struct(tag, None) | Specifier::Enum(tag, None) => match tag
                .as_ref()
                .map(|tag| self.find(tag))
                .transpose()?
                .flatten()
            {
                Some(Symbol::Type(ty)) => Ok(ty),
                _ => Err(self.error(format!(
                    "`{}` is not defined",
                    tag.as_deref().unwrap_or_default()
                ))),
            },
            Specifier::Struct(tag, Some(members)) => {
                // A member that points to the struct itself points to nothing that can be used.
                tag.iter()
                    .for_each(|tag| self.define(tag, Symbol::Type(Type::Void)));
                let ty = self.record(members);
                if let Some(tag) = tag {
                    match &ty {
                        Ok(ty) => self.define(tag, Symbol::Type(ty.clone())),
                        Err(_) => drop(self.globals.remove(tag)),
                    }
                }
                ty
            }
            Specifier::Enum(tag, Some(members)) => {
                let (mut next, mut element) = (0, Element::U32);
                for (name, value) in members {
                    let value = value
                        .as_ref()
                        .map_or(Ok(next), |it| self.constant(it, "an enumerator"))?;
                    if i32::try_from(value).is_err() {
                        return Err(self.untranslatable("an enumerator that is no `int`"));
                    }
                    self.define(name, Symbol::Constant(Value::Number(Number::int(value))));
                    (next, element) = (value + 1, if value < 0 { Element::I32 } else { element });
                }
                tag.iter()
                    .for_each(|tag| self.define(tag, Symbol::Type(Type::of(element))));
                Ok(Type::of(element))
            }
        }
    }

    fn record(&mut self, declarations: &[Declaration]) -> Result<Type> {
        let (mut members, mut weight) = (Vec::new(), 0);
        for declaration in declarations {
            self.enter(declaration.at, |this| {
                let base = this.specified(declaration)?;
                if declaration.declarators.is_empty() {
                    return Err(this.untranslatable("a member without a name"));
                }
                for declarator in &declaration.declarators {
                    let ty = this.derived(base.clone(), &declarator.layers)?;
                    weight += ty.weight();
                    if ty.cells() == 0
                        || ty.cells() as u64 > limits::EXTENT as u64
                        || weight > HEAVIEST_TYPE
                    {
                        return Err(this.untranslatable("a member of unknown or very large size"));
                    }
                    members.push((declarator.name.clone(), ty));
                }
                Ok(())
            })?;
        }
        Ok(Type::Struct(Rc::new(Record { members })))
    }
}

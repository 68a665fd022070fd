//! What names hold.

use std::collections::BTreeMap;

use super::value::Value;
use crate::lowering::build::int;
use crate::program::BinaryOp;
use crate::program::walk::sources_of;
use crate::python::arrays::scalar::common_typing;
use crate::python::arrays::{Code, DType, Scalar};

pub type Variables<'a> = BTreeMap<&'a str, Variable<'a>>;

#[derive(Clone)]
pub struct Variable<'a> {
    /// `None` if only its home has it.
    pub value: Option<Value<'a>>,
    /// Numbers the assignment that gave it.
    pub serial: usize,
    /// The locals in which a loop carries a number from round to round. Each assignment that suits them stores there.
    pub home: Option<Scalar>,
    /// Whether the home has its value.
    pub is_home: bool,
}

struct Scope<'a> {
    variables: Variables<'a>,
    parent: Option<usize>,
    is_users: bool,
}

/// One for each module, call and comprehension. Closures keep theirs, so none is dropped.
#[derive(Default)]
pub struct Scopes<'a> {
    all: Vec<Scope<'a>>,
    /// By serial: when it was last read.
    read_at: Vec<usize>,
    pub clock: usize,
    /// How many there have been.
    pub assignments: usize,
}

impl<'a> Scopes<'a> {
    pub fn open(
        &mut self,
        parent: Option<usize>,
        is_users: bool,
        locals: impl IntoIterator<Item = &'a str>,
    ) -> usize {
        let variables = locals
            .into_iter()
            .map(|name| (name, self.holding(Value::Unbound)))
            .collect();
        self.all.push(Scope {
            variables,
            parent,
            is_users,
        });
        self.all.len() - 1
    }

    pub fn is_users(&self, scope: usize) -> bool {
        self.all[scope].is_users
    }

    pub fn variables(&mut self, scope: usize) -> &mut Variables<'a> {
        &mut self.all[scope].variables
    }

    /// A variable that has just been assigned.
    pub fn holding(&mut self, value: Value<'a>) -> Variable<'a> {
        self.read_at.push(0);
        Variable {
            value: Some(value),
            serial: self.read_at.len() - 1,
            home: None,
            is_home: false,
        }
    }

    /// One whose value is in its home.
    pub fn at_home(&mut self, home: Scalar) -> Variable<'a> {
        Variable {
            value: None,
            home: Some(home),
            is_home: true,
            ..self.holding(Value::Unbound)
        }
    }

    pub fn note_read(&mut self, variable: &Variable) {
        self.clock += 1;
        self.read_at[variable.serial] = self.clock;
    }

    pub fn is_read_since(&self, variable: &Variable, clock: usize) -> bool {
        self.read_at[variable.serial] > clock
    }

    pub fn value_of(&mut self, code: &mut Code, variable: &Variable<'a>) -> Value<'a> {
        self.note_read(variable);
        match (&variable.value, &variable.home) {
            (None, Some(home)) => Value::Scalar(load(code, home)),
            (value, _) => value.clone().unwrap_or(Value::Unbound),
        }
    }

    /// `None` if no scope has the name.
    pub fn get(&mut self, code: &mut Code, scope: usize, name: &str) -> Option<Value<'a>> {
        let mut outwards = std::iter::successors(Some(scope), |it| self.all[*it].parent);
        let owner = outwards.find(|it| self.all[*it].variables.contains_key(name))?;
        let value = self.value_of(code, &self.all[owner].variables[name].clone());
        // What a test shows of a number holds for its later reads only if they give the same expression.
        if let Some(variable) = self.all[owner]
            .variables
            .get_mut(name)
            .filter(|_| owner == scope)
        {
            variable.value = Some(value.clone());
        }
        Some(value)
    }

    pub fn set(&mut self, code: &mut Code, scope: usize, name: &'a str, value: Value<'a>) {
        let home = self.all[scope]
            .variables
            .get(name)
            .and_then(|it| it.home.clone());
        let mut is_home = false;
        self.assignments += 1;
        if let (Some(home), Value::Scalar(scalar)) = (&home, &value) {
            is_home = common_typing([(home.typing, None), (scalar.typing, scalar.range(code))])
                == home.typing;
            if is_home {
                save(code, home, scalar);
            }
        }
        let variable = Variable {
            home,
            is_home,
            ..self.holding(value)
        };
        self.all[scope].variables.insert(name, variable);
    }
}

/// The value that some locals have now.
pub fn load(code: &mut Code, cell: &Scalar) -> Scalar {
    let mut value = cell.clone().steady(code);
    if cell.typing.dtype == DType::Bool {
        value.parts[0] = code.compare(BinaryOp::Ne, &value.parts[0], &int(0));
    }
    value
}

pub fn save(code: &mut Code, cell: &Scalar, value: &Scalar) {
    for (part, value) in cell.parts.iter().zip(value.cast(code, cell.typing).parts) {
        for local in sources_of(part) {
            code.store(local, Vec::new(), value.clone());
        }
    }
}

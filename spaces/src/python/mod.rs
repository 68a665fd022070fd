//! The Python front end: from the user's NumPy function to a loop program.
//!
//! [`interpret`] runs the function on its arguments' types and shapes. It does its arithmetic through [`arrays`], which
//! writes a loop nest for each operation. Most of NumPy is in `library`, as Python that is run the same way.
//! [`optimise`] merges the nests, and [`original`] prints them as the C that a search takes for its reference.

mod arrays;
mod calling;
mod interpret;
mod optimise;
mod original;
mod source;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use itertools::Itertools;
use ruff_python_ast::{self as ast, Stmt};
use ruff_text_size::Ranged;

pub(crate) use arrays::{DType, Kind};
pub use calling::{Calling, Count, Fault, Passed, Returned};

use crate::error::Result;
use crate::formula::Constants;
use crate::lowering::{build, on_deep_stack, tidy};
use crate::program::loops::{self, Block, Loops};
use crate::program::walk::statements;
use crate::program::{BinaryOp, Element, Program, Role, Source, Var};
use crate::syntax::Word;
use crate::{Error, limits, suggest};
use arrays::Code;
use arrays::code::NO_FAULT;
use interpret::entry::{Interpreted, interpret};
use source::{Module, Names};

/// An entry of `[arrays]`.
pub(crate) struct Declared {
    pub key: Word,
    pub dtype: DType,
    /// In place of that, for the array of a `[kernel]`.
    pub half: Option<crate::program::Element>,
    pub shape: Vec<usize>,
}

/// What the space file says about the function.
pub(crate) struct Request<'a> {
    pub entry: Option<Word>,
    pub constants: &'a Constants,
    pub declared: Vec<Declared>,
    /// Whether `tunejit` calls it, which passes counts at run time and needs no copy of an argument that is returned.
    pub is_jit: bool,
}

pub(crate) struct Translation {
    /// Named after the entry.
    pub program: Program,
    pub calling: Calling,
    /// By array: NumPy's type for it, if it is an argument or a result.
    pub dtypes: BTreeMap<usize, DType>,
    /// The tokens of the entry and of all that it uses.
    pub canonical: String,
}

/// `name` is the file's, for messages.
pub(crate) fn translate(name: &str, text: &str, request: &Request) -> Result<Translation> {
    on_deep_stack(|| {
        let module = Module::parse(name, text)?;
        let entry = entry(&module, request.entry.as_ref())?;
        let statements = module.statements_behind(entry.name.as_str());
        check_used(&statements, entry, &request.declared)?;
        let interpreted = interpret(&module, &entry.name, &statements, request)?;
        let canonical = format!(
            "entry {}\n{}",
            entry.name,
            statements
                .iter()
                .map(|it| module.canonical(it.range()))
                .join("\n")
        );
        finish(&module, entry.name.as_str(), interpreted, canonical).map_err(|error| {
            error
                .or_at(&source::span(entry.name.range()))
                .within(&module.origin)
        })
    })
}

/// By default, the only function that no other calls.
fn entry<'a>(module: &'a Module, named: Option<&Word>) -> Result<&'a ast::StmtFunctionDef> {
    let names = || module.functions().map(|it| it.name.as_str()).unique();
    let name = match named {
        Some(name) => name.text.as_str(),
        None => {
            let mut called = BTreeSet::from(["main"]);
            for function in module.functions().filter(|it| it.name.as_str() != "main") {
                called.extend(
                    Names::of(&function.body)
                        .read
                        .iter()
                        .map(|it| it.0)
                        .filter(|it| *it != function.name.as_str()),
                );
            }
            let is_root = |name: &&str| !called.contains(name);
            names().filter(is_root).exactly_one().map_err(|mut roots| {
                let message = match roots.join("`, `") {
                    none if none.is_empty() => {
                        format!("{} defines no function to tune", module.origin.name())
                    }
                    some => format!(
                        "{} has several functions to tune: `{some}`",
                        module.origin.name()
                    ),
                };
                Error::new(message).with_help("name one in `entry`")
            })?
        }
    };
    module
        .functions()
        .filter(|it| it.name.as_str() == name)
        .last()
        .ok_or_else(|| {
            let error = Error::new(format!(
                "{} defines no function `{name}`",
                module.origin.name()
            ));
            error
                .placed(named.map(|it| it.span.clone()))
                .with_help(suggest(name, names()))
        })
}

fn check_used(
    statements: &[&Stmt],
    entry: &ast::StmtFunctionDef,
    declared: &[Declared],
) -> Result<()> {
    let names = Vec::from_iter(
        statements
            .iter()
            .map(|it| Names::of(std::slice::from_ref(*it))),
    );
    let is_used =
        |name: &str| entry.parameters.includes(name) || names.iter().any(|it| it.mentions(name));
    match declared.iter().find(|it| !is_used(&it.key.text)) {
        None => Ok(()),
        Some(Declared { key, .. }) => Err(Error::at(
            &key.span,
            format!("`{}` has no parameter `{}`", entry.name, key.text),
        )
        .with_help(suggest(
            &key.text,
            entry.parameters.iter().map(|it| it.name().as_str()),
        ))),
    }
}

/// Refuses an array that no memory holds. An extent that data gives may have no bound but that on all counts.
fn check_size(name: &str, shape: &[usize]) -> Result<()> {
    if shape.iter().any(|it| *it as i64 >= limits::PYTHON_COUNT) {
        return Err(Error::new(format!("nothing bounds the size of `{name}` below 2^30"))
            .with_help("memory is set aside before the call: bound a size that data gives, as in `min(n, 1000)`"));
    }
    match shape.iter().map(|it| *it as f64).product::<f64>() <= limits::CELLS as f64 {
        true => Ok(()),
        false => Err(Error::new(format!(
            "`{name}` has more than 2^48 cells, which no memory holds"
        ))),
    }
}

/// Refuses a value that has outlived the loop whose index it has, as one that a closure keeps may.
fn check_indices(block: &[loops::Stmt], around: &mut Vec<usize>) -> Result<()> {
    for statement in block {
        let variables = statement
            .expressions()
            .into_iter()
            .flat_map(|it| it.variables());
        if !variables
            .into_iter()
            .all(|it| matches!(it, Var::Index(index) if around.contains(&index)))
        {
            return Err(Error::new(
                "a function that is made in a loop cannot be called after it",
            ));
        }
        let depth = around.len();
        if let loops::Stmt::For { index, .. } = statement {
            around.push(*index);
        }
        statement
            .blocks()
            .into_iter()
            .try_for_each(|inner| check_indices(inner, around))?;
        around.truncate(depth);
    }
    Ok(())
}

fn finish(
    module: &Module,
    name: &str,
    interpreted: Interpreted,
    canonical: String,
) -> Result<Translation> {
    let Interpreted {
        mut code,
        mut body,
        mut calling,
        dtypes,
    } = interpreted;
    check_indices(&body, &mut Vec::new())?;
    let (fault, first) = (
        code.array("fault", Element::I32, Vec::new()),
        code.read(code.first_fault, Vec::new()),
    );
    let number = build::binary(BinaryOp::Mod, first, build::int(NO_FAULT));
    body.push(code.assignment(fault, number));
    let mut body = optimise::optimised(&mut code, body);
    let may_raise = may_raise(&code, &body);
    // A program has to store something.
    if may_raise
        || loops::written(&body)
            .iter()
            .all(|it| *it == fault || !matches!(it, Source::Array { .. }))
    {
        (calling.fault, calling.faults) = (
            Some(code.arrays.len() - 1),
            if may_raise {
                code.faults.clone()
            } else {
                Vec::new()
            },
        );
    } else {
        body.pop();
        code.arrays.pop();
    }
    for statement in statements(&body) {
        if let loops::Stmt::Store(loops::Store {
            target: Source::Temporary(local),
            place,
            ..
        }) = statement
        {
            let local = &code.loops.locals[*local];
            check_size(&local.name, &local.shape)
                .map_err(|error| error.or_at(&module.span_at(place)))?;
        }
    }
    let loops = Loops { body, ..code.loops };
    let mut program =
        tidy::finish(name, loops, code.arrays, code.tables, &code.place).map_err(Error::new)?;
    // A result with no cells is stored to nowhere.
    let first_result = calling.parameters.len();
    for (place, array) in program.arrays.iter_mut().enumerate().skip(first_result) {
        if dtypes.contains_key(&place) {
            array.role = Role::Output;
        }
    }
    let original = original::of(&program);
    Arc::make_mut(program.loops.as_mut().expect("it is a loop program")).original = original;
    Ok(Translation {
        program,
        calling,
        dtypes,
        canonical,
    })
}

fn may_raise(code: &Code, body: &Block) -> bool {
    loops::any(
        body,
        &|it| matches!(it, loops::Stmt::Store(store) if store.target == code.first_fault && store.value.as_int() != Some(NO_FAULT)),
    ) || matches!(body.last(), Some(loops::Stmt::Store(store)) if store.value.as_int().is_some_and(|it| it != 0))
}

//! Python files, parsed: the user's, and those of the library.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use miette::NamedSource;
use ruff_python_ast::token::TokenKind;
use ruff_python_ast::visitor::{self, Visitor};
use ruff_python_ast::{self as ast, Expr, ExprContext, Stmt};
use ruff_text_size::{Ranged, TextRange};

use crate::Error;
use crate::error::{Origin, Result, Span};
use crate::program::loops::Place;

/// NumPy's functions that are built from others, each file with the module that it is a part of.
const LIBRARY: [(&str, &str); 11] = [
    ("builtins", include_str!("library/python_builtins.py")),
    ("math", include_str!("library/python_math.py")),
    ("ndarray", include_str!("library/methods.py")),
    ("ufunc", include_str!("library/ufunc_methods.py")),
    ("numpy", include_str!("library/constructors.py")),
    ("numpy", include_str!("library/elementwise.py")),
    ("numpy", include_str!("library/shapes.py")),
    ("numpy", include_str!("library/reductions.py")),
    ("numpy", include_str!("library/products.py")),
    ("numpy", include_str!("library/searching.py")),
    ("numpy.linalg", include_str!("library/linalg.py")),
];

pub struct Module {
    pub body: Vec<Stmt>,
    /// The names that its top assigns, other than by importing.
    pub defined: BTreeSet<String>,
    pub origin: Origin,
    tokens: Vec<(TextRange, TokenKind)>,
    /// Where each line starts.
    lines: Vec<usize>,
    name: Arc<str>,
}

pub fn span(range: TextRange) -> Span {
    range.start().to_usize()..range.end().to_usize()
}

/// Each file of the library, with its module's name.
pub fn library() -> &'static [(&'static str, Module)] {
    static PARSED: LazyLock<Vec<(&str, Module)>> = LazyLock::new(|| {
        let parse = |(name, text)| {
            (
                name,
                Module::parse(name, text).expect("the library is Python"),
            )
        };
        LIBRARY.into_iter().map(parse).collect()
    });
    &PARSED
}

impl Module {
    pub fn parse(name: &str, text: &str) -> Result<Self> {
        let origin = Arc::new(NamedSource::new(name, text.to_owned()));
        let parsed = ruff_python_parser::parse_module(text).map_err(|error| {
            Error::at(
                &span(error.location),
                format!("this is not Python: {}", error.error),
            )
            .within(&origin)
        })?;
        let starts = text.match_indices('\n').map(|it| it.0 + 1);
        let own = parsed
            .suite()
            .iter()
            .filter(|it| !matches!(it, Stmt::Import(_) | Stmt::ImportFrom(_)));
        Ok(Self {
            defined: own
                .flat_map(|it| Names::of(std::slice::from_ref(it)).bound)
                .map(String::from)
                .collect(),
            tokens: parsed
                .tokens()
                .iter()
                .map(|it| (it.range(), it.kind()))
                .collect(),
            body: parsed.into_syntax().body.into_iter().collect(),
            lines: [0].into_iter().chain(starts).collect(),
            name: name.into(),
            origin,
        })
    }

    pub fn text(&self, range: TextRange) -> &str {
        &self.origin.inner()[span(range)]
    }

    /// The tokens of a statement, which owe nothing to comments, blank lines or spaces.
    pub fn canonical(&self, range: TextRange) -> String {
        let first = self
            .tokens
            .partition_point(|it| it.0.start() < range.start());
        let inside = self.tokens[first..]
            .iter()
            .take_while(|it| it.0.end() <= range.end());
        let spelt = inside.filter_map(|(range, kind)| match kind {
            TokenKind::Comment | TokenKind::NonLogicalNewline => None,
            TokenKind::Newline => Some(";"),
            TokenKind::Indent => Some("{"),
            TokenKind::Dedent => Some("}"),
            _ => Some(self.text(*range)),
        });
        Vec::from_iter(spelt)
            .join(" ")
            .trim_start_matches(['}', ' '])
            .into()
    }

    pub fn place(&self, offset: usize) -> Place {
        // Counting the characters of a longer line for each of its expressions would take too long.
        const LONGEST_COUNTED: usize = 1000;
        let line = self.lines.partition_point(|start| *start <= offset);
        let before = &self.origin.inner()[self.lines[line - 1]..offset];
        let column = if before.len() <= LONGEST_COUNTED {
            before.chars().count()
        } else {
            before.len()
        };
        Place {
            file: self.name.clone(),
            line,
            column: column + 1,
        }
    }

    /// The way back from a place.
    pub fn span_at(&self, place: &Place) -> Span {
        let start = self.lines[place.line - 1];
        let offset = start
            + self.origin.inner()[start..]
                .char_indices()
                .nth(place.column - 1)
                .map_or(0, |it| it.0);
        offset..offset
    }

    pub fn functions(&self) -> impl Iterator<Item = &ast::StmtFunctionDef> {
        self.body.iter().filter_map(Stmt::as_function_def_stmt)
    }

    /// The statements at its top that a name's value may depend on, in order. A script's main part is left out.
    pub fn statements_behind(&self, name: &str) -> Vec<&Stmt> {
        let is_main = |it: &&Stmt| matches!(it, Stmt::If(it) if Names::of_expr(&it.test).mentions("__name__"));
        let all = Vec::from_iter(
            self.body
                .iter()
                .filter(|it| !is_main(it))
                .map(|it| (it, Names::of(std::slice::from_ref(it)))),
        );
        let (mut wanted, mut taken) = (BTreeSet::from([name, "*"]), vec![false; all.len()]);
        let data = BTreeSet::from_iter(
            all.iter()
                .filter(|it| !it.1.is_definition)
                .flat_map(|it| &it.1.bound),
        );
        loop {
            let count = wanted.len();
            for ((_, names), is_taken) in all.iter().zip(&mut taken) {
                let changes = |it: &&str| wanted.contains(it) && data.contains(it);
                if !*is_taken
                    && (!names.bound.is_disjoint(&wanted) || names.changed.iter().any(changes))
                {
                    wanted.extend(
                        names
                            .read
                            .iter()
                            .map(|it| it.0)
                            .filter(|it| !names.own.contains(it)),
                    );
                    *is_taken = true;
                }
            }
            if wanted.len() == count {
                return all
                    .iter()
                    .zip(taken)
                    .filter(|it| it.1)
                    .map(|it| it.0.0)
                    .collect();
            }
        }
    }
}

/// The names in some statements.
#[derive(Default)]
pub struct Names<'a> {
    /// Those that they assign, outside any function or comprehension.
    pub bound: BTreeSet<&'a str>,
    /// Each read, anywhere.
    pub read: Vec<(&'a str, TextRange)>,
    /// Those whose object they may change in place, outside any function.
    pub changed: BTreeSet<&'a str>,
    /// Those that a `global` statement names.
    pub global: BTreeSet<&'a str>,
    /// Those that belong to a function that they define, unless its defaults read them.
    own: BTreeSet<&'a str>,
    /// Whether they define a function or import something.
    pub is_definition: bool,
    is_inside: bool,
}

impl<'a> Names<'a> {
    pub fn of(body: &'a [Stmt]) -> Self {
        let mut names = Self::default();
        names.visit_body(body);
        names
    }

    pub fn of_expr(expr: &'a Expr) -> Self {
        let mut names = Self::default();
        names.visit_expr(expr);
        names
    }

    pub fn mentions(&self, name: &str) -> bool {
        self.read.iter().any(|it| it.0 == name)
    }

    fn bind(&mut self, name: &'a str) {
        if !self.is_inside {
            self.bound.insert(name);
        }
    }

    fn inside(&mut self, visit: impl FnOnce(&mut Self)) {
        let was_inside = std::mem::replace(&mut self.is_inside, true);
        visit(self);
        self.is_inside = was_inside;
    }

    fn note_change(&mut self, mut target: &'a Expr) {
        while let Expr::Subscript(ast::ExprSubscript { value, .. })
        | Expr::Attribute(ast::ExprAttribute { value, .. }) = target
        {
            target = value;
        }
        if let (Expr::Name(name), false) = (target, self.is_inside) {
            self.changed.insert(name.id.as_str());
        }
    }
}

impl<'a> Visitor<'a> for Names<'a> {
    fn visit_stmt(&mut self, statement: &'a Stmt) {
        match statement {
            Stmt::FunctionDef(function) => {
                self.bind(function.name.as_str());
                let before = self.read.len();
                self.visit_parameters(&function.parameters);
                function
                    .decorator_list
                    .iter()
                    .for_each(|it| self.visit_decorator(it));
                if !self.is_inside {
                    let inner = Names::of(&function.body);
                    let own = function
                        .parameters
                        .iter()
                        .map(|it| it.name().as_str())
                        .chain(inner.bound);
                    let is_outer = |name: &&str| self.read[before..].iter().any(|it| it.0 == *name);
                    self.own = own
                        .filter(|it| !is_outer(it) && !inner.global.contains(it))
                        .collect();
                    self.is_definition = true;
                }
                return self.inside(|names| names.visit_body(&function.body));
            }
            Stmt::ClassDef(class) => return self.bind(class.name.as_str()),
            Stmt::Import(ast::StmtImport { names, .. })
            | Stmt::ImportFrom(ast::StmtImportFrom { names, .. }) => {
                names.iter().for_each(|alias| self.bind(bound_by(alias)));
                self.is_definition = true;
            }
            Stmt::Global(global) => self
                .global
                .extend(global.names.iter().map(|it| it.as_str())),
            Stmt::AugAssign(assignment) => {
                self.read.extend(
                    assignment
                        .target
                        .as_name_expr()
                        .map(|it| (it.id.as_str(), it.range())),
                );
            }
            Stmt::Expr(ast::StmtExpr { value, .. }) => {
                if let Expr::Call(call) = &**value
                    && call
                        .func
                        .as_name_expr()
                        .is_none_or(|it| it.id.as_str() != "print")
                {
                    let named = call.arguments.keywords.iter().map(|it| &it.value);
                    call.arguments
                        .args
                        .iter()
                        .chain(named)
                        .chain([&*call.func])
                        .for_each(|it| self.note_change(it));
                }
            }
            _ => {}
        }
        visitor::walk_stmt(self, statement);
    }

    fn visit_annotation(&mut self, _: &'a Expr) {}

    fn visit_expr(&mut self, expr: &'a Expr) {
        match expr {
            Expr::Name(name) if name.ctx == ExprContext::Load => {
                self.read.push((name.id.as_str(), name.range()))
            }
            Expr::Name(name) => self.bind(name.id.as_str()),
            Expr::Subscript(ast::ExprSubscript {
                ctx: ExprContext::Store,
                ..
            })
            | Expr::Attribute(ast::ExprAttribute {
                ctx: ExprContext::Store,
                ..
            }) => self.note_change(expr),
            Expr::Lambda(_)
            | Expr::ListComp(_)
            | Expr::Generator(_)
            | Expr::SetComp(_)
            | Expr::DictComp(_) => {
                return self.inside(|names| visitor::walk_expr(names, expr));
            }
            _ => {}
        }
        visitor::walk_expr(self, expr);
    }
}

/// The name that an import assigns.
pub fn bound_by(alias: &ast::Alias) -> &str {
    let path = alias.asname.as_ref().unwrap_or(&alias.name).as_str();
    path.split('.').next().unwrap_or(path)
}

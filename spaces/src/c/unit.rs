//! A file as top-level items, each parsed alone, so that one that cannot be read harms only what reaches it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use tree_sitter::{Node as Tree, Parser};

use super::Preprocessed;
use super::parse::{Reader, children};
use super::skeleton::{Skeleton, among};
use super::syntax::{Declaration, Function, Storage};
use super::tokens::{At, Tokens};
use crate::error::Result;
use crate::{Error, limits, suggest};

pub struct Unit {
    pub tokens: Tokens,
    pub items: Vec<Item>,
    /// The names that stand for sizes and constants, since nothing in scope declares them, with their values.
    pub numbers: BTreeMap<At, String>,
    /// The items that declare each name or tag.
    declaring: BTreeMap<String, Vec<usize>>,
}

pub struct Item {
    pub tokens: Range<At>,
    /// The name of the function that it defines.
    pub function: Option<String>,
    /// Names and tags, the latter as in `struct point`.
    pub declares: Vec<String>,
    /// Those that it takes from outside itself.
    pub uses: BTreeSet<String>,
    pub content: Result<Content>,
}

pub enum Content {
    Function(Function),
    Declaration(Declaration),
}

/// The names in one item's tree.
#[derive(Default)]
struct Names {
    /// Those declared inside it, each with the tokens that can see it.
    inner: BTreeMap<String, Vec<Range<At>>>,
    outer: Vec<String>,
    in_expressions: Vec<At>,
    first_error: Option<At>,
    too_deep: Option<At>,
}

impl Unit {
    pub fn parse(source: &Preprocessed, numbers: &BTreeMap<String, String>) -> Self {
        let mut unit = Self {
            tokens: Tokens::of(source),
            items: Vec::new(),
            numbers: BTreeMap::new(),
            declaring: BTreeMap::new(),
        };
        let mut parser = Parser::new();
        parser
            .set_language(&tree_sitter_c::LANGUAGE.into())
            .expect("the grammar suits the parser");
        let (mut typedefs, mut start) = (BTreeSet::new(), 0);
        while start < unit.tokens.all.len() {
            let (end, function) = item_from(&unit.tokens, start);
            let skeleton = Skeleton::parse(&mut parser, &unit.tokens, start..end, &typedefs);
            let item = unit.item(start..end, function, &skeleton, numbers);
            if let Ok(Content::Declaration(declaration)) = &item.content
                && declaration.storage == Storage::Typedef
            {
                typedefs.extend(declaration.declarators.iter().map(|it| it.name.clone()));
            }
            for name in &item.declares {
                unit.declaring
                    .entry(name.clone())
                    .or_default()
                    .push(unit.items.len());
            }
            unit.items.push(item);
            start = end;
        }
        unit
    }

    fn item(
        &mut self,
        range: Range<At>,
        function: Option<String>,
        skeleton: &Skeleton,
        numbers: &BTreeMap<String, String>,
    ) -> Item {
        let (tokens, root) = (&self.tokens, skeleton.tree.root_node());
        let mut names = Names::default();
        names.gather(tokens, skeleton, root, None, 0);
        let is_inner = |at: At| {
            let scopes = names.inner.get(tokens.text(at));
            scopes.is_some_and(|scopes| scopes.iter().any(|scope| scope.contains(&at)))
        };
        for &at in names.in_expressions.iter().filter(|at| !is_inner(**at)) {
            let name = tokens.text(at);
            if let Some(value) = numbers
                .get(name)
                .filter(|_| !self.declaring.contains_key(name))
            {
                self.numbers.insert(at, value.clone());
            }
        }
        let before = |at: At| tokens.text(at.wrapping_sub(1));
        let uses = range
            .clone()
            .filter(|at| tokens.all[*at].is_word() && !among(". ->", before(*at)));
        let uses = uses.filter_map(|at| match among("struct union enum", before(at)) {
            true => Some(format!("{} {}", before(at), tokens.text(at))),
            false => (!is_inner(at)).then(|| tokens.text(at).to_owned()),
        });
        let reader = Reader {
            tokens,
            skeleton,
            numbers: &self.numbers,
        };
        let unreadable = |at| Err(tokens.error(at, "this is not C that tune can read"));
        let content = match (names.too_deep, names.first_error, &children(root)[..]) {
            (Some(at), ..) => Err(tokens.error(
                at,
                format!("this is nested more than {} deep", limits::C_NESTING),
            )),
            (_, Some(at), _) => unreadable(at),
            (_, _, [tree]) if tree.kind() == "function_definition" => {
                reader.function(*tree).map(Content::Function)
            }
            (_, _, [tree]) => reader.declaration(*tree).map(Content::Declaration),
            _ => unreadable(range.start),
        };
        let function = match &content {
            Ok(Content::Function(function)) => Some(function.declarator().name.clone()),
            _ => function,
        };
        Item {
            uses: uses.collect(),
            declares: match &function {
                Some(name) => vec![name.clone()],
                None => names.outer,
            },
            tokens: range,
            function,
            content,
        }
    }

    /// The items that declare a name or a tag.
    pub fn declaring(&self, name: &str) -> impl Iterator<Item = &Item> {
        self.declaring
            .get(name)
            .into_iter()
            .flatten()
            .map(|item| &self.items[*item])
    }

    /// The function of this name, if the file defines one.
    pub fn function(&self, name: &str) -> Option<Result<&Function>> {
        self.declaring(name)
            .find_map(|item| match (&item.function, &item.content) {
                (Some(_), Ok(Content::Function(function))) => Some(Ok(function)),
                (Some(_), Err(error)) => Some(Err(error.clone())),
                _ => None,
            })
    }

    pub fn no_function(&self, name: &str) -> Error {
        let known = self
            .items
            .iter()
            .filter_map(|item| item.function.as_deref());
        Error::new(format!(
            "the source defines no function `{}`",
            name.escape_debug()
        ))
        .with_help(suggest(name, known))
    }

    /// Refuses a size or a constant that these functions would take from the file instead.
    pub fn check_numbers(&self, roots: &[&str], numbers: &BTreeMap<String, String>) -> Result<()> {
        let items = self.reached(roots.iter().copied());
        let used = items
            .iter()
            .flat_map(|item| &item.uses)
            .filter(|name| numbers.contains_key(*name));
        let mut hidden = used.filter_map(|name| Some((name, self.declaring(name).next()?)));
        let Some((name, item)) = hidden.next() else {
            return Ok(());
        };
        let at = item.tokens.clone().find(|at| self.tokens.text(*at) == name);
        let message =
            format!("this declares `{name}`, so the value that it is given would have no effect");
        Err(self
            .tokens
            .error(at.unwrap_or(item.tokens.start), message)
            .with_help("make it a parameter or a macro"))
    }

    /// Whether a global is a `static` number that nothing in the file could assign to.
    pub fn is_never_changed(&self, declaration: &Declaration, name: &str) -> bool {
        let Some(own) = declaration.declarators.iter().find(|it| it.name == name) else {
            return false;
        };
        let changes = |at: At| {
            let before = (0..at)
                .rev()
                .map(|at| self.tokens.text(at))
                .find(|text| *text != "(");
            let after = (at + 1..)
                .map(|at| self.tokens.text(at))
                .find(|text| *text != ")");
            before.is_some_and(|text| among("& ++ --", text))
                || after.is_some_and(|text| among("= += -= *= /= %= &= |= ^= <<= >>= ++ --", text))
        };
        let mut mentions =
            (0..self.tokens.all.len()).filter(|at| *at != own.at && self.tokens.text(*at) == name);
        let is_number = own.layers.is_empty()
            && own
                .value
                .as_ref()
                .is_some_and(|it| !matches!(it.form, super::syntax::Form::List(_)));
        declaration.storage == Storage::Static && is_number && !mentions.any(changes)
    }

    /// The items that these names need, in the file's order.
    pub fn reached<'a>(&self, roots: impl IntoIterator<Item = &'a str>) -> Vec<&Item> {
        let mut waiting: Vec<&str> = Vec::new();
        for root in roots {
            waiting.push(root);
        }
        let mut reached = BTreeSet::new();
        while let Some(name) = waiting.pop() {
            for &item in self.declaring.get(name).into_iter().flatten() {
                if reached.insert(item) {
                    waiting.extend(self.items[item].uses.iter().map(String::as_str));
                }
            }
        }
        reached.into_iter().map(|item| &self.items[item]).collect()
    }

    /// The function to translate where none is named. `fillers` and what they call are no candidates.
    pub fn obvious_entry(&self, fillers: &[&str]) -> Result<&str> {
        let functions = self
            .items
            .iter()
            .filter_map(|item| Some((item.function.as_deref()?, item)));
        let functions = Vec::from_iter(functions.filter(|(name, _)| *name != "main"));
        let called: BTreeSet<&str> = functions
            .iter()
            .flat_map(|(name, item)| {
                item.uses
                    .iter()
                    .map(String::as_str)
                    .filter(move |used| used != name)
            })
            .collect();
        let loops = |item: &&Item| {
            item.tokens
                .clone()
                .any(|at| among("for while", self.tokens.text(at)))
        };
        let outermost = functions
            .iter()
            .map(|it| it.0)
            .filter(|name| !called.contains(name) && !fillers.contains(name));
        let outermost = Vec::from_iter(outermost);
        let with_loops = Vec::from_iter(
            outermost
                .iter()
                .copied()
                .filter(|name| self.reached([*name]).iter().any(loops)),
        );
        let has_scop = |item: &Item| self.tokens.scops.iter().any(|at| item.tokens.contains(at));
        let with_scop = Vec::from_iter(functions.iter().filter(|it| has_scop(it.1)).map(|it| it.0));
        match (&with_loops[..], &with_scop[..], &outermost[..]) {
            ([only], ..) | (_, [only], _) | (_, _, [only]) => Ok(only),
            _ if functions.is_empty() => Err(Error::new(
                "the source defines no function to tune, other than `main`",
            )
            .with_help(
                "move the loops into a function whose parameters are their sizes and arrays",
            )),
            (several, ..) => {
                let all = Vec::from_iter(functions.iter().map(|it| it.0));
                let listed = if several.is_empty() { &all } else { several };
                Err(Error::new(format!(
                    "several functions could be the one to tune: `{}`",
                    listed.join("`, `")
                ))
                .with_help("choose one with `--entry`, or with `entry` in [program]"))
            }
        }
    }
}

impl Names {
    /// `scope_end` is `None` outside any function or list of parameters.
    fn gather(
        &mut self,
        tokens: &Tokens,
        skeleton: &Skeleton,
        tree: Tree,
        scope_end: Option<At>,
        depth: usize,
    ) {
        if depth > limits::C_NESTING {
            self.too_deep.get_or_insert(skeleton.at(tree));
            return;
        }
        let end = Some(skeleton.tokens(tree).end);
        let scope_end = match tree.kind() {
            "compound_statement" | "for_statement" | "function_definition" => end,
            "parameter_list" => scope_end.or(end),
            _ => scope_end,
        };
        let mut cursor = tree.walk();
        let mut has_more = cursor.goto_first_child();
        while has_more {
            let (child, field) = (cursor.node(), cursor.field_name());
            let (at, is_name) = (
                skeleton.at(child),
                among("identifier type_identifier", child.kind()),
            );
            let name = tokens.text(at);
            let declares = field == Some("declarator")
                || tree.kind() == "parenthesized_declarator"
                || tree.kind() == "enumerator" && field == Some("name");
            match scope_end {
                _ if !is_name => self.gather(tokens, skeleton, child, scope_end, depth + 1),
                Some(end) if declares => self.inner.entry(name.into()).or_default().push(at..end),
                None if declares => self.outer.push(name.into()),
                None if field == Some("name") && tree.child_by_field_name("body").is_some() => {
                    self.outer
                        .push(format!("{} {name}", tokens.text(skeleton.at(tree))));
                }
                _ if child.kind() == "identifier" => self.in_expressions.push(at),
                _ => {}
            }
            if child.is_error() || child.is_missing() {
                self.first_error.get_or_insert(at);
            }
            has_more = cursor.goto_next_sibling();
        }
    }
}

/// Where the item that starts here ends, and its name if it looks like a function's definition.
fn item_from(tokens: &Tokens, start: At) -> (At, Option<String>) {
    let (mut at, mut name, mut follows_parameters, mut has_value) = (start, None, false, false);
    while at < tokens.all.len() {
        let before = tokens.text(at.wrapping_sub(1));
        match tokens.text(at) {
            ";" => return (at + 1, None),
            "{" if at == start || follows_parameters && before == ")" && !has_value => {
                return (tokens.after_brackets(at), name);
            }
            "(" if before != "__attribute__" => {
                name.get_or_insert_with(|| before.to_owned());
                follows_parameters = true;
            }
            "=" => has_value = true,
            _ => {}
        }
        at = tokens.after_brackets(at);
    }
    (at, None)
}

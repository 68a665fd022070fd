//! From tree-sitter's tree to our own syntax.

use std::collections::BTreeMap;

use tree_sitter::Node as Tree;

use super::skeleton::{Skeleton, TYPEOF, among};
use super::syntax::{
    Action, Case, Declaration, Declarator, Designator, Form, Function, Layer, Loop, Node,
    Specifier, Statement, Storage,
};
use super::tokens::{At, Tokens};
use super::types::TYPE_WORDS;
use crate::error::Result;

const OPERATORS: &str = "+ - * / % & | ^ << >> < <= > >= == != && || ! ~";

/// Reads a tree that has no errors.
pub struct Reader<'a> {
    pub tokens: &'a Tokens,
    pub skeleton: &'a Skeleton,
    /// The names that stand for sizes and constants, with their values.
    pub numbers: &'a BTreeMap<At, String>,
}

pub fn children(tree: Tree<'_>) -> Vec<Tree<'_>> {
    tree.named_children(&mut tree.walk()).collect()
}

fn operator(text: &str) -> &'static str {
    OPERATORS
        .split(' ')
        .find(|known| *known == text)
        .unwrap_or(",")
}

impl Reader<'_> {
    fn text(&self, tree: Tree) -> &str {
        self.tokens.text(self.skeleton.at(tree))
    }

    fn field<'t>(&self, tree: Tree<'t>, name: &str) -> Result<Tree<'t>> {
        tree.child_by_field_name(name)
            .ok_or_else(|| self.unreadable(tree))
    }

    fn only_child<'t>(&self, tree: Tree<'t>) -> Result<Tree<'t>> {
        children(tree).pop().ok_or_else(|| self.unreadable(tree))
    }

    fn unreadable(&self, tree: Tree) -> crate::Error {
        self.tokens
            .error(self.skeleton.at(tree), "this is not C that tune can read")
    }

    fn operand(&self, tree: Tree, name: &str) -> Result<Box<Node>> {
        self.expression(self.field(tree, name)?).map(Box::new)
    }

    fn optional(&self, tree: Tree, name: &str) -> Result<Option<Node>> {
        let child = tree.child_by_field_name(name);
        child.map(|child| self.expression(child)).transpose()
    }

    fn expression(&self, tree: Tree) -> Result<Node> {
        let at = self.skeleton.at(tree);
        let sign = || self.field(tree, "operator").map(|sign| self.text(sign));
        let form = match tree.kind() {
            "identifier" => match self.numbers.get(&at) {
                Some(value) => return Ok(number(at, value)),
                None => Form::Name(self.text(tree).into()),
            },
            "number_literal" => Form::Literal(self.text(tree).into()),
            "parenthesized_expression" => return self.expression(self.only_child(tree)?),
            "compound_statement" => Form::Block(self.statements(children(tree))?),
            "unary_expression" if self.skeleton.is_inserted(tree) => {
                return self.operand(tree, "argument").map(|node| *node);
            }
            "unary_expression" | "pointer_expression" => {
                Form::Unary(operator(sign()?), self.operand(tree, "argument")?)
            }
            "binary_expression" => Form::Binary(
                operator(sign()?),
                self.operand(tree, "left")?,
                self.operand(tree, "right")?,
            ),
            "comma_expression" => Form::Binary(
                ",",
                self.operand(tree, "left")?,
                self.operand(tree, "right")?,
            ),
            "assignment_expression" => {
                let sign = sign()?.strip_suffix('=').filter(|sign| !sign.is_empty());
                Form::Assign(
                    sign.map(operator),
                    self.operand(tree, "left")?,
                    self.operand(tree, "right")?,
                )
            }
            "update_expression" => {
                let argument = self.field(tree, "argument")?;
                let by = if sign()? == "++" { 1 } else { -1 };
                return self.increment(
                    at,
                    argument,
                    by,
                    argument.start_byte() == tree.start_byte(),
                );
            }
            "conditional_expression" if tree.child_by_field_name("consequence").is_some() => {
                Form::Conditional(
                    self.operand(tree, "condition")?,
                    self.operand(tree, "consequence")?,
                    self.operand(tree, "alternative")?,
                )
            }
            "cast_expression" | "compound_literal_expression" => Form::Cast(
                self.single(self.field(tree, "type")?)?.into(),
                self.operand(tree, "value")?,
            ),
            "sizeof_expression" => match tree.child_by_field_name("type") {
                Some(name) => Form::SizeOfType(self.single(name)?.into()),
                None => Form::SizeOf(self.operand(tree, "value")?),
            },
            "subscript_expression" => Form::Index(
                self.operand(tree, "argument")?,
                self.operand(tree, "index")?,
            ),
            "field_expression" => {
                let mut whole = self.operand(tree, "argument")?;
                if sign()? == "->" {
                    whole = Box::new(Node {
                        at,
                        form: Form::Unary("*", whole),
                    });
                }
                Form::Member(whole, self.text(self.field(tree, "field")?).into())
            }
            "call_expression" => match self.operand(tree, "function")?.form {
                Form::Name(name) => {
                    let arguments = children(self.field(tree, "arguments")?).into_iter();
                    Form::Call(
                        name,
                        arguments
                            .map(|it| self.expression(it))
                            .collect::<Result<_>>()?,
                    )
                }
                _ => Form::Untranslatable("a call through a pointer"),
            },
            "initializer_list" => Form::List(
                children(tree)
                    .into_iter()
                    .map(|it| self.entry(it))
                    .collect::<Result<_>>()?,
            ),
            "string_literal" | "concatenated_string" => Form::Untranslatable("a string"),
            "gnu_asm_expression" => Form::Untranslatable("assembly"),
            _ => Form::Untranslatable("this kind of expression"),
        };
        Ok(Node { at, form })
    }

    /// The grammar reads `-k++` as `(-k)++`.
    fn increment(&self, at: At, argument: Tree, by: i64, is_postfix: bool) -> Result<Node> {
        if is_postfix && argument.kind() == "unary_expression" {
            let inner = self.increment(at, self.field(argument, "argument")?, by, true)?;
            if self.skeleton.is_inserted(argument) {
                return Ok(inner);
            }
            return Ok(Node {
                at,
                form: Form::Unary(operator(self.text(argument)), inner.into()),
            });
        }
        let target = self.expression(argument)?.into();
        Ok(Node {
            at,
            form: Form::Increment {
                target,
                by,
                is_postfix,
            },
        })
    }

    fn entry(&self, tree: Tree) -> Result<(Vec<Designator>, Node)> {
        if tree.kind() != "initializer_pair" {
            return Ok((Vec::new(), self.expression(tree)?));
        }
        let designator = |part: Tree| match part.kind() {
            "subscript_designator" => {
                Ok(Designator::Index(self.expression(self.only_child(part)?)?))
            }
            "field_designator" => Ok(Designator::Member(self.text(self.only_child(part)?).into())),
            _ => Err(self.unreadable(part)),
        };
        let mut cursor = tree.walk();
        let designators = tree
            .children_by_field_name("designator", &mut cursor)
            .map(designator);
        Ok((
            designators.collect::<Result<_>>()?,
            *self.operand(tree, "value")?,
        ))
    }

    fn statements(&self, trees: Vec<Tree>) -> Result<Vec<Statement>> {
        trees.into_iter().map(|it| self.statement(it)).collect()
    }

    fn statement(&self, tree: Tree) -> Result<Statement> {
        let at = self.skeleton.at(tree);
        let inner = || {
            children(tree)
                .pop()
                .map(|it| self.expression(it))
                .transpose()
        };
        let action = match tree.kind() {
            "expression_statement" => inner()?.map_or(Action::Block(Vec::new()), Action::Evaluate),
            "compound_statement" => Action::Block(self.statements(children(tree))?),
            "declaration" | "type_definition" | "struct_specifier" | "enum_specifier" => {
                Action::Declare(self.declaration(tree)?)
            }
            "if_statement" => {
                let otherwise = tree.child_by_field_name("alternative");
                Action::If(
                    *self.operand(tree, "condition")?,
                    self.statement(self.field(tree, "consequence")?)?.into(),
                    otherwise
                        .map(|it| self.statement(self.only_child(it)?).map(Box::new))
                        .transpose()?,
                )
            }
            "for_statement" | "while_statement" | "do_statement" => {
                let action = Action::Loop(Box::new(Loop {
                    condition: self.optional(tree, "condition")?,
                    body: self.statement(self.field(tree, "body")?)?,
                    step: self.optional(tree, "update")?,
                    tests_last: tree.kind() == "do_statement",
                }));
                let first = match tree.child_by_field_name("initializer") {
                    None => return Ok(Statement { at, action }),
                    Some(first) if first.kind() == "declaration" => {
                        Action::Declare(self.declaration(first)?)
                    }
                    Some(first) => Action::Evaluate(self.expression(first)?),
                };
                Action::Block(
                    [first, action]
                        .map(|action| Statement { at, action })
                        .into(),
                )
            }
            "switch_statement" => self.switch(tree)?,
            "break_statement" => Action::Break,
            "continue_statement" => Action::Continue,
            "return_statement" => Action::Return(inner()?),
            "labeled_statement" | "attributed_statement" => {
                return self.statement(self.only_child(tree)?);
            }
            "goto_statement" => Action::Untranslatable("`goto`"),
            _ => Action::Untranslatable("this kind of statement"),
        };
        Ok(Statement { at, action })
    }

    fn switch(&self, tree: Tree) -> Result<Action> {
        let mut cases = Vec::new();
        for case in children(self.field(tree, "body")?) {
            if case.kind() != "case_statement" {
                return Ok(Action::Untranslatable(
                    "a `switch` with anything but cases in it",
                ));
            }
            let value = self.optional(case, "value")?;
            let body = children(case).split_off(usize::from(value.is_some()));
            // Such a case may be reached although what stands before it is not.
            if body.iter().any(|inner| has_case(*inner)) {
                return Ok(Action::Untranslatable(
                    "a `switch` with a `case` inside another statement",
                ));
            }
            cases.push(Case {
                value,
                body: self.statements(body)?,
            });
        }
        Ok(Action::Switch(*self.operand(tree, "condition")?, cases))
    }

    pub fn function(&self, tree: Tree) -> Result<Function> {
        let head = self.single(tree)?;
        let is_old_style = children(tree).iter().any(|it| it.kind() == "declaration");
        if is_old_style || !matches!(head.declarators[0].layers.last(), Some(Layer::Function(_))) {
            return Err(self.unreadable(tree));
        }
        Ok(Function {
            head,
            body: self.statements(children(self.field(tree, "body")?))?,
        })
    }

    /// With exactly one declarator, which may have no name.
    fn single(&self, tree: Tree) -> Result<Declaration> {
        let mut declaration = self.declaration(tree)?;
        if declaration.declarators.is_empty() {
            declaration
                .declarators
                .push(self.declarator(declaration.at, None)?);
        }
        Ok(declaration)
    }

    pub fn declaration(&self, tree: Tree) -> Result<Declaration> {
        let at = self.skeleton.at(tree);
        let specifier = match tree.kind() {
            "struct_specifier" | "enum_specifier" | "union_specifier" | "variadic_parameter" => {
                tree
            }
            _ => self.field(tree, "type")?,
        };
        let parts = children(tree);
        let has = |word: &str| {
            parts.iter().any(|part| {
                among("type_qualifier storage_class_specifier", part.kind())
                    && self.text(*part) == word
            })
        };
        let storage = match tree.kind() {
            "type_definition" => Storage::Typedef,
            _ if has("static") => Storage::Static,
            _ if has("extern") => Storage::Extern,
            _ => Storage::Automatic,
        };
        let base = match has_attribute(tree) {
            true => Specifier::Untranslatable("a type with this attribute or with bit fields"),
            false => self.specifier(specifier)?,
        };
        let mut cursor = tree.walk();
        let declarators = tree.children_by_field_name("declarator", &mut cursor);
        let declarators = declarators
            .filter(Tree::is_named)
            .map(|it| self.declarator(at, Some(it)));
        Ok(Declaration {
            at,
            base,
            is_const: has("const"),
            storage,
            declarators: declarators.collect::<Result<_>>()?,
        })
    }

    fn specifier(&self, tree: Tree) -> Result<Specifier> {
        let tag = tree
            .child_by_field_name("name")
            .map(|name| format!("{} {}", self.text(tree), self.text(name)));
        let members = tree.child_by_field_name("body").map(children);
        Ok(match tree.kind() {
            "primitive_type" | "type_identifier" => {
                let rest = self
                    .skeleton
                    .tokens(tree)
                    .skip(1)
                    .map(|at| self.tokens.text(at));
                let rest = rest.filter(|word| among(TYPE_WORDS, word));
                Specifier::Words(
                    std::iter::once(self.text(tree))
                        .chain(rest)
                        .map(String::from)
                        .collect(),
                )
            }
            "struct_specifier" => {
                let members =
                    members.map(|all| all.into_iter().map(|it| self.declaration(it)).collect());
                Specifier::Struct(tag, members.transpose()?)
            }
            "enum_specifier" if among(TYPEOF, self.text(tree)) => {
                Specifier::Of(self.operand(self.only_child(self.field(tree, "body")?)?, "value")?)
            }
            "enum_specifier" if tree.child_by_field_name("underlying_type").is_none() => {
                let member = |it: Tree| Ok((self.text(it).to_owned(), self.optional(it, "value")?));
                let members = members.map(|all| all.into_iter().map(member).collect::<Result<_>>());
                Specifier::Enum(tag, members.transpose()?)
            }
            "union_specifier" => Specifier::Untranslatable("a union"),
            "variadic_parameter" => Specifier::Untranslatable("`...`"),
            _ => Specifier::Untranslatable("this kind of type"),
        })
    }

    fn declarator(&self, at: At, mut next: Option<Tree>) -> Result<Declarator> {
        let mut declarator = Declarator {
            at,
            name: String::new(),
            layers: Vec::new(),
            value: None,
        };
        while let Some(tree) = next {
            next = tree.child_by_field_name("declarator");
            match tree.kind().trim_start_matches("abstract_") {
                "init_declarator" => declarator.value = self.optional(tree, "value")?,
                "parenthesized_declarator" => next = children(tree).pop(),
                "pointer_declarator" => declarator.layers.push(Layer::Pointer),
                "array_declarator" => {
                    let size = tree.child_by_field_name("size").filter(Tree::is_named);
                    let size = size.map(|it| Ok((self.expression(it)?, self.skeleton.tokens(it))));
                    declarator.layers.push(Layer::Array(size.transpose()?));
                }
                "function_declarator" => {
                    let list = self.field(tree, "parameters")?;
                    let mut parameters = children(list);
                    if self
                        .skeleton
                        .tokens(list)
                        .map(|at| self.tokens.text(at))
                        .take(3)
                        .eq(["(", "void", ")"])
                    {
                        parameters.clear();
                    }
                    let parameters = parameters.into_iter().map(|it| self.single(it));
                    declarator
                        .layers
                        .push(Layer::Function(parameters.collect::<Result<_>>()?));
                }
                "identifier" | "type_identifier" | "field_identifier" | "primitive_type" => {
                    (declarator.at, declarator.name) =
                        (self.skeleton.at(tree), self.text(tree).into());
                }
                _ => return Err(self.unreadable(tree)),
            }
        }
        Ok(declarator)
    }
}

fn number(at: At, value: &str) -> Node {
    let form = match value.strip_prefix('-') {
        Some(size) => Form::Unary("-", number(at, size).into()),
        None => Form::Literal(value.into()),
    };
    Node { at, form }
}

fn has_case(tree: Tree) -> bool {
    tree.kind() == "case_statement"
        || tree.kind() != "switch_statement" && children(tree).into_iter().any(has_case)
}

/// The skeleton keeps only those attributes that change a type's meaning.
fn has_attribute(tree: Tree) -> bool {
    among("attribute_specifier bitfield_clause", tree.kind())
        || tree.kind() != "compound_statement" && children(tree).into_iter().any(has_attribute)
}

//! The text that tree-sitter is given for one top-level item.
//!
//! Its grammar guesses which names are types, and so may read `(a) - b` as a cast or `(real)(x)` as a call.
//! In a skeleton every type's name is `int` and every other name is `x`, and a `+` that stands for no token
//! follows each bracket that could be mistaken for a cast's.

use std::collections::BTreeSet;
use std::ops::Range;

use tree_sitter::{Node, Parser, Tree};

use super::tokens::{At, Tokens};
use super::types::{Scalar, TYPE_WORDS};

const KEYWORDS: &str = "break case const continue default do else enum extern for goto if return sizeof static struct \
    switch typedef union while asm __asm__ __attribute__ _Generic _Alignof";
pub const TYPEOF: &str = "typeof __typeof __typeof__";
/// Words that change nothing in what a function computes.
const IDLE_WORDS: &str = "auto register inline __inline __inline__ restrict __restrict __restrict__ volatile __volatile__ \
    __extension__ _Noreturn";
/// Attributes that do.
const WEIGHTY_ATTRIBUTES: &str = "vector_size ext_vector_type mode packed cleanup";

pub fn among(words: &str, word: &str) -> bool {
    words.split(' ').any(|known| known == word)
}

pub struct Skeleton {
    pub tree: Tree,
    /// Where each word starts, its token, and whether it is only a `+` before that token.
    words: Vec<(usize, At, bool)>,
}

impl Skeleton {
    pub fn parse(
        parser: &mut Parser,
        tokens: &Tokens,
        item: Range<At>,
        typedefs: &BTreeSet<String>,
    ) -> Self {
        let kept = significant(tokens, item.clone());
        let text_of = |place: usize| kept.get(place).map_or("", |at| tokens.text(*at));
        let (mut text, mut words) = (String::new(), Vec::new());
        let mut own_typedefs = BTreeSet::new();
        let (mut hidden, mut typeof_ends) = (BTreeSet::new(), Vec::new());
        let (mut last, mut typedef_depth, mut depth) = ("", None, 0);
        for (place, &at) in kept.iter().enumerate() {
            let (word, next) = (tokens.text(at), text_of(place + 1));
            if typeof_ends.pop_if(|end| at >= *end).is_some() {
                words.push((text.len(), at, false));
                text += "} ";
                last = "int";
            }
            // The grammar lacks it, so it goes in as the one kind of type that holds an expression.
            if among(TYPEOF, word) && next == "(" {
                typeof_ends.push(tokens.after_brackets(at + 1));
                words.push((text.len(), at, false));
                text += "enum { x = ";
                last = "=";
                continue;
            }
            let is_tag = among("struct union enum . ->", last);
            let spelling = if !tokens.all[at].is_word() {
                match word.as_bytes() {
                    [.., b'"'] if word.len() > 1 => "\"\"",
                    [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] | [_, .., b'\''] => "1",
                    _ => word,
                }
            } else if among(KEYWORDS, word) {
                word
            } else if among(TYPE_WORDS, word) {
                // The parser needs only one word of `unsigned long int`.
                if last == "int" { "" } else { "int" }
            } else if is_tag || hidden.contains(word) {
                "x"
            } else if typedef_depth == Some(depth)
                && among("int * , } x", last)
                && among("; , [ )", next)
                && !is_in_extent(&text)
            {
                own_typedefs.insert(word);
                "x"
            } else if typedefs.contains(word)
                || own_typedefs.contains(word)
                || Scalar::of_typedef(word).is_some()
            {
                if last == "int" || (last == "*" && !text.ends_with("( * ")) && among("= ; ,", next)
                {
                    hidden.insert(word);
                    "x"
                } else {
                    "int"
                }
            } else {
                "x"
            };
            let starts_type = kept
                .get(place + 1)
                .is_some_and(|at| tokens.all[*at].is_word())
                || next == "*" && text_of(place + 2) == ")"
                || next == ")"
                    && text_of(place + 2).starts_with(|c: char| c.is_alphanumeric() || c == '_')
                    && !among("if while switch", text_of(place.wrapping_sub(2)));
            if spelling == "x" && last == "(" && !starts_type && !text.ends_with("x ( ") {
                words.push((text.len(), at, true));
                text += "+ ";
            }
            match spelling {
                "typedef" => typedef_depth = Some(depth),
                ";" if typedef_depth == Some(depth) => typedef_depth = None,
                "{" => depth += 1,
                "}" => depth -= 1,
                _ => {}
            }
            // A qualifier between the words of a type would part them.
            if spelling.is_empty()
                || spelling == "const" && last == "int" && among(TYPE_WORDS, next)
            {
                continue;
            }
            words.push((text.len(), at, false));
            text.extend([spelling, " "]);
            last = spelling;
        }
        words.push((text.len(), item.end, false));
        Self {
            tree: parser
                .parse(&text, None)
                .expect("the parser has a language and no deadline"),
            words,
        }
    }

    fn word(&self, byte: usize) -> (usize, At, bool) {
        let place = self.words.partition_point(|word| word.0 < byte);
        self.words[place.min(self.words.len() - 1)]
    }

    /// Its first token, or the item's last for a node that is missing from its end.
    pub fn at(&self, node: Node) -> At {
        self.word(node.start_byte())
            .1
            .min(self.word(usize::MAX).1 - 1)
    }

    /// Its tokens, and any idle ones after them.
    pub fn tokens(&self, node: Node) -> Range<At> {
        self.at(node)..self.word(node.end_byte()).1
    }

    /// Whether it starts with a `+` that the user did not write.
    pub fn is_inserted(&self, node: Node) -> bool {
        self.word(node.start_byte()).2
    }
}

fn is_in_extent(text: &str) -> bool {
    text.rfind(['[', ']', ';'])
        .is_some_and(|at| text[at..].starts_with('['))
}

/// The tokens that are neither idle words nor idle attributes.
fn significant(tokens: &Tokens, item: Range<At>) -> Vec<At> {
    let defines_struct = item.clone().any(|at| {
        tokens.text(at) == "struct"
            && (at..at + 3).any(|at| among("{ __attribute__", tokens.text(at)))
    });
    let is_weighty = |at: At| {
        let word = tokens.text(at).trim_matches('_');
        among(WEIGHTY_ATTRIBUTES, word) || defines_struct && word.eq_ignore_ascii_case("aligned")
    };
    let (mut kept, mut at) = (Vec::new(), item.start);
    while at < item.end {
        let word = tokens.text(at);
        if among("__attribute__ _Static_assert", word) || word == "_Alignas" && !defines_struct {
            let end = tokens.after_brackets(at + 1);
            if !(at..end).any(is_weighty) {
                at = end;
                continue;
            }
        }
        if !among(IDLE_WORDS, word) {
            kept.push(at);
        }
        at += 1;
    }
    kept
}

pub fn is_keyword(word: &str) -> bool {
    [KEYWORDS, TYPEOF, IDLE_WORDS, TYPE_WORDS]
        .iter()
        .any(|words| among(words, word))
}

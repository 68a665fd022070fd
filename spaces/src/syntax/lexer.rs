//! Splits text into tokens.

use super::Snippet;
use crate::error::{Result, Span};
use crate::{Error, Value};

/// Longer symbols come before their prefixes.
const SYMBOLS: &str = "**= //= <<= >>= ** // << >> <= >= == != += -= *= /= %= &= |= ^= + - * / % & | ^ < > = ( ) [ ] , :";
const KEYWORDS: [&str; 7] = ["and", "or", "not", "if", "else", "for", "in"];
/// Spellings from other languages, and ours for the same thing.
const FOREIGN: [(&str, &str); 8] = [
    ("&&", "write `and`"),
    ("||", "write `or`"),
    ("!", "write `not`"),
    ("?", "write `a if condition else b`"),
    ("~", "write `-x - 1`"),
    (
        "@",
        "write a product as `sum(A[i, k] * B[k, j] for k in range(K))`",
    ),
    (
        "{",
        "there are no blocks or sets; a list is written `[1, 2]`",
    ),
    (
        ".",
        "functions have no prefix: write `sqrt(x)`, not `math.sqrt(x)`",
    ),
];

#[derive(Clone, Debug, PartialEq)]
pub enum Token {
    Name(String),
    Literal(Value),
    /// An operator, a bracket or a keyword.
    Symbol(&'static str),
    /// The end of a line, outside brackets.
    Newline,
    End,
}

/// The tokens with their places in the file. The last is [`Token::End`].
pub fn tokens(snippet: &Snippet) -> Result<Vec<(Token, Span)>> {
    let text = snippet.text.as_str();
    let (mut tokens, mut at, mut depth) = (Vec::new(), 0, 0_usize);
    while let Some(first) = text[at..].chars().next() {
        let rest = &text[at..];
        let (token, length) = match first {
            '#' => (None, rest.find('\n').unwrap_or(rest.len())),
            '\\' if rest.starts_with("\\\n") => (None, 2),
            '\n' | ';' if depth == 0 => (Some(Token::Newline), 1),
            _ if first.is_whitespace() => (None, first.len_utf8()),
            _ => {
                let (token, length) = token(rest, first);
                let span = snippet.span(at..at + length);
                (
                    Some(token.map_err(|error| error.placed(Some(span)))?),
                    length,
                )
            }
        };
        match token {
            Some(Token::Symbol("(" | "[")) => depth += 1,
            Some(Token::Symbol(")" | "]")) => depth = depth.saturating_sub(1),
            _ => {}
        }
        tokens.extend(token.map(|token| (token, snippet.span(at..at + length))));
        at += length;
    }
    let end = text.trim_end().len();
    tokens.push((Token::End, snippet.span(end..end)));
    Ok(tokens)
}

/// The token that `rest` starts with, and its length.
fn token(rest: &str, first: char) -> (Result<Token>, usize) {
    if rest
        .strip_prefix('.')
        .unwrap_or(rest)
        .starts_with(|c: char| c.is_ascii_digit())
    {
        let length = number_length(rest);
        return (number(&rest[..length]).map(Token::Literal), length);
    }
    if first.is_alphabetic() || first == '_' {
        let length = rest
            .find(|c: char| !c.is_alphanumeric() && c != '_')
            .unwrap_or(rest.len());
        return (Ok(word(&rest[..length])), length);
    }
    if first == '"' || first == '\'' {
        return text(rest, first);
    }
    let foreign = FOREIGN
        .iter()
        .find(|(symbol, _)| rest.starts_with(symbol) && !rest.starts_with("!="));
    match (
        foreign,
        SYMBOLS.split(' ').find(|symbol| rest.starts_with(symbol)),
    ) {
        (Some((symbol, help)), _) => (
            Err(Error::new(format!("`{symbol}` is not in the language")).with_help(*help)),
            symbol.len(),
        ),
        (None, Some(symbol)) => (Ok(Token::Symbol(symbol)), symbol.len()),
        (None, None) => {
            let error = Error::new(format!(
                "unexpected character {first:?} (U+{:04X})",
                u32::from(first)
            ));
            (
                Err(error.with_help("expressions are written as in Python, in plain ASCII")),
                first.len_utf8(),
            )
        }
    }
}

fn word(word: &str) -> Token {
    match (word, KEYWORDS.iter().find(|keyword| **keyword == word)) {
        (_, Some(keyword)) => Token::Symbol(keyword),
        ("True" | "true", _) => Token::Literal(Value::Bool(true)),
        ("False" | "false", _) => Token::Literal(Value::Bool(false)),
        _ => Token::Name(word.into()),
    }
}

/// Takes in any letters that follow, so that `0.5f` is one bad number.
fn number_length(rest: &str) -> usize {
    let bytes = rest.as_bytes();
    let hexadecimal = rest.starts_with("0x") || rest.starts_with("0X");
    let continues = |at: usize| match bytes[at] {
        b'+' | b'-' => !hexadecimal && matches!(bytes[at - 1], b'e' | b'E'),
        byte => byte.is_ascii_alphanumeric() || byte == b'.' || byte == b'_',
    };
    (1..bytes.len())
        .find(|at| !continues(*at))
        .unwrap_or(bytes.len())
}

fn number(spelt: &str) -> Result<Value> {
    let digits = spelt.replace('_', "").to_ascii_lowercase();
    let malformed = || {
        Error::new(format!("`{spelt}` is not a number"))
            .with_help("numbers take no suffix, and a product needs its `*`")
    };
    let too_large = || Error::new(format!("`{spelt}` does not fit in 64 bits"));
    for (prefix, radix) in [("0x", 16), ("0o", 8), ("0b", 2)] {
        if let Some(digits) = digits.strip_prefix(prefix) {
            // A pattern of 64 bits may set the sign bit.
            let bits = u64::from_str_radix(digits, radix).map_err(|_| malformed())?;
            return Ok(Value::Int(bits.cast_signed()));
        }
    }
    if digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return digits.parse().map(Value::Int).map_err(|_| too_large());
    }
    let real: f64 = digits.parse().map_err(|_| malformed())?;
    if real.is_finite() {
        Ok(Value::Float(real))
    } else {
        Err(too_large())
    }
}

fn text(rest: &str, quote: char) -> (Result<Token>, usize) {
    let mut text = String::new();
    let mut characters = rest.char_indices().skip(1);
    while let Some((at, character)) = characters.next() {
        match character {
            '\n' => break,
            _ if character == quote => return (Ok(Token::Literal(Value::Text(text))), at + 1),
            '\\' => match characters.next() {
                Some((_, 'n')) => text.push('\n'),
                Some((_, 't')) => text.push('\t'),
                Some((_, escaped @ ('\\' | '\'' | '"'))) => text.push(escaped),
                Some((_, other)) => text.extend(['\\', other]),
                None => break,
            },
            _ => text.push(character),
        }
    }
    (Err(Error::new("this quote is never closed")), 1)
}

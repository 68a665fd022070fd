//! Which names generated C and C++ can use.

use crate::Error;
use crate::error::{Result, Span};
use crate::syntax::Word;

const LONGEST: usize = 200;

const KEYWORDS: &str = "alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await co_return co_yield \
    compl concept const const_cast consteval constexpr constinit continue decltype default delete do double dynamic_cast else enum \
    explicit export extern false float for friend goto if inline int long mutable namespace new noexcept not not_eq nullptr operator \
    or or_eq private protected public register reinterpret_cast requires restrict return short signed sizeof static static_assert \
    static_cast struct switch template this thread_local throw true try typedef typeid typename typeof typeof_unqual union unsigned \
    using virtual void volatile while xor xor_eq True False in";

/// What compilers and the standard headers define in a way that no declaration can hide.
const MACROS_AND_TYPES: &str = "NULL EOF NAN INFINITY HUGE_VAL HUGE_VALF HUGE_VALL BUFSIZ RAND_MAX EXIT_SUCCESS EXIT_FAILURE EDOM ERANGE \
    EINVAL ENOMEM CHAR_BIT SIZE_MAX M_E M_PI M_PI_2 M_PI_4 M_1_PI M_2_PI M_2_SQRTPI M_SQRT2 M_SQRT1_2 M_LN2 M_LN10 M_LOG2E M_LOG10E \
    errno assert offsetof stdin stdout stderr math_errhandling linux unix i386 size_t ssize_t ptrdiff_t wchar_t char8_t char16_t \
    char32_t intptr_t uintptr_t int8_t int16_t int32_t int64_t uint8_t uint16_t uint32_t uint64_t";

/// The families of `<limits.h>`, `<stdint.h>` and `<float.h>`, which end in `_MIN`, `_MAX` or `_EPSILON`.
const LIMIT_FAMILIES: &str = "CHAR SCHAR UCHAR SHRT USHRT INT UINT LONG ULONG LLONG ULLONG INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 \
    UINT64 INTPTR UINTPTR PTRDIFF FLT DBL LDBL";

fn objection(name: &str) -> Option<&'static str> {
    let among = |words: &str, word: &str| words.split(' ').any(|known| known == word);
    let is_limit = |(family, end)| among(LIMIT_FAMILIES, family) && among("MIN MAX EPSILON", end);
    if !is_identifier(name) {
        Some("a name is ASCII letters, digits and underscores, and starts with a letter")
    } else if name.len() > LONGEST {
        Some("it is longer than 200 characters")
    } else if name.starts_with('_') || name.contains("__") {
        Some("leading and double underscores are reserved")
    } else if among(KEYWORDS, name) {
        Some("it is a keyword")
    } else if among(MACROS_AND_TYPES, name) || name.rsplit_once('_').is_some_and(is_limit) {
        Some("the compiler or its library defines it")
    } else {
        None
    }
}

/// Refuses a name that generated code could not use.
pub fn check(name: &str, span: &Span) -> Result<()> {
    match objection(name) {
        None => Ok(()),
        Some(why) => Err(Error::at(
            span,
            format!(
                "`{}` is not a safe name in C or C++: {why}",
                name.escape_debug()
            ),
        )
        .with_help(format!("rename it, for example to `{}`", identifier(name)))),
    }
}

/// A safe name that resembles the text.
pub fn identifier(text: &str) -> String {
    const PREFIX: &str = "my_";
    let words: Vec<&str> = text
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect();
    let mut name = if words.is_empty() {
        "kernel".into()
    } else {
        words.join("_")
    };
    name.truncate(LONGEST - PREFIX.len());
    if objection(&name).is_some() {
        format!("{PREFIX}{name}")
    } else {
        name
    }
}

pub fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Refuses a name that no macro can have.
pub fn check_macro(name: &Word) -> Result<()> {
    match is_identifier(&name.text) {
        true => Ok(()),
        false => Err(Error::at(
            &name.span,
            format!("`{}` cannot name a macro", name.text.escape_debug()),
        )
        .with_help("use ASCII letters, digits and underscores")),
    }
}

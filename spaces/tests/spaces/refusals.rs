//! Programs outside the language, and past its limits.

use super::{assert_error, parse, program_text};

const ARRAYS: &str = "a: f32[N]; b: f32[N]; n: i32[N]; rows: f32[4, N]";

#[track_caller]
fn refuses(settings: &str, cases: &[(&str, &str, &str)]) {
    for (code, words, place) in cases {
        let text = program_text(ARRAYS, settings, code);
        assert_error(
            &parse(&text).map(drop).expect_err(code),
            &text,
            words,
            place,
        );
    }
}

#[test]
fn syntax_from_elsewhere() {
    refuses(
        "",
        &[
            ("b[i] += a[i]", "[kernel]", "+="),
            ("for i in range(N):", "[kernel]", "for"),
            ("b[i] = a[i] +\n a[i]", "inside parentheses", ""),
            ("b[i] = (a[i]", "never closed", "(a"),
            ("b[i] = 0.5f * a[i]", "no suffix", "0.5f"),
            ("b[i] = a[i] > 0 && i", "`and`", "&&"),
            ("b[i] = a[i] ^ 2", "x ** 2", "a[i] ^"),
            ("b[i] = a[1:3]", "no slices", ":3"),
            ("b[i] = rows[0][i]", "a[i, j]", "rows"),
            ("b[i] = a(i)", "square brackets", "a(i)"),
            ("b[i] = sqr(a[i])", "did you mean `sqrt`", "sqr"),
            ("b[i] = a[i] − 1", "U+2212", "−"),
            ("b[i] = 'a'", "expected a number", "'a'"),
        ],
    );
}

#[test]
fn names_and_ranks() {
    refuses(
        "",
        &[
            ("b[i] = 1\nb[i] = 2", "assigned twice", "b[i] = 2"),
            ("c[i] = a[i]\nb[i] = 1", "never read", "c[i]"),
            ("b[i] = c[i]\nc[i] = 1", "before it is defined", "c[i]"),
            ("c[i] = c[i-1]\nb[i] = c[i]", "reads itself", "c[i-1]"),
            ("b[i, j] = 1", "has rank 1", "b["),
            ("b[i] = rows[i]", "takes 2 subscripts", "rows"),
            ("b[i] = a", "takes 1 subscript", "a"),
            ("b[i] = a[j]", "left side", "j]"),
            ("b[i+1] = 1", "plain index", "i+1"),
            ("b[false] = 1", "truth value", "false"),
            ("rows[i, i] = 1", "repeated", "i] ="),
            ("N = 1", "cannot be assigned", "N = 1"),
            ("b[t, i] = 1", "no `steps`", "t, i"),
            ("b[int] = 1", "keyword", "int"),
            ("_c = 1\nb[i] = _c", "reserved", "_c"),
            ("NULL = 1\nb[i] = NULL", "library", "NULL"),
        ],
    );
}

#[test]
fn time() {
    refuses(
        "steps = 5",
        &[
            ("b[t, i] = b[t, i-1]", "Gauss-Seidel", "t, i-1"),
            (
                "a[t, i] = b[t, i]\nb[t, i] = 1",
                "before it is assigned",
                "t, i]",
            ),
            ("b[t, i] = b[t+1, i]", "later step", "t+1"),
            ("b[t, i] = b[0, i]", "less a constant", "0, i"),
            ("b[t, i] = b[t-100, i]", "at most 64", "t-100"),
            ("b[t, i] = b[i]", "b[t-1, i]", "b[i]"),
            ("b[i] = 1", "needs `t`", "b[i]"),
            ("b[i, t] = 1", "comes first", "b[i"),
            (
                "c[t, i] = 1\nb[t, i] = c[t, i]",
                "takes no `t`",
                "t, i] = 1",
            ),
            ("rows[t, i] = 1", "records 4 steps", "rows[t"),
            ("b[t, i] = rows[t, i]", "past the end", "t, i]"),
            ("b[t, i] = w[t]", "outside the list", "t]"),
        ],
    );
}

#[test]
fn subscripts_and_ranges() {
    refuses(
        "",
        &[
            ("b[i] = a[i / 2]", "`//`", "i / 2"),
            ("b[i] = w[n[i]]", "outside the list", "n[i]]"),
            ("b[i] = w[3]", "outside the list", "3]"),
            ("b[i] = w[-1]", "outside the list", "-1]"),
            ("b[i] = w[i]", "outside the list", "i]"),
            ("b[i] = w[i] if i < 4 else 0", "outside the list", "i] if"),
            ("c[i] = w[i]\nb[i] = c[i % 3 - 1]", "outside the list", "i]"),
            (
                "b[i] = max(a[k] for k in range(i))",
                "can be empty",
                "range(i)",
            ),
            (
                "b[i] = min(a[k] for k in range(2, 2))",
                "can be empty",
                "range(2",
            ),
            (
                "b[i] = sum(a[k] for k in range(0, N, 2))",
                "stride",
                "range(0",
            ),
            (
                "b[i] = sum(a[k] for k in range(N) if k != i)",
                "in the term",
                "k != i",
            ),
            (
                "b[i] = sum(a[k] for k in range(n[i]))",
                "cannot read",
                "n[i]",
            ),
            ("b[i] = a[i + N]", "no cell", "b[i]"),
            ("b[i] = a[i - 3] + a[i + 2]", "no cell", "b[i]"),
            (
                "c[i] = a[i-1] + a[i+1]\nd[i] = c[i-1] + c[i+1]\nb[i] = d[i-1] + d[i+1]",
                "no cell",
                "b[i]",
            ),
            (
                "b[i] = sum(a[i + k] for k in range(N + 1))",
                "no cell",
                "b[i]",
            ),
            ("b[i] = a[i - 2] if i < 2 else a[i + 3]", "no cell", "b[i]"),
            (
                "b[i] = 1 if a[i] > 0 else 0 * a[-1]",
                "count from the end",
                "-1",
            ),
        ],
    );
}

#[test]
fn boundaries() {
    for (given, words, place) in [
        ("['clamp', 'wrap']", "unknown boundary `wrap`", "'wrap"),
        ("['zero', 'zero', 'zero']", "which no array has", "['zero"),
        ("[]", "has no rule", "[]"),
        ("'clamp, zero'", "one for each axis", "'clamp"),
        ("{ rows = ['zero'] }", "`rows` has rank 2", "['zero"),
        ("{ row = 'zero' }", "did you mean `rows`", "row ="),
        ("{ c = 'zero' }", "only arrays have edges", "c ="),
    ] {
        refuses(
            &format!("boundary = {given}"),
            &[("c[i] = a[i]\nb[i] = c[i]", words, place)],
        );
    }
}

#[test]
fn limits() {
    let repeated = |before: &str, after: &str, times| {
        format!("b[i] = {}a[i]{}", before.repeat(times), after.repeat(times))
    };
    let stages: String = (0..300).map(|n| format!("c{n} = 1\n")).collect();
    refuses(
        "",
        &[
            (&repeated("(", ")", 50_000), "nested more than 100", "("),
            (&repeated("-", "", 50_000), "nested more than 100", "-"),
            (&repeated("2 ** ", "", 50_000), "nested more than 100", "2"),
            (
                &repeated("1 if i else ", "", 50_000),
                "nested more than 100",
                "1",
            ),
            (&repeated("", "[0]", 50_000), "nested more than 100", "0"),
            (&repeated("", " / a[i]", 5_000), "chains more than 256", "a"),
            (
                &repeated("0 or 1 and 2 < 3 | 4 ^ 5 & 6 << 7 + 8 * (", ")", 95),
                "chains more than 256",
                "",
            ),
            (
                &repeated("(", " in [1, 2, 3])", 40),
                "200000 operations",
                "(",
            ),
            ("b[i] = i in range(10 ** 12)", "at most 65536", "range"),
            (
                "b[i] = i in [0 for x in range(9999) for y in range(9999) if 0]",
                "list entries",
                "",
            ),
            (&stages, "at most 256 statements", "c256"),
        ],
    );
}

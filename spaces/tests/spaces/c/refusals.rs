//! What cannot be translated is refused with its place and cause.

use super::load;
use crate::assert_error;

#[track_caller]
fn assert_refused(source: &str, rest: &str, words: &str, place: &str) {
    let Err(error) = load(source, rest) else {
        panic!("this was translated: {source:.400}")
    };
    assert!(error.to_string().contains("user.c:"), "{error}");
    assert_error(&error, source, words, place);
}

const PRELUDE: &str = "#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#define TWICE(v) ((v) + (v))
double total;
double elsewhere(double);
int down(int v) { return v ? down(v - 1) : 0; }
";

#[test]
fn statements_and_expressions() {
    let cases = [
        (
            "again: x[0]++;   if (x[0] < 9)   goto again;",
            "`goto` cannot be translated",
            "goto",
        ),
        (
            "for (int i = 0; i < n; i++)  printf(\"%g\", x[i]);",
            "input or output",
            "printf",
        ),
        (
            "x[0] = TWICE(1) +  elsewhere(x[1]);",
            "does not define `elsewhere`",
            "elsewhere",
        ),
        ("x[0] = TWICE( rand() );", "does not define `rand`", "rand"),
        ("k[0] = down(k[1]);", "recursion", "down(v - 1)"),
        (
            "long double s = 0; x[0] = s;",
            "the type `long double`",
            "long double",
        ),
        ("x[0] = 1.0L;", "`long double`", "1.0L"),
        ("x[0] = sqrtl(x[1]);", "`long double`", "sqrtl"),
        ("x[0] = /* global */ total;", "global variable", "total"),
        (
            "static int calls; x[0] = calls++;",
            "outlives a call",
            "calls;",
        ),
        ("x[0] = SCALE;", "--set SCALE=", "SCALE"),
        ("x[0] = 1;  assert(x[1] > 0);", "NDEBUG", "assert"),
        (
            "double w[k[0]]; x[0] = 1;",
            "extent must follow from the sizes",
            "k[0]]",
        ),
        ("double w[m - 5]; x[0] = 1;", "at least 1", "m - 5"),
        (
            "double *w = malloc(k[0]); x[0] = 1;",
            "size of an allocation",
            "malloc",
        ),
        (
            "double **w = malloc(64); x[0] = 1;",
            "allocation of pointers",
            "w = malloc",
        ),
        (
            "k[0] = *(int *)x;",
            "memory of one type as another",
            "(int *)x",
        ),
        (
            "k[0] = (long)x;",
            "between a pointer and a number",
            "(long)x",
        ),
        (
            "union { int i; float f; } u; k[0] = u.i;",
            "a union",
            "union",
        ),
        (
            "struct { int low : 3; } s = {9}; k[0] = s.low;",
            "bit fields",
            "struct",
        ),
        (
            "double *p; x[0] = *p;",
            "has not been given an array",
            "*p;}",
        ),
        ("double *p = NULL; x[0] = p[1];", "null", "p[1]"),
        (
            "double *p = x; for (int i = 0; i < k[0]; i++) { x[0] = *p; p = malloc(8); *p = i; }",
            "an earlier round",
            "*p; p",
        ),
        ("memset(x, 0, n);", "whole number of cells", "memset"),
        ("x[0] = x[1] % 2;", "`%` takes integers", "x[1] %"),
        ("x[0] = pow(2);", "takes 2 arguments", "pow"),
        (
            "x[0] = 1; break;",
            "nothing here for this to leave",
            "break",
        ),
        ("x[0] = 1 +;", "not C that tune can read", ""),
        (
            "switch (k[0]) { case 0: if (k[1]) { case 1: x[0] = 1; } }",
            "`case` inside another statement",
            "switch",
        ),
        (
            "for (int i = 0; i <= n; i++)  x[i] = 0;",
            "`x` reaches 11, outside 0 to 10",
            "x[i]",
        ),
    ];
    for (body, words, place) in cases {
        assert_refused(
            &format!("{PRELUDE}void f(int n, int m, double x[n], int k[n]) {{\n\t{body}}}\n"),
            "entry = 'f'",
            words,
            place,
        );
    }
}

#[test]
fn parameters() {
    let cases = [
        (
            "void f(int n,  double *a) { a[0] = 1; }",
            "",
            "give it in [arrays]",
            "a)",
        ),
        (
            "void f(int steps, double a[9]) { a[0] = 1; }",
            "",
            "--set steps=",
            "steps",
        ),
        (
            "void f(double **a) { a[0][0] = 1; }",
            "",
            "one block of numbers",
            "a)",
        ),
        (
            "void f(float *a) { a[0] = 1; }",
            "[arrays]\na = 'f64[n]'",
            "f32 here, and elsewhere f64",
            "a)",
        ),
        (
            "void f(double a[][4]) { a[0][0] = 1; }",
            "[arrays]\na = 'f64[n, 8]'",
            "does not agree",
            "a[]",
        ),
        (
            "void f(double *a) { a[1] = 1; }",
            "[arrays]\na = 'f64[]'",
            "pointer to a single cell",
            "a[1]",
        ),
        (
            "void f(int c, double a[2]) { a[0] = c; }",
            "[constants]\nc = 0.5",
            "cannot hold 0.5",
            "c,",
        ),
        (
            "void f(double a[2]) { double s = a[0]; }",
            "",
            "assigns no array",
            "f(",
        ),
        (
            "double *f(double a[2]) { return a; }",
            "",
            "returns a pointer",
            "f(",
        ),
        (
            "void f(double a[2]) { a[0] = 1; }\nvoid fill(double a[2], double b[2]) {}",
            "[inputs]\nfunction = 'fill'",
            "`b` binds to nothing",
            "b[2]",
        ),
    ];
    for (source, rest, words, place) in cases {
        assert_refused(source, rest, words, place);
    }
}

#[test]
fn what_is_too_deep_or_too_large() {
    let function = |body: String| format!("void f(int k[1]) {{\n{body}\n}}");
    let brackets = function(format!(
        "k[0] = {}1{};",
        "(".repeat(50_000),
        ")".repeat(50_000)
    ));
    assert_refused(&brackets, "", "nested more than 1000 deep", "(");
    assert_refused(
        &function("if (k[0]) ".repeat(300) + "k[0] = 1;"),
        "",
        "nested more than 256 deep",
        "if",
    );
    assert_refused(
        &function("if (k[0]++) return; ".repeat(300)),
        "",
        "nested more than 256 deep",
        "return",
    );
    let doubling = (0..40).map(|n| format!("void g{}(int *k) {{ g{n}(k); g{n}(k); }}\n", n + 1));
    let source = format!(
        "void g0(int *k) {{ ++*k; }}\n{}{}",
        String::from_iter(doubling),
        function("g40(k);".into())
    );
    assert_refused(&source, "entry = 'f'", "too large", "");
    assert_refused(
        &format!("const int a = b, b = a;\n{}", function("k[0] = a;".into())),
        "",
        "defined by itself",
        "",
    );
    let long = load(&function(format!("k[0] = 0{};", " + k[0]".repeat(900))), "").unwrap();
    assert!(
        long.program().unwrap().function().body.len() > 1,
        "a long sum is computed in parts"
    );
}

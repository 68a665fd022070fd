//! The loops that come out, on which all later analysis rests.

use super::load;

#[track_caller]
fn assert_listing(helpers: &str, body: &str, wanted: &str) {
    let source = format!(
        "#include <stddef.h>\n{helpers}\nvoid f(int n, int m, double x[n], double y[n], double g[n][m], int k[n]) {{ {body} }}"
    );
    let listing = load(&source, "entry = 'f'")
        .unwrap()
        .program()
        .unwrap()
        .listing()
        .unwrap();
    assert_eq!(listing.trim_end().replace('\n', " | "), wanted);
}

#[test]
fn integers_are_propagated_into_plain_subscripts() {
    let wanted = "for i in 0..10 |   for j in 0..5 |     g[i * 5 + j] = g[i * 5 + j] + x[i + 1]";
    for ty in ["int", "unsigned", "long", "size_t"] {
        let body = format!(
            "{ty} i, j, last = n - 1; double *a = g[0]; for (i = 0; i < last; i++) for (j = 0; j != m; ++j) {{ {ty} at = i * m + j, next = i + 1; a[at] += x[next]; }}"
        );
        assert_listing("", &body, wanted);
    }
    assert_listing(
        "",
        "double *p = g[0]; for (int i = 0; i < n - 1; i++) for (int j = 0; j < m; j++) *p++ += x[i + 1];",
        wanted,
    );
    assert_listing(
        "",
        "for (unsigned i = 0; i < n; i++) if (i > 0) x[i - 1] = x[i / 2] + x[i % 3];",
        "for i in 0..11 |   if i > 0 |     x[i - 1] = x[i // 2] + x[i % 3]",
    );
}

#[test]
fn other_strides_count_their_rounds() {
    assert_listing(
        "",
        "for (size_t i = n; i-- > 0;) x[i] = 0;",
        "for i_round in 0..11 |   x[10 - i_round] = 0.0",
    );
    assert_listing(
        "",
        "int i = 1; while (i <= 7) { x[i] = 0; i += 3; } k[0] = i;",
        "for i_round in 0..3 |   x[i_round * 3 + 1] = 0.0 | k[0] = 10",
    );
    assert_listing(
        "",
        "for (int i = k[0]; i < k[1]; i++) x[i] = 0;",
        "for i in k[0]..k[1] |   x[i] = 0.0",
    );
}

#[test]
fn a_tile_may_end_at_fmin() {
    assert_listing(
        "",
        "for (int t = 0; t < n; t += 4) for (int i = t; i < fmin(t + 4, n); i++) x[i] = 0;",
        "for t_round in 0..3 |   for i in t_round * 4..min(t_round * 4 + 4, 11) |     x[i] = 0.0",
    );
}

#[test]
fn small_helpers_stay_expressions() {
    let helpers = "double square(double v) { return v * v; } int larger(int a, int b) { if (a > b) return a; return b; }";
    assert_listing(
        helpers,
        "x[0] = square(y[1]); k[0] = k[1] = larger(k[2], k[3]);",
        "x[0] = y[1] * y[1] | k[1] = max(k[2], k[3]) | k[0] = k[1]",
    );
}

#[test]
fn buffers_that_take_turns_are_unrolled() {
    let copy =
        "void copy(double *to, double *from) { for (int i = 0; i < 4; i++) to[i] = from[i + 1]; }";
    let wanted = "for t_round in 0..2 |   for i in 0..4 |     y[i] = x[i + 1] |   for i in 0..4 |     x[i] = y[i + 1] | for i in 0..4 |   y[i] = x[i + 1]";
    for round in [
        "copy(b, a); double *c = a; a = b; b = c;",
        "if (t % 2) copy(x, y); else copy(y, x);",
        "copy(t & 1 ? x : y, t & 1 ? y : x);",
    ] {
        assert_listing(
            copy,
            &format!("double *a = x, *b = y; for (int t = 0; t < 5; t++) {{ {round} }}"),
            wanted,
        );
    }
    let wanted = "for t_round in 0..2 |   for j in 0..5 |     g[1, j] = g[0, j] |   for j in 0..5 |     g[0, j] = g[1, j]";
    assert_listing(
        "",
        "for (int t = 0; t < 4; t++) for (int j = 0; j < m; j++) g[(t + 1) % 2][j] = g[t % 2][j];",
        wanted,
    );
    assert_listing(
        "",
        "int c = 0; for (int t = 0; t < 4; t++) { for (int j = 0; j < m; j++) g[1 - c][j] = g[c][j]; c = 1 - c; }",
        wanted,
    );
}

#[test]
fn only_the_loop_that_is_left_early_loses_its_count() {
    assert_listing(
        "",
        "for (int i = 0; i < n; i++) { if (k[i]) continue; x[i] = 0; }",
        "for i in 0..11 |   if k[i] == 0 |     x[i] = 0.0",
    );
    assert_listing(
        "",
        "for (int i = 0; i < n; i++) for (int j = 0; j < m; j++) { if (k[j]) break; g[i][j] = 0; }",
        "for i in 0..11 |   round = 0 |   repeats = 1 |   while repeats != 0 and round < 5 |     if k[round] != 0 |       repeats = 0 |     else |       g[i, round] = 0.0 |       round = round + 1",
    );
}

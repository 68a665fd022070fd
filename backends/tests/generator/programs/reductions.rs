//! The random programs that are built around long reductions.

use std::fmt::Write;

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

use super::Author;

pub fn long_sum(rng: &mut StdRng) -> String {
    let rows = *[1, 1, 3, 8].choose(rng).unwrap();
    let terms = rng.random_range(5_000..3_000_000 / rows);
    let term = [
        "a[i, k]",
        "a[i, k] * x[k]",
        "a[i, k] ** 2",
        "abs(a[i, k])",
        "a[i, k] - x[k]",
    ];
    let sum = format!("sum({} for k in range(K))", term.choose(rng).unwrap());
    let (shape, code) = [
        ("M", format!("s[i] = {sum}")),
        ("M", format!("s[i] = {sum} / K")),
        ("M", format!("s[i] = sqrt(abs({sum}))")),
        ("", format!("s = sum({sum} for i in range(M))")),
        (
            "",
            format!("p[i] = {sum}\ns = sum(p[i] for i in range(M)) / (M * K)"),
        ),
    ]
    .choose(rng)
    .unwrap()
    .clone();
    format!(
        "[sizes]\nM = {rows}\nK = {terms}\n[arrays]\na = 'f32[M, K]'\nx = 'f32[K]'\ns = 'f32[{shape}]'\n\
         [program]\ncode = \'\'\'\n{code}\n\'\'\'\n"
    )
}

impl Author<'_> {
    pub(super) fn dense(&mut self) -> String {
        let mut sizes = String::new();
        for name in ["M", "N", "K"] {
            writeln!(
                sizes,
                "{name} = {}",
                self.pick(&[1, 7, 17, 24, 33, 50, 64, 83])
            )
            .unwrap();
        }
        for (name, shape) in [
            ("A", "M, K"),
            ("At", "K, M"),
            ("B", "K, N"),
            ("Bt", "N, K"),
            ("C", "M, N"),
            ("x", "K"),
            ("y", "M"),
            ("total", ""),
            ("D", "3, M, N"),
        ] {
            self.declare(name, shape);
        }
        let range = self.pick(&[
            "K",
            "K",
            "K",
            "min(i + 1, K)",
            "min(j, K), K",
            "max(0, i - 20), min(K, j + 3)",
            "1, K - 1",
        ]);
        let reducer = if range == "K" {
            self.pick(&["sum", "sum", "min", "max"])
        } else {
            "sum"
        };
        let a = self.pick(&[
            "A[i, k]",
            "A[i, k]",
            "At[k, i]",
            "left[i, k]",
            "A[i, k] * x[k]",
            "A[i + 1, k]",
        ]);
        let b = self.pick(&[
            "B[k, j]",
            "B[k, j]",
            "Bt[j, k]",
            "B[k, j - 1]",
            "x[j - k]",
            "(B[k, j] + C[i, j])",
        ]);
        let (now, before) = if self.steps.is_some() {
            ("t, ", "t-1, ")
        } else {
            ("", "")
        };
        let shrink = if self.integer { "% 97" } else { "/ 64" };
        let product = format!("{reducer}({a} * {b} for k in range({range})) {shrink}")
            .replace("C[", &format!("C[{before}"));
        if a.starts_with("left") {
            let left = self.pick(&[
                "A[i, k] + At[k, i]".to_owned(),
                format!("sum(C[{before}i, q] * Bt[q, k] for q in range(N)) {shrink}"),
            ]);
            writeln!(self.code, "left[i, k] = {left}").unwrap();
        }
        let statements = [
            format!("C[{now}i, j] = {product}"),
            format!("C[{now}i, j] = {product} if j <= i or i > 40 else 1"),
            format!("C[{now}i, j] = C[{before}i, j] if 2 * j < i + 9 else {product}"),
            format!(
                "C[{now}i, j] = (C[{before}i, j] + {product} + sum(At[k, i] * B[k, j] for k in range(K))) {shrink}"
            ),
            format!("both[i, j] = {product}\nC[{now}i, j] = both[i, j] - both[i - 1, j + 1]"),
            format!(
                "C[{now}i, j] = {product}\nD[{now}c, i, j] = sum(n[c] * A[i, k] * B[k, j + a] for k in range(K) for a in range(-1, 2)) {shrink}"
            ),
            format!(
                "C[{now}i, j] = {product}\ny[{now}i] = sum(C[{now}i, j] for j in range(N)) {shrink}\ntotal{} = max(y[{now}i] for i in range(M))",
                if now.is_empty() { "" } else { "[t]" }
            ),
            format!(
                "mean = sum(B[k, j] for k in range(K) for j in range(N)) {shrink} {shrink}\nC[{now}i, j] = {product} + mean"
            ),
            format!(
                "inner[k] = sum(A[i, k] * y[{before}i] for i in range(M)) {shrink}\nC[{now}i, j] = {product}\ny[{now}i] = sum(A[i, k] * inner[k] for k in range(K)) {shrink}"
            ),
        ];
        let statements = self.pick(&statements);
        writeln!(self.code, "{statements}").unwrap();
        sizes
    }
}

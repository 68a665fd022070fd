//! Random functions, against the C compiler.

use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::compiled::{Compiled, difference};
use super::meaning::shuffled;
use super::{load, run, setting};

const PROGRAMS: u64 = 100;
const TYPES: [&str; 9] = [
    "int",
    "int",
    "int",
    "unsigned",
    "long",
    "unsigned long",
    "short",
    "unsigned char",
    "signed char",
];
const HELPERS: &str = "\
static void swap(long **a, long **b) { long *t = *a; *a = *b; *b = t; }
static int clamp(long v, int low, int high) { if (v < low) return low; return v > high ? high : v; }
static int first_above(const long *a, int n, long v) { for (int i = 0; i < n; i++) if (a[i] > v) return i; return n; }
static void bump(int *v, int by) { *v += by; }
";

struct Writer {
    random: Xoshiro256PlusPlus,
    /// Those of the enclosing loops, which nothing else assigns.
    counters: Vec<String>,
    declared: String,
}

impl Writer {
    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices.choose(&mut self.random).unwrap()
    }

    fn small(&mut self) -> String {
        match self.counters.choose(&mut self.random).cloned() {
            Some(counter) if self.random.random_bool(0.6) => counter,
            _ => self
                .pick(&[
                    "0",
                    "1",
                    "2",
                    "3",
                    "m",
                    "n",
                    "7u",
                    "4L",
                    "(k[1] % 6)",
                    "(at % 4)",
                    "turn",
                    "(size_t)k[2] % 5",
                ])
                .into(),
        }
    }

    fn subscript(&mut self) -> String {
        match self.random.random_range(0..4) {
            0 => format!("({}) & 7", self.expression(1)),
            1 => format!(
                "({} + {}u) % {}",
                self.small(),
                self.random.random_range(16..19),
                self.pick(&["2", "3", "n"])
            ),
            2 => format!("({}) & 1", self.small()),
            _ => self.pick(&["0", "5", "turn", "1 - turn"]).into(),
        }
    }

    fn cell(&mut self) -> String {
        match self.pick(&["p", "q", "a", "k", "g"]) {
            "g" => format!("g[{}][({}) & 3]", self.subscript(), self.small()),
            name => format!("{name}[{}]", self.subscript()),
        }
    }

    fn expression(&mut self, depth: usize) -> String {
        if depth == 0 {
            return match self.random.random_range(0..6) {
                0 => self
                    .pick(&["v", "w", "at", "-3", "0x80000000", "-1ul", "255"])
                    .into(),
                1 => self.pick(&["v", "w", "p[2]", "q[3]", "k[4]"]).into(),
                _ => self.small(),
            };
        }
        let [a, b] = [(); 2]
            .map(|()| self.random.random_range(0..depth))
            .map(|depth| self.expression(depth));
        match self.random.random_range(0..14) {
            0..3 => format!("({a} {} {b})", self.pick(&["+", "-", "-", "*"])),
            3 | 4 => format!(
                "(({a}) {} ({b}))",
                self.pick(&["<", "<=", ">", ">=", "==", "!=", "&&", "||"])
            ),
            5 => format!("(({a}) {} ({b}))", self.pick(&["&", "|", "^"])),
            6 => format!("(({a}) {} (({b}) | 1))", self.pick(&["/", "%"])),
            7 => format!(
                "(({a}) {} {})",
                self.pick(&["/", "%", ">>", "&"]),
                self.pick(&["1", "2", "3", "4u"])
            ),
            8 => format!(
                "(({})({a}) {} (({b}) & 15))",
                self.pick(&["unsigned", "unsigned long", "unsigned char"]),
                self.pick(&["<<", ">>"])
            ),
            9 => format!("({})({a})", self.pick(&TYPES)),
            10 => format!("({} ? {a} : {b})", self.expression(depth - 1)),
            11 => format!("{}({a})", self.pick(&["!", "~", " -"])),
            12 => match self.random.random_range(0..3) {
                0 => format!("clamp({a}, -2, 9)"),
                1 => format!("first_above(p, 8, {a})"),
                _ => format!("(long)(({a}) / 3.5f - ({b}) * 0.25)"),
            },
            _ => self.cell(),
        }
    }

    fn repetition(&mut self, depth: usize) -> String {
        let (i, ty) = (format!("i{}", self.declared.len()), self.pick(&TYPES));
        self.declared += &format!("{ty} {i} = 0; ");
        let [from, to] = [(); 2]
            .map(|()| format!("({} & 15)", self.small()))
            .map(|it| {
                if it.contains(['i', 'k']) {
                    it
                } else {
                    it.replace(" & 15", " + 0")
                }
            });
        let (to, by) = (
            if self.random.random_bool(0.3) {
                self.random.random_range(4..9).to_string()
            } else {
                to
            },
            self.pick(&["1", "1", "2", "3"]),
        );
        self.counters.push(i.clone());
        let body = self.block(depth - 1);
        self.counters.pop();
        let head = match self.random.random_range(0..9) {
            0 | 1 => format!("for ({i} = 0; {i} < {to}; {i}++)"),
            2 => format!(
                "for ({i} = {from}; {i} {} {to}; {i} += {by})",
                self.pick(&["<", "<="])
            ),
            3 => format!(
                "for ({i} = {to} + 3; {i} {} {from} + 3; {i} -= {by})",
                self.pick(&[">", ">="])
            ),
            4 => format!("for ({i} = {to}; {i}-- > 0;)"),
            5 => format!("for ({i} = {from}; {i} + 2 < 9 && {to} > {i}; ++{i}, at++)"),
            6 => format!(
                "for ({i} = 0; {i} != {}; {i}++)",
                self.pick(&["m", "6", "3"])
            ),
            7 => format!("{i} = 0; while (++{i} < {to})"),
            _ => return format!("{i} = 0; do {body} while (++{i} < 4);"),
        };
        format!(
            "{head} {body}{}",
            if self.random.random_bool(0.3) {
                format!(" b[9] += {i};")
            } else {
                String::new()
            }
        )
    }

    fn statement(&mut self, depth: usize) -> String {
        match self.random.random_range(if depth == 0 { 6 } else { 0 }..17) {
            0..4 => self.repetition(depth),
            4 => format!(
                "if ({}) {} else {}",
                self.expression(2),
                self.block(depth - 1),
                self.block(depth - 1)
            ),
            5 => format!(
                "switch (({}) % 4) {{ case 1: {} case 0: {} break; default: {} }}",
                self.expression(1),
                self.block(0),
                self.block(depth - 1),
                self.block(0)
            ),
            6 if !self.counters.is_empty() => format!(
                "if ({}) {};",
                self.expression(2),
                self.pick(&["break", "continue", "continue", "return at"])
            ),
            7 => self
                .pick(&[
                    "swap(&p, &q);",
                    "{ long *t = p; p = q; q = t; }",
                    "turn = 1 - turn;",
                    "turn ^= 1;",
                    "p = turn ? a : b;",
                ])
                .into(),
            8 => self
                .pick(&[
                    "at++;",
                    "at += 2;",
                    "bump(&at, 1);",
                    "at = 0;",
                    "v++;",
                    "w -= 3;",
                    "b[at++ & 7] = v--;",
                ])
                .into(),
            9 | 10 => format!(
                "{} {} {};",
                self.pick(&["v", "w"]),
                self.pick(&["=", "=", "^=", "+="]),
                self.expression(2)
            ),
            _ => format!(
                "{} {} {};",
                self.cell().replace("k[", "b["),
                self.pick(&["=", "^=", "+="]),
                self.expression(3)
            ),
        }
    }

    fn block(&mut self, depth: usize) -> String {
        let statements = (0..self.random.random_range(1..4)).map(|_| self.statement(depth) + "\n");
        format!("{{\n{}}}", String::from_iter(statements))
    }
}

fn function(seed: u64) -> String {
    let mut writer = Writer {
        random: Xoshiro256PlusPlus::seed_from_u64(seed),
        counters: Vec::new(),
        declared: String::new(),
    };
    let (body, types) = (
        writer.block(3) + &writer.block(2),
        [(); 2].map(|()| writer.pick(&TYPES)),
    );
    format!(
        "#include <stddef.h>\n{HELPERS}long f(int n, int m, long a[n], long b[n], int g[n][m], const int k[n]) {{\n\
         long *p = a, *q = b; int at = 0, turn = 0; {} v = 1; {} w = k[0]; {}\n{body}\n\
         p[10] = v; q[8] ^= w; return at * 2 + turn;\n}}\n",
        types[0], types[1], writer.declared
    )
}

#[test]
fn random_functions_agree_with_the_compiler() {
    let (first, count) = (
        setting("TUNE_TEST_SEED", 0),
        PROGRAMS * setting("TUNE_TEST_SCALE", 1),
    );
    let mut compared = 0;
    for seed in first..first + count {
        let source = function(seed);
        let file = load(&source, "entry = 'f'")
            .unwrap_or_else(|error| panic!("seed {seed}: {error}\n{source}"));
        let compiled = Compiled::new(&source, &file);
        for data in (0..3).map(|order| shuffled(&file, order)) {
            let Some(theirs) = compiled.run(&data) else {
                continue;
            };
            let fault = run(&file, data).map_or_else(
                |error| Some(error.to_string()),
                |ours| difference(&file, &ours, &theirs),
            );
            let listing = || file.program().unwrap().listing().unwrap();
            assert!(
                fault.is_none(),
                "seed {seed}: {fault:?}\n{source}\n{}",
                listing()
            );
            compared += 1;
        }
    }
    assert!(
        compared > 2 * count,
        "only {compared} runs were free of undefined behaviour"
    );
}

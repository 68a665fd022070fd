//! Random C functions whose loops have real dependences.

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

const INDICES: [&str; 4] = ["i", "j", "k", "l"];
const MATRICES: [&str; 4] = ["a", "b", "c", "d"];

struct Writer<'a> {
    rng: &'a mut StdRng,
    is_float: bool,
    is_flat: bool,
    /// From 0 to 1: how often it writes what keeps loops from being formulas, or parallel.
    wildness: f64,
    /// Each runs within 2 to n - 3.
    indices: Vec<&'static str>,
    /// The scalars that have been declared around the statement at hand.
    scalars: Vec<String>,
    has_row: bool,
    /// What the statement at hand stores to.
    target: &'static str,
    names: usize,
}

/// The function `f`, and the tables of its space file.
pub fn function(rng: &mut StdRng) -> (String, String) {
    let (is_float, is_flat, depth) = (
        rng.random_bool(0.6),
        rng.random_bool(0.25),
        rng.random_range(2..=3),
    );
    let (wildness, is_stepped) = (
        *[0.02, 0.1, 0.3].choose(rng).unwrap(),
        rng.random_bool(0.35),
    );
    let n = match (depth, is_stepped) {
        (2, false) => rng.random_range(120..260),
        (2, true) => rng.random_range(60..120),
        (_, false) => rng.random_range(30..52),
        _ => rng.random_range(20..30),
    };
    let mut writer = Writer {
        rng,
        is_float,
        is_flat,
        wildness,
        indices: Vec::new(),
        scalars: vec!["s".into()],
        has_row: false,
        target: "",
        names: 0,
    };
    let mut body = String::new();
    for _ in 0..writer.rng.random_range(1..=3) {
        body += &writer.counted(depth);
    }
    if is_stepped {
        body = format!(
            "for (int t = 0; t < {}; t++) {{\n{body}}}\n",
            writer.rng.random_range(5..12)
        );
    }
    let matrices = MATRICES.map(|name| {
        if is_flat {
            format!("T *{name}")
        } else {
            format!("T {name}[n][n]")
        }
    });
    let (c_type, element) = if is_float {
        ("double", "f64")
    } else {
        ("unsigned", "u32")
    };
    let source = format!(
        "typedef {c_type} T;\nT f(int n, {}, T x[n], T y[n], T w[n], const int p[n]) {{\nT s = 1;\n{body}return s;\n}}\n",
        matrices.join(", ")
    );
    let shape = if writer.rng.random_bool(0.5) {
        "n, n"
    } else {
        "n * n"
    };
    let arrays = MATRICES.map(|name| {
        if is_flat {
            format!("{name} = '{element}[{shape}]'\n")
        } else {
            String::new()
        }
    });
    (
        source,
        format!(
            "[sizes]\nn = {n}\n[arrays]\n{}[inputs]\np = {{ min = 0, max = 'n - 1' }}",
            arrays.concat()
        ),
    )
}

impl Writer<'_> {
    fn is_wild(&mut self) -> bool {
        self.rng.random_bool(self.wildness)
    }

    fn pick<T: Clone>(&mut self, among: &[T]) -> T {
        among.choose(self.rng).unwrap().clone()
    }

    fn index(&mut self) -> &'static str {
        self.indices.choose(self.rng).unwrap()
    }

    fn name(&mut self) -> String {
        self.names += 1;
        format!("v{}", self.names)
    }

    /// A loop with so many levels, at most.
    fn counted(&mut self, depth: usize) -> String {
        let (own, mut limits) = (
            INDICES[self.indices.len()],
            ["2".to_owned(), "n - 2".to_owned()],
        );
        if !self.indices.is_empty() && self.rng.random_bool(0.25) {
            let (outer, further) = (self.index(), self.pick(&["", " + 1"]));
            limits[self.rng.random_range(0..2)] = format!("{outer}{further}");
        }
        if !self.indices.is_empty() && self.is_wild() && self.rng.random_bool(0.4) {
            let outer = self.index();
            match self.rng.random_bool(0.5) {
                true => limits[0] = format!("2 + ({outer} + 1) % 2"),
                false => limits[1] = format!("p[{outer}] - 2"),
            }
        }
        let [first, end] = limits;
        let heading = match self.rng.random_range(0..12) {
            0 => format!("for (int {own} = {end} - 1; {own} >= {first}; {own}--)"),
            1 if self.is_wild() => format!("for (int {own} = {first}; {own} < {end}; {own} += 2)"),
            2 => format!("for (long {own} = {first}; {own} <= {end} - 1; ++{own})"),
            _ => format!("for (int {own} = {first}; {own} < {end}; {own}++)"),
        };
        self.indices.push(own);
        let (scalars, had_row) = (self.scalars.len(), self.has_row);
        let mut body = String::new();
        if depth > 1 && !had_row && self.is_wild() {
            let (row, fill) = (
                self.pick(&["T row[n];", "T *row = w;"]),
                INDICES[self.indices.len()],
            );
            self.indices.push(fill);
            let cell = self.cell("d", &[own.into(), fill.into()]);
            body += &format!(
                "{row}\nfor (int {fill} = 0; {fill} < n; {fill}++) row[{fill}] = {cell};\n"
            );
            self.indices.pop();
            self.has_row = true;
        }
        let count = self.pick(&[1, 1, 1, 2, 2, 3]);
        let nested = self.rng.random_range(0..count);
        for place in 0..count {
            body += &match depth > 1 && (place == nested || self.rng.random_bool(0.3)) {
                true if self.rng.random_bool(0.25) => self.accumulation(depth - 1),
                true => self.counted(depth - 1),
                false => self.statement(),
            };
        }
        self.scalars.truncate(scalars);
        self.has_row = had_row;
        self.indices.pop();
        format!("{heading} {{\n{body}}}\n")
    }

    /// A scalar that an inner loop changes, and that is stored afterwards.
    fn accumulation(&mut self, depth: usize) -> String {
        let (name, own, first) = (self.name(), INDICES[self.indices.len()], self.value());
        self.indices.push(own);
        let change = if self.is_wild() {
            self.assignment(name.clone(), false)
        } else {
            self.update(&name)
        };
        self.scalars.push(name.clone());
        let more = if depth > 0 && self.is_wild() {
            self.store()
        } else {
            String::new()
        };
        self.indices.pop();
        let target = self.place();
        format!(
            "T {name} = {first};\nfor (int {own} = 2; {own} < n - 2; {own}++) {{\n{change}{more}}}\n{target} = {name};\n"
        )
    }

    fn statement(&mut self) -> String {
        match self.rng.random_range(0..8) {
            0 | 1 => {
                let (name, value) = (self.name(), self.value());
                self.scalars.push(name.clone());
                let target = self.place();
                format!(
                    "T {name} = {value};\n{target} = {};\n",
                    self.sum(std::slice::from_ref(&name))
                )
            }
            2 => {
                let (condition, then) = (self.condition(), self.store());
                let otherwise = if self.rng.random_bool(0.4) {
                    format!(" else {{\n{}}}", self.store())
                } else {
                    String::new()
                };
                format!("if ({condition}) {{\n{then}}}{otherwise}\n")
            }
            3 if self.is_wild() => format!(
                "if ({}) {};\n",
                self.condition(),
                self.pick(&["break", "continue"])
            ),
            4 if self.is_wild() => {
                let name = self.name();
                format!(
                    "int {name} = p[{}] % 3;\nwhile ({name}-- > 0) {{\n{}}}\n",
                    self.index(),
                    self.store()
                )
            }
            _ => self.store(),
        }
    }

    fn condition(&mut self) -> String {
        let (a, b) = (self.index(), self.index());
        match self.rng.random_range(0..6) {
            0 => format!("({a} + {b} + 1) % 2 == 0"),
            1 => format!("p[{a}] > n / 3"),
            2 => format!("{a} + {b} < n"),
            3 => format!("{a} != {b} + 1"),
            4 => format!("{a} > 5 && {b} < n - 7"),
            _ => format!("2 * {a} >= {b} + 9"),
        }
    }

    fn store(&mut self) -> String {
        let target = if self.is_wild() && self.rng.random_bool(0.4) {
            self.scalars.choose(self.rng).unwrap().clone()
        } else {
            self.place()
        };
        // A cell that several rounds store to is mostly a total.
        let is_shared = self.indices.iter().any(|index| !target.contains(index));
        let updates = self.rng.random_bool(if is_shared { 0.85 } else { 0.3 });
        self.assignment(target, updates)
    }

    fn assignment(&mut self, target: String, updates: bool) -> String {
        match updates {
            true => self.update(&target),
            false if self.rng.random_bool(0.4) => {
                format!("{target} = {};\n", self.sum(std::slice::from_ref(&target)))
            }
            false => format!("{target} = {};\n", self.value()),
        }
    }

    fn update(&mut self, target: &str) -> String {
        let (a, b) = (self.read(), self.read());
        match (self.rng.random_range(0..6), self.is_float) {
            (0, _) => format!("if ({a} > {target}) {target} = {a};\n"),
            (1, false) => format!("{target} ^= {a} + {b};\n"),
            (1, true) => format!("{target} = 0.001 * {a} + {target};\n"),
            (_, false) => format!("{target} += {a} * {b};\n"),
            (_, true) => format!("{target} += 0.001 * {a} * {b};\n"),
        }
    }

    fn value(&mut self) -> String {
        self.sum(&[])
    }

    /// Floats are averaged, so that they stay in range.
    fn sum(&mut self, given: &[String]) -> String {
        let mut terms = given.to_vec();
        terms.extend((0..self.rng.random_range(1..=3)).map(|_| self.read()));
        match self.is_float {
            true => format!("({}) / {}.5", terms.join(" + "), terms.len()),
            false => format!("3 * {} + {}", terms.join(" + "), self.index()),
        }
    }

    fn cell(&self, array: &str, at: &[String]) -> String {
        match at {
            [row, column] if self.is_flat => format!("{array}[({row}) * n + {column}]"),
            _ => at.iter().fold(array.to_owned(), |cell, subscript| {
                format!("{cell}[{subscript}]")
            }),
        }
    }

    /// A cell to store to.
    fn place(&mut self) -> String {
        let is_matrix = self.indices.len() > 1 && self.rng.random_bool(0.8) || self.is_wild();
        self.target = if is_matrix {
            self.pick(&MATRICES[..3])
        } else {
            self.pick(&["x", "y"])
        };
        let at = self.subscripts(1 + usize::from(is_matrix), 0.05);
        self.cell(self.target, &at)
    }

    fn read(&mut self) -> String {
        let array = match self.rng.random_range(0..10) {
            0 if self.scalars.len() > 1 || self.is_wild() => {
                return self.scalars.choose(self.rng).unwrap().clone();
            }
            1 | 2 if self.has_row => "row",
            3 => self.pick(&["x", "y"]),
            4 | 5 if !self.target.is_empty() && self.rng.random_bool(0.2 + 2.0 * self.wildness) => {
                self.target
            }
            _ => {
                let others =
                    Vec::from_iter(MATRICES.into_iter().filter(|name| *name != self.target));
                self.pick(&others)
            }
        };
        let at = self.subscripts(1 + usize::from(MATRICES.contains(&array)), 0.4);
        self.cell(array, &at)
    }

    /// Mostly distinct indices, in the order of their loops.
    fn subscripts(&mut self, rank: usize, offsets: f64) -> Vec<String> {
        let mut chosen = self.indices.clone();
        while chosen.len() > rank {
            chosen.remove(self.rng.random_range(0..chosen.len()));
        }
        chosen.resize(rank, self.index());
        if self.rng.random_bool(0.15) {
            chosen.reverse();
        }
        let mut subscript = |index: &str| match self.rng.random_range(0..6) {
            _ if self.rng.random_bool(offsets) => format!(
                "{index}{}",
                self.pick(&[" - 2", " - 1", " - 1", " + 1", " + 1", " + 2"])
            ),
            _ if !self.is_wild() || self.rng.random_bool(0.5) => index.to_owned(),
            0 => format!("n - 1 - {index}"),
            1 => format!("p[{index}]"),
            2 => format!("({index} + 3) % n"),
            3 => format!("{index} / 2"),
            4 => format!("({index} + {}) / 2", self.index()),
            _ => "3".to_owned(),
        };
        chosen.into_iter().map(&mut subscript).collect()
    }
}

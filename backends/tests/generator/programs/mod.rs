//! Draws random space files. Unless they are rough, values stay of order one, and no test depends on a rounded float.

mod channels;
mod reductions;

use std::fmt::Write;

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

const INDICES: [&str; 4] = ["i", "j", "k", "l"];
const BOUNDARIES: [&str; 6] = ["fixed", "fixed", "periodic", "clamp", "mirror", "zero"];
const INTEGERS: [&str; 8] = ["i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64"];

/// The kinds of program.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// Stepped, of floats, with fixed boundaries.
    Stencil,
    /// Anything at constant or scaled offsets: temporaries, types, boundaries, conditions, recordings.
    Pipeline,
    /// The same with a boundary rule for each array and axis, and subscripts from lists and data.
    Irregular,
    /// Stepped, as solvers are written: some axes go round by `% N`, and there may be a residual.
    Solver,
    /// With a short first or last axis, of colours or directions.
    Channels,
    /// Long reductions.
    Dense,
    /// Of floats, with jumps, poles and cancellation, which only the real check can judge.
    Rough,
    /// Sums of so many floats that rounding could hide one.
    Long,
}

/// The kinds that can be compared with the evaluator at a plain tolerance.
pub const ALL: &[Kind] = &[
    Kind::Stencil,
    Kind::Pipeline,
    Kind::Dense,
    Kind::Irregular,
    Kind::Solver,
    Kind::Channels,
];

/// Something that can be read: its name, and for a field which level.
#[derive(Clone)]
struct Readable {
    name: String,
    level: Option<usize>,
}

pub struct Author<'a> {
    rng: &'a mut StdRng,
    kind: Kind,
    looks_up: bool,
    /// A bit for each axis whose subscripts are remainders.
    wrapped: u32,
    rank: usize,
    radius: i64,
    integer: bool,
    float: &'static str,
    steps: Option<u64>,
    boundary: &'static str,
    arrays: String,
    code: String,
    readable: Vec<Readable>,
    unread: Vec<Readable>,
}

pub fn draw(rng: &mut StdRng, kind: Kind) -> String {
    if kind == Kind::Long {
        return reductions::long_sum(rng);
    }
    if kind == Kind::Channels {
        return channels::draw(rng);
    }
    let is_solver = kind == Kind::Solver;
    let (is_irregular, kind) = match kind {
        Kind::Irregular => (true, Kind::Pipeline),
        Kind::Solver => (false, Kind::Pipeline),
        kind => (false, kind),
    };
    let stepped = kind == Kind::Stencil
        || is_solver
        || rng.random_bool(if kind == Kind::Dense { 0.2 } else { 0.6 });
    let rank = *[1, 2, 2, 2, 3, 3, 3, 4].choose(rng).unwrap();
    let mut author = Author {
        rank: if kind == Kind::Stencil {
            rank.min(3)
        } else {
            rank
        },
        radius: *[1, 1, 1, 2, 2, 3, 4].choose(rng).unwrap(),
        integer: matches!(kind, Kind::Pipeline | Kind::Dense) && rng.random_bool(0.3),
        float: ["f32", "f64"].choose(rng).unwrap(),
        steps: stepped.then(|| rng.random_range(0..=14).max(2) - 1),
        boundary: if kind == Kind::Stencil {
            "fixed"
        } else {
            BOUNDARIES.choose(rng).unwrap()
        },
        arrays: String::new(),
        code: String::new(),
        readable: Vec::new(),
        unread: Vec::new(),
        wrapped: if is_solver {
            rng.random_range(0..16)
        } else {
            0
        },
        looks_up: is_irregular && rng.random_bool(0.5),
        rng,
        kind,
    };
    let sizes = if kind == Kind::Dense {
        author.dense()
    } else {
        author.grids()
    };
    if is_solver && author.chance(0.6) {
        author.residual();
    }
    let boundary = match is_irregular {
        true => author.mixed_boundaries(),
        false => format!("\"{}\"", author.boundary),
    };
    let Author {
        arrays,
        code,
        steps,
        ..
    } = author;
    let steps = steps.map_or(String::new(), |steps| format!("steps = {steps}\n"));
    format!(
        "[sizes]\n{sizes}[constants]\nw = [0.5, -0.25, 0.125]\nn = [3, 1, 2]\nd = [-1, 0, 1]\n[arrays]\n{arrays}[program]\n{steps}boundary = {boundary}\ncode = \"\"\"\n{code}\"\"\"\n"
    )
}

impl Author<'_> {
    fn pick<T: Clone>(&mut self, options: &[T]) -> T {
        options.choose(self.rng).unwrap().clone()
    }

    fn chance(&mut self, probability: f64) -> bool {
        self.rng.random_bool(probability)
    }

    fn declare(&mut self, name: &str, shape: &str) {
        let element = if self.integer {
            self.pick(&INTEGERS)
        } else {
            self.float
        };
        writeln!(self.arrays, "{name} = \"{element}[{shape}]\"").unwrap();
    }

    /// Either one list, or a table in which some arrays have lists.
    fn mixed_boundaries(&mut self) -> String {
        let list = |author: &mut Self| {
            let rules = Vec::from_iter((0..author.rank).map(|_| {
                author.pick(&["periodic", "periodic", "fixed", "clamp", "mirror", "zero"])
            }));
            format!("{rules:?}")
        };
        if self.chance(0.5) {
            return list(self);
        }
        let mut entries = Vec::new();
        for name in ["given", "u0", "u1", "u2"] {
            let rules = if self.chance(0.5) {
                list(self)
            } else {
                format!("{:?}", self.pick(&BOUNDARIES))
            };
            entries.extend(
                self.arrays
                    .contains(name)
                    .then(|| format!("{name} = {rules}")),
            );
        }
        format!("{{ {} }}", entries.join(", "))
    }

    /// A subscript near `index`, or anywhere, that a list or the given array decides.
    fn looked_up(&mut self, index: &str) -> String {
        let (other, last) = (
            self.pick(&INDICES[..self.rank]),
            self.pick(&["", "", " + 1", " - 2"]),
        );
        let given = format!("i32(given[{}{last}] * 4)", INDICES[..self.rank].join(", "));
        self.pick(&[
            format!("{index} + d[{other} % 3]"),
            format!("{index} - d[{other} % 3]"),
            format!("{index} + {given} % 3 - 1"),
            format!("{index} + d[{given} % 3]"),
            format!("{given} % 11 - 1"),
            format!("min({index} + 1, 6)"),
            format!("{index} - {given}"),
            given.clone(),
            format!("({given} - 1) * 700000001"),
        ])
    }

    fn grids(&mut self) -> String {
        let mut sizes = String::new();
        for axis in 0..self.rank {
            let extents: &[usize] = match (self.rank, axis + 1 == self.rank) {
                (1, _) => &[1, 7, 31, 257, 1024, 2003],
                (2 | 3, true) => &[1, 5, 13, 16, 37, 64, 67, 96, 131],
                (2, false) => &[1, 3, 11, 23, 32, 47],
                (3, false) => &[1, 4, 7, 11, 13, 19],
                (_, last) => {
                    if last {
                        &[9, 35]
                    } else {
                        &[3, 5, 8]
                    }
                }
            };
            writeln!(sizes, "N{axis} = {}", self.pick(extents)).unwrap();
        }
        let shape = (0..self.rank)
            .map(|axis| format!("N{axis}"))
            .collect::<Vec<_>>()
            .join(", ");
        let indices = INDICES[..self.rank].join(", ");
        self.declare("given", &shape);
        self.declare("scale", "");
        self.readable.push(Readable {
            name: "given".into(),
            level: None,
        });
        let results: Vec<String> = (0..self.pick(&[1, 1, 2, 3]))
            .map(|number| format!("u{number}"))
            .collect();
        for name in &results {
            let staggered = self.kind == Kind::Pipeline && self.chance(0.1);
            self.declare(
                name,
                &if staggered {
                    format!("1 + {shape}")
                } else {
                    shape.clone()
                },
            );
            let levels = if self.steps.is_some() {
                self.pick(&[1, 1, 1, 2, 3])
            } else {
                1
            };
            let level = |age| Readable {
                name: name.clone(),
                level: self.steps.map(|_| age),
            };
            self.readable.extend(
                (1..=levels)
                    .flat_map(|age| [level(age), level(age)])
                    .collect::<Vec<_>>(),
            );
        }
        for (number, name) in results.iter().enumerate() {
            let temporaries = if self.kind == Kind::Pipeline {
                self.pick(&[0, 1, 2, 3])
            } else {
                self.pick(&[0, 0, 1])
            };
            for count in 0..temporaries {
                let temporary = Readable {
                    name: format!("p{number}{count}"),
                    level: None,
                };
                let value = self.formula();
                writeln!(self.code, "{}[{indices}] = {value}", temporary.name).unwrap();
                self.readable.push(temporary.clone());
                self.unread.push(temporary);
            }
            let value = self.formula();
            writeln!(
                self.code,
                "{name}[{}{indices}] = {value}",
                if self.steps.is_some() { "t, " } else { "" }
            )
            .unwrap();
            self.readable.push(Readable {
                name: name.clone(),
                level: self.steps.map(|_| 0),
            });
        }
        if let Some(steps) = self
            .steps
            .filter(|_| self.kind == Kind::Pipeline && self.rng.random_bool(0.3))
        {
            self.recording(steps);
        }
        sizes
    }

    fn recording(&mut self, steps: u64) {
        let fixed = self.rng.random_range(0..self.rank);
        let kept = || (0..self.rank).filter(|axis| *axis != fixed);
        let mut shape: Vec<String> = kept().map(|axis| format!("N{axis}")).collect();
        let mut at: Vec<String> = kept().map(|axis| INDICES[axis].to_owned()).collect();
        let time_axis = self.pick(&[0, 0, at.len()]);
        shape.insert(time_axis, steps.to_string());
        at.insert(time_axis, "t".into());
        self.declare("record", &shape.join(", "));
        let slice: Vec<String> = (0..self.rank)
            .map(|axis| {
                if axis == fixed {
                    format!("N{axis} // 2")
                } else {
                    INDICES[axis].into()
                }
            })
            .collect();
        let earlier = if self.chance(0.3) {
            format!(" + record[{}]", at.join(", ").replace('t', "t - 1"))
        } else {
            String::new()
        };
        writeln!(
            self.code,
            "record[{}] = u0[t, {}]{earlier}",
            at.join(", "),
            slice.join(", ")
        )
        .unwrap();
    }

    /// A scalar that nothing reads, from the whole of the fields.
    fn residual(&mut self) {
        self.declare("change", "");
        let sources = [(); 2].map(|_| self.readable.choose(self.rng).unwrap().clone());
        let [a, b] = sources.map(|source| self.read(&source));
        let loops = (0..self.rank).map(|axis| format!(" for {} in range(N{axis})", INDICES[axis]));
        writeln!(
            self.code,
            "change[t] = max(abs({a} - {b}){})",
            String::from_iter(loops)
        )
        .unwrap();
    }

    fn formula(&mut self) -> String {
        let mut terms: Vec<String> = std::mem::take(&mut self.unread)
            .iter()
            .map(|source| self.read(source))
            .collect();
        let pointwise = self.chance(0.15);
        let radius = self.radius;
        self.radius = if pointwise { 0 } else { radius };
        for _ in 0..self.rng.random_range(1..=6) {
            terms.push(self.term());
        }
        self.radius = radius;
        let count = terms.len() as f64;
        let shared = self.chance(0.4);
        for term in &mut terms {
            let sign = self.pick(&["", "", "-"]);
            *term = match (self.integer, shared) {
                (true, _) => format!("{sign}{} * {term}", self.rng.random_range(1..4)),
                (false, true) => format!("{sign}{term}"),
                (false, false) => format!("{sign}{:.3} * {term}", self.rng.random_range(0.5..1.0)),
            };
        }
        let sum = terms.join(" + ");
        let value = if self.integer {
            format!("({sum}) {}", self.pick(&["% 101", "& 127", "// 3 % 64"]))
        } else {
            format!("({sum}) / {count}")
        };
        if self.kind == Kind::Stencil || self.chance(0.7) {
            return value;
        }
        let (condition, other) = (self.condition(), self.term());
        format!("{other} if {condition} else {value}")
    }

    fn condition(&mut self) -> String {
        let axis = self.rng.random_range(0..self.rank);
        let (index, last, now) = (
            INDICES[axis],
            INDICES[self.rank - 1],
            if self.steps.is_some() { "t" } else { "2" },
        );
        let given = self.read(&self.readable[0].clone());
        self.pick(&[
            format!("{index} == 0"),
            format!("{index} >= N{axis} - 2"),
            format!("{index} < N{axis} // 2"),
            format!("i == N0 // 2 and {last} == N{} // 3", self.rank - 1),
            format!("(i + {last} + {now}) % 2 == 0"),
            format!("not 1 <= {index} < 5 or {now} == 3"),
            format!("{last} < i"),
            format!("{given} > {}", if self.integer { "50" } else { "0.5" }),
        ])
    }

    fn term(&mut self) -> String {
        let sources = [(); 2].map(|_| self.readable.choose(self.rng).unwrap().clone());
        let [a, b] = [0, 1].map(|which| self.read(&sources[which]));
        let given = self.read(&self.readable[0].clone());
        if self.chance(0.15) && self.radius > 0 {
            return self.window(&sources[0]);
        }
        if self.chance(0.7) {
            return a;
        }
        let last = INDICES[self.rank - 1];
        let options = match (self.kind, self.integer) {
            (Kind::Stencil, _) => vec![format!("{given} * {a}"), format!("scale * {a}")],
            (Kind::Rough, _) => vec![
                format!("floor(3.3 * {a} + 1.7 * {b}) / 5"),
                format!("(1 if 0.3 * {a} + 0.7 * {b} > {given} else 0.25)"),
                format!("i32(({a} + {given}) / 0.03) % 7 / 7"),
                format!("tanh(0.01 / ({a} + {b} - {given} - 0.37))"),
                format!("1e-3 / (0.3 * {given} + {a} - 0.61)"),
                format!("(({a} + 40) * 1.1 - 44)"),
                format!("sqrt(abs({a} * {a} - {b} * {b}))"),
                format!("max(0.1 * {a} - 0.1 * {b}, 0)"),
                format!("log(1 + {a} ** 2) * sin(9 * {b})"),
            ],
            (_, false) => vec![
                format!("{given} * {a}"),
                format!("scale * {a}"),
                format!("min({a}, {b})"),
                format!("abs({a})"),
                format!("{a} / (1 + {given} ** 2)"),
                format!("{a} * exp(-{given})"),
                format!("tanh({a})"),
                format!("sqrt({a} ** 2 + 0.5) / 2"),
                format!("w[{last} % 3] * {a}"),
                format!("{a} * {last} / N{}", self.rank - 1),
                format!("u8({given} * 512) / 256"),
            ],
            (_, true) => vec![
                format!("({a} ^ {b})"),
                format!("max({a}, {b})"),
                format!("({a} < {b})"),
                format!("({a} >> 1)"),
                format!("({a} << ({b} & 3))"),
                format!("({a} // ({b} - 7))"),
                format!("({a} % ({b} - 7))"),
                format!("i8({a} * 5)"),
                format!("(n[{last} % 3] * {a})"),
                format!("(abs({a} - scale) + {last})"),
            ],
        };
        self.pick(&options)
    }

    /// A short reduction along the last axis and perhaps the first.
    fn window(&mut self, source: &Readable) -> String {
        let mut at: Vec<String> = INDICES[..self.rank]
            .iter()
            .map(|index| index.to_string())
            .collect();
        at[self.rank - 1] += " + a";
        at[0] += " + b";
        for axis in (0..self.rank).filter(|axis| self.wrapped >> axis & 1 == 1) {
            at[axis] = format!("({}) % N{axis}", at[axis]);
        }
        let (read, rows) = (self.subscripted(source, &at), self.pick(&[1, 2]));
        let loops = format!("for b in range(1 - {rows}, {rows}) for a in range(-1, 2)");
        match (self.integer, self.pick(&[0, 1, 2])) {
            (_, 0) => format!("max({read} {loops})"),
            (true, _) => format!("sum({read} {loops})"),
            (false, 1) => format!("sum({read} {loops}) / 9"),
            (false, _) => format!("sum(w[a + 1] * w[b + 1] * {read} {loops})"),
        }
    }

    fn read(&mut self, source: &Readable) -> String {
        let star = self
            .chance(0.6)
            .then(|| self.rng.random_range(0..self.rank));
        let mut at = Vec::new();
        for (axis, index) in INDICES[..self.rank].iter().enumerate() {
            let moves = star.is_none_or(|moving| moving == axis);
            let offset = if moves {
                self.rng.random_range(-self.radius..=self.radius)
            } else {
                0
            };
            let unusual = self.kind == Kind::Pipeline && self.chance(0.04);
            let mut forms = vec![
                format!("{index} // 2"),
                format!("2 * {index}"),
                format!("N{axis} - 1 - {index}"),
                "0".into(),
                "i".into(),
                format!("({index} + 1) % 3"),
            ];
            if source.name == "given" && self.boundary != "fixed" {
                forms.push(format!(
                    "{index} + i32(given[{}] * 4)",
                    INDICES[..self.rank].join(", ")
                ));
            }
            at.push(if self.looks_up && self.chance(0.08) {
                self.looked_up(index)
            } else if unusual {
                self.pick(&forms)
            } else if self.wrapped >> axis & 1 == 1 {
                match (offset, self.chance(0.3)) {
                    (0, false) => index.to_string(),
                    (_, false) => format!("({index}{offset:+}) % N{axis}"),
                    (_, true) => format!("({index} + N{axis}{offset:+}) % N{axis}"),
                }
            } else {
                format!("{index}{offset:+}")
            });
        }
        self.subscripted(source, &at)
    }

    fn subscripted(&self, source: &Readable, at: &[String]) -> String {
        let time = source.level.map_or(String::new(), |age| {
            if age == 0 {
                "t, ".into()
            } else {
                format!("t-{age}, ")
            }
        });
        format!("{}[{time}{}]", source.name, at.join(", "))
    }
}

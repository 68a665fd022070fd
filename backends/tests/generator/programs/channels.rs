//! Programs on arrays with a short axis `c`, which layouts merge away or split into planes.

use std::fmt::Write;

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

use super::{BOUNDARIES, INDICES};

struct Author<'a> {
    rng: &'a mut StdRng,
    /// Without the short axis.
    rank: usize,
    is_first: bool,
    /// Whether every channel is treated alike, and reads only its like.
    is_uniform: bool,
    integer: bool,
    /// Each up to its first subscript, and whether it has the short axis.
    readable: Vec<(String, bool)>,
}

pub fn draw(rng: &mut StdRng) -> String {
    let (is_uniform, integer) = (rng.random_bool(0.4), rng.random_bool(0.4));
    let mut author = Author {
        rank: *[1, 2, 2, 2, 3].choose(rng).unwrap(),
        is_first: !is_uniform && rng.random_bool(0.3),
        readable: vec![("given[".into(), true)],
        rng,
        is_uniform,
        integer,
    };
    let channels = author.pick(&[2, 3, 3, 4, 5, 9]);
    let steps = author.pick(&[None, None, Some(1), Some(2), Some(5), Some(8)]);
    let mut sizes = format!("C = {channels}\n");
    for axis in 0..author.rank {
        let extents = if axis + 1 == author.rank {
            [20, 37, 48]
        } else {
            [3, 6, 11]
        };
        writeln!(sizes, "N{axis} = {}", author.pick(&extents)).unwrap();
    }
    let shape = author.subscripts((0..author.rank).map(|axis| format!("N{axis}")), Some("C"));
    let element = author.pick(if integer {
        &["u8", "u8", "i16", "u16", "i32"][..]
    } else {
        &["f32", "f64"]
    });
    let results = &["u", "v"][..author.pick(&[1, 1, 2])];
    let mut arrays = format!("given = '{element}[{shape}]'\n");
    for name in results {
        writeln!(arrays, "{name} = '{element}[{shape}]'").unwrap();
        let levels = author.pick(&[1, 1, 1, 2]);
        let old = |age| {
            (
                steps.map_or(format!("{name}["), |_| format!("{name}[t-{age}, ")),
                true,
            )
        };
        author.readable.extend((1..=levels).map(old));
    }
    let mut code = String::new();
    for name in results {
        for count in 0..author.pick(&[0, 1, 2]) {
            let has_channels = is_uniform || author.rng.random_bool(0.6);
            code += &author.statement(format!("{name}{count}["), has_channels);
        }
        code += &author.statement(
            steps.map_or(format!("{name}["), |_| format!("{name}[t, ")),
            true,
        );
    }
    let offsets = Vec::from_iter((0..channels).map(|_| author.pick(&[-1, 0, 1])));
    let (steps, boundary) = (
        steps.map_or(String::new(), |steps| format!("steps = {steps}\n")),
        author.pick(&BOUNDARIES),
    );
    format!(
        "[sizes]\n{sizes}[constants]\nd = {offsets:?}\n[arrays]\n{arrays}[program]\n{steps}boundary = '{boundary}'\ncode = \"\"\"\n{code}\"\"\"\n"
    )
}

impl Author<'_> {
    fn pick<T: Clone>(&mut self, options: &[T]) -> T {
        options.choose(self.rng).unwrap().clone()
    }

    fn subscripts(&self, others: impl Iterator<Item = String>, channel: Option<&str>) -> String {
        let mut all = Vec::from_iter(others);
        let place = if self.is_first { 0 } else { all.len() };
        all.splice(place..place, channel.map(String::from));
        all.join(", ")
    }

    /// Reads the latest source first, so that none goes unused.
    fn statement(&mut self, target: String, has_channels: bool) -> String {
        let mut sources = vec![self.readable.last().unwrap().clone()];
        sources.extend(
            (0..self.rng.random_range(0..3))
                .map(|_| self.readable.choose(self.rng).unwrap().clone()),
        );
        let terms = Vec::from_iter(sources.iter().map(|source| self.term(source, has_channels)));
        let (sum, count) = (terms.join(" + "), terms.len());
        let value = match self.integer {
            true => self.pick(&[
                format!("({sum}) // {count} & 255"),
                format!("min(255, max(0, 300 - ({sum})))"),
                format!("abs({sum}) >> 2 & 127"),
            ]),
            false => format!("({sum}) / {count}"),
        };
        let at = self.subscripts(
            INDICES[..self.rank].iter().map(|index| index.to_string()),
            has_channels.then_some("c"),
        );
        self.readable.push((target.clone(), has_channels));
        format!("{target}{at}] = {value}\n")
    }

    fn term(&mut self, source: &(String, bool), has_channels: bool) -> String {
        let own = if has_channels { "c" } else { "1" };
        let by = if self.integer { "//" } else { "/" };
        match self
            .rng
            .random_range(0..if self.is_uniform { 2 } else { 7 })
        {
            0 => self.read(source, own, None),
            1 => format!(
                "sum({} for a in range(-1, 2)) {by} 3",
                self.read(source, own, Some("a"))
            ),
            2 => self.read(source, own, Some(&format!("d[{own}]"))),
            3 => format!(
                "sum({} for q in range(C)) {by} C",
                self.read(source, "q", Some("d[q]"))
            ),
            4 => format!(
                "max({} for q in range({own} + 1))",
                self.read(source, "q", None)
            ),
            5 => self.read(source, &format!("({own} + 1) % C"), None),
            _ => format!(
                "({} if {own} == 0 else d[{own}] * {})",
                self.read(source, "C - 1", None),
                self.read(source, own, None)
            ),
        }
    }

    /// A cell nearby, further along the last long axis by `shift`.
    fn read(
        &mut self,
        (start, has_channels): &(String, bool),
        channel: &str,
        shift: Option<&str>,
    ) -> String {
        let mut at = Vec::from_iter(INDICES[..self.rank].iter().map(|index| {
            format!(
                "{index}{}",
                self.pick(&["", "", "", " + 1", " - 1", " + 2"])
            )
        }));
        if let Some(shift) = shift {
            write!(at[self.rank - 1], " - {shift}").unwrap();
        }
        format!(
            "{start}{}]",
            self.subscripts(at.into_iter(), has_channels.then_some(channel))
        )
    }
}

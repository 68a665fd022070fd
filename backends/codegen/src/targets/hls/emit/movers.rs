//! The tasks that load and store.

use spaces::program::Boundary;

use super::{Callee, Emitter, Parameter, Timing, nest, sum, with_pragma};
use crate::expr::{Id, Span, Var};
use crate::print::Block;
use crate::targets::hls::design::{Address, Mover, Unit};

impl Emitter<'_> {
    /// It takes its port, then its FIFO.
    pub(super) fn mover(&mut self, unit: &Unit, mover: &Mover) -> Callee {
        let port = &self.design.ports[mover.port];
        let (word, loops) = (self.word(port.home, port.word), self.loops(&mover.walk));
        let fixed: Vec<Id> = mover
            .walk
            .addresses
            .iter()
            .filter_map(|address| match address {
                Address::Fixed(subscript) => Some(*subscript),
                Address::Linear { .. } => None,
            })
            .collect();
        let (mut code, fixed_texts) = self.print(&[], &[], &fixed);
        let address = self.address(mover, &loops, fixed_texts);
        let needs_active =
            port.writes && self.design.time_depth > 1 && self.context.is_recording(port.home);
        let (verb, stream, body) = match (port.writes, needs_active) {
            (false, _) => (
                "load",
                "out",
                Block::of(format!("out.write(memory[{address}]);")),
            ),
            (true, false) => (
                "store",
                "in",
                Block::of(format!("memory[{address}] = in.read();")),
            ),
            (true, true) => {
                let mut body = Block::of(format!("const {word} word_in = in.read();"));
                body.line(format!("if (active) memory[{address}] = word_in;"));
                ("store", "in", body)
            }
        };
        code.append(nest(&loops, with_pragma("pipeline II=1", body)));
        let name = self.context.name(port.home).to_owned();
        let parameters = vec![
            Parameter::new(&self.port_type(mover.port), "memory"),
            Parameter::stream(&word, stream),
        ];
        let timing = Timing {
            needs_t: self.depends(&fixed, Var::Step),
            needs_active,
        };
        let about = format!(
            "{}s {} words of {name}.",
            if port.writes { "Store" } else { "Load" },
            mover.walk.words()
        );
        self.define_task(
            &format!("{verb}_{name}"),
            &about,
            unit,
            timing,
            parameters,
            code,
        )
    }

    /// Of a word, from the start of the padded buffer.
    fn address(&self, mover: &Mover, loops: &[(String, i64)], fixed: Vec<String>) -> String {
        let port = &self.design.ports[mover.port];
        let (cells, exists) = (
            &self.design.stores[self.design.store(port)].cells,
            self.context.cells(port.home),
        );
        let (mut terms, mut offset, mut fixed) =
            (Vec::<(String, i64)>::new(), 0, fixed.into_iter());
        for (axis, address) in mover.walk.addresses.iter().enumerate() {
            let pitch: i64 = cells[axis + 1..].iter().map(|span| span.len()).product();
            offset -= cells[axis].lo * pitch;
            let stays_inside =
                |terms, constant| exists[axis].covers(mover.walk.span(terms, constant));
            match address {
                Address::Fixed(_) => {
                    terms.extend(fixed.next().map(|text| (format!("({text})"), pitch)))
                }
                Address::Linear {
                    terms: own,
                    constant,
                    rule: Some(rule),
                } if !stays_inside(own, *constant) => {
                    let from_start = own
                        .iter()
                        .map(|&(place, stride)| (loops[place].0.clone(), stride));
                    let from_start = sum(from_start, constant - exists[axis].lo);
                    terms.push((redirected(*rule, &from_start, exists[axis]), pitch));
                    offset += exists[axis].lo * pitch;
                }
                Address::Linear {
                    terms: own,
                    constant,
                    ..
                } => {
                    terms.extend(
                        own.iter()
                            .map(|&(place, stride)| (loops[place].0.clone(), stride * pitch)),
                    );
                    offset += constant * pitch;
                }
            }
        }
        sum(
            terms
                .into_iter()
                .map(|(term, cells)| (term, cells / port.word)),
            offset / port.word,
        )
    }
}

fn redirected(rule: Boundary, subscript: &str, exists: Span) -> String {
    let function = match rule {
        Boundary::Periodic => "tune_wrap",
        Boundary::Mirror => "tune_reflect",
        _ => "tune_clamp",
    };
    format!("{function}({subscript}, {})", exists.len())
}

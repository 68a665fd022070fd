//! The function for one stage: its per-tile temporaries, then its own cells.

use spaces::program::{Element, Source};

use super::Emitter;
use super::body::{BodyPlan, Extras};
use super::layout::{AxisMap, Layout, cells_per_line, origin_text, padded_row};
use crate::analysis::Reach;
use crate::graph::{Local, Stage};
use crate::integers::round_up;
use crate::print::{Block, Loop};

/// A local, and the function that computes a box of it.
struct Producer<'a> {
    local: &'a Local,
    function: String,
    /// The cells that `box` needs along each axis, as C expressions.
    limits: Vec<(String, String)>,
}

impl Emitter<'_> {
    /// A function that does the stage's share of a box no longer than `lengths`. If its temporaries
    /// slide, it runs `before_strip` as each `strip` begins.
    pub(super) fn stage(
        &mut self,
        stage: &Stage,
        lengths: &[i64],
        extras: Extras,
        before_strip: Block,
    ) -> String {
        let mut layout = self.whole.clone();
        let tiling = self.schedule.tiling(&stage.body);
        let strip = self.schedule.strip(stage, lengths);
        let mut code = self.keep_cells(&BodyPlan {
            body: &stage.body,
            tiling: &tiling,
            layout: &layout,
            extras,
        });
        code.line(format!(
            "if (!tune_clip(&box, {})) return;",
            self.computed_box(&stage.body)
        ));

        let mut lengths = lengths.to_vec();
        if let Some(rows) = strip {
            lengths[0] = rows;
        }
        let producers: Vec<Producer> = stage
            .locals
            .iter()
            .map(|local| self.producer(local, &mut layout, &lengths, strip, extras, &mut code))
            .collect();
        let own = self.compute_in_chunks(&stage.body, &tiling, &mut layout, &lengths, extras);
        match strip {
            Some(rows) => {
                let own = self.box_function(&format!("{}_strip", stage.body.name), own);
                code.append(self.slide(&producers, &own, rows, before_strip));
            }
            None => {
                for Producer {
                    function, limits, ..
                } in &producers
                {
                    code.line(format!("{function}(self, {});", self.box_between(limits)));
                }
                code.append(own);
            }
        }
        self.scratch_bytes = self.scratch_bytes.max(layout.scratch_bytes);
        self.origins = self.origins.max(layout.origins);
        self.box_function(&format!("{}_stage", stage.body.name), code)
    }

    /// Gives a local its scratch, adds to `code` the lines that place it, and writes its function.
    fn producer<'a>(
        &mut self,
        local: &'a Local,
        layout: &mut Layout,
        lengths: &[i64],
        strip: Option<i64>,
        extras: Extras,
        code: &mut Block,
    ) -> Producer<'a> {
        let elements: Vec<Element> = local
            .temporaries()
            .map(|number| self.graph.buffers.temporary(number).element)
            .collect();
        let narrowest = elements
            .iter()
            .copied()
            .min_by_key(|element| element.bytes())
            .unwrap_or(Element::F32);
        let limits: Vec<(String, String)> =
            local.reach.iter().map(|reach| needed(*reach)).collect();
        let mut own_lengths: Vec<i64> = local
            .reach
            .iter()
            .map(|reach| reach.length(lengths))
            .collect();
        let mut axes = Vec::new();
        for (axis, length) in own_lengths.iter_mut().enumerate() {
            if let (0, Some(rows), Some(history)) = (axis, strip, local.history) {
                axes.push((
                    AxisMap::Ring,
                    ((rows + history) as u64).next_power_of_two() as i64,
                ));
                *length = rows;
                continue;
            }
            let (origin, first) = (layout.origin(), &limits[axis].0);
            let line = cells_per_line(narrowest);
            if axis + 1 == limits.len() && *length >= line {
                // Starting at a multiple of the line aligns the same subscripts here as in the arrays.
                code.line(format!("{} = ({first}) & -{line};", origin_text(origin)));
                axes.push((
                    AxisMap::FromOrigin(origin),
                    padded_row(*length + line - 1, narrowest),
                ));
            } else {
                code.line(format!("{} = {first};", origin_text(origin)));
                axes.push((AxisMap::FromOrigin(origin), *length));
            }
        }
        for (number, element) in local.temporaries().zip(elements) {
            let name = self.allocations.temporary_names[&number].clone();
            layout.add_scratch(Source::Temporary(number), name, element, axes.clone());
        }

        let tiling = self.schedule.tiling(&local.body);
        let mut body = Block::of(format!(
            "if (!tune_clip(&box, {})) return;",
            self.computed_box(&local.body)
        ));
        body.append(self.compute_in_chunks(
            &local.body,
            &tiling,
            layout,
            &own_lengths,
            Extras {
                stream_stores: false,
                ..extras
            },
        ));
        Producer {
            local,
            function: self.box_function(&format!("{}_part", local.body.name), body),
            limits,
        }
    }

    /// Goes down the box a strip at a time. Each temporary keeps just ahead of its readers, in a ring of rows.
    fn slide(
        &mut self,
        producers: &[Producer],
        own: &str,
        rows: i64,
        before_strip: Block,
    ) -> Block {
        let mut round = Block::of("tune_box strip = box;");
        round.line("strip.lo[0] = row;");
        round.line(format!(
            "strip.hi[0] = tune_min_i64(row + {rows}, box.hi[0]);"
        ));
        round.append(before_strip);
        let mut run_up = 0;
        for Producer {
            local,
            function,
            limits,
        } in producers
        {
            let slack = local.reach[0].slack;
            run_up = run_up.max(slack.len() - 1);
            let mut limits = limits.clone();
            limits[0] = (
                format!("tune_max_i64({}, {})", plus("row", slack.hi), limits[0].0),
                plus("strip.hi[0]", slack.hi),
            );
            round.line(format!("{function}(self, {});", self.box_between(&limits)));
        }
        round.line(format!("tune_within(self, strip, box, {own});"));
        let mut code = Block::default();
        code.repeat(
            Loop::new(
                "row",
                plus("box.lo[0]", -round_up(run_up, rows)),
                "box.hi[0]",
            )
            .by(rows),
            round,
        );
        code
    }
}

/// The first cell that `box` needs, and one past the last.
fn needed(
    Reach {
        axis,
        factor,
        divisor,
        slack,
    }: Reach,
) -> (String, String) {
    let Some(axis) = axis else {
        return (slack.lo.to_string(), (slack.hi + 1).to_string());
    };
    let scaled = |side: &str, offset: i64| {
        let times = if factor == 1 {
            String::new()
        } else {
            format!("{factor} * ")
        };
        let sum = plus(&format!("{times}box.{side}[{axis}]"), offset);
        if divisor == 1 {
            sum
        } else {
            format!("tune_floordiv_i64({sum}, {divisor})")
        }
    };
    (
        scaled("lo", slack.lo + divisor - 1),
        scaled("hi", slack.hi - factor + divisor),
    )
}

/// `value + offset` as a person would write it.
pub fn plus(value: &str, offset: i64) -> String {
    match offset {
        0 => value.to_owned(),
        1.. => format!("{value} + {offset}"),
        _ => format!("{value} - {}", -offset),
    }
}

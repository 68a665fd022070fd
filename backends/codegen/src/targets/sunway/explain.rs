//! A configuration in the user's terms.

use super::fusion_plan::Turn;
use super::layout::{Layout, Life};
use super::nest::{Link, Nest};
use super::{Cost, Schedule};
use crate::human_bytes;

impl Schedule<'_> {
    /// The nests, what each keeps in local memory, and what the model expects.
    pub fn explain(&self) -> String {
        let steps = self.analysis.pipeline.program.steps.unwrap_or(1);
        let mut text = String::new();
        for ((turn, nest), layout) in self.fusion_plan.nests.iter().zip(&self.layouts) {
            let launches = self.fusion_plan.launches(*turn, steps);
            let when = match turn {
                _ if launches == 0 => continue,
                Turn::Prologue => "before the first step".to_owned(),
                Turn::Deep => format!("{} steps at a time, {launches} times", nest.depth),
                Turn::Single if launches == 1 => "once".to_owned(),
                Turn::Single => format!("{launches} times"),
            };
            text += &self.describe(nest, layout, &when);
        }
        let Cost {
            seconds,
            dma_seconds,
            compute_seconds,
            bytes,
        } = self.cost();
        text + &format!(
            "Estimated: {} by DMA in {dma_seconds:.3e} s, computing in {compute_seconds:.3e} s, and {seconds:.3e} s in all\n",
            human_bytes(bytes as u64)
        )
    }

    fn describe(&self, nest: &Nest, layout: &Layout, when: &str) -> String {
        let body = &self.fusion_plan.tasks.list[nest.main].body;
        let mut text = format!(
            "{}, {when}: {} tiles of {}, in columns along {}, using {} of local memory\n",
            body.name,
            layout.counts[..nest.rank()].iter().product::<i64>(),
            by(&layout.sizes[..nest.rank()]),
            body.indices
                .get(layout.stream())
                .cloned()
                .unwrap_or(format!(
                    "the terms, {} at a time",
                    layout.sizes[layout.stream()]
                )),
            human_bytes(layout.bytes as u64)
        );
        for (number, (buffer, place)) in nest.buffers.iter().zip(&layout.places).enumerate().rev() {
            let action = match (buffer.loaded_from, buffer.stored_to) {
                _ if nest.is_idle(number) => continue,
                (Some(_), _) => "loaded",
                (None, None) => "computed",
                (None, Some(_)) => "computed and stored",
            };
            let life = match place.life {
                Life::Tile if place.twin > 0 => "for each tile, into two buffers in turn",
                Life::Tile => "for each tile",
                Life::Column => "for each column",
                Life::Ring(_) => "into a ring",
            };
            text += &format!(
                "  {} ({}) is {action} {life}\n",
                buffer.name,
                by(&place.lengths)
            );
        }
        let cached = nest
            .stages
            .iter()
            .flat_map(|stage| &stage.links)
            .filter_map(|link| match link {
                Link::Cached(home) => Some(&self.fusion_plan.memories.get(*home).name),
                _ => None,
            });
        for name in cached.collect::<std::collections::BTreeSet<_>>() {
            text += &format!("  {name} is read through the cache\n");
        }
        text
    }
}

fn by(lengths: &[i64]) -> String {
    lengths
        .iter()
        .map(i64::to_string)
        .collect::<Vec<_>>()
        .join("×")
}

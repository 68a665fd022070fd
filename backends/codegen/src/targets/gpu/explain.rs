//! What a configuration does, in the user's terms.

use std::fmt::Write;

use super::cost::Rating;
use super::schedule::{Design, Schedule};
use crate::Refusal;
use crate::human_bytes;

impl Schedule<'_> {
    pub fn explain(&self) -> Result<String, Refusal> {
        let mut text = String::new();
        for (nest, design) in self.designs()?.iter().enumerate() {
            let is_prologue = nest < self.fusion_plan.graph.prologue.len();
            let (geometry, rating) = (
                design.geometry(),
                Rating::new(&self.generator.profile, design, 0),
            );
            let once = if is_prologue {
                " It runs once, before the first step."
            } else {
                ""
            };
            let _ = writeln!(
                text,
                "{}{once}",
                self.summary(nest, if is_prologue { 1 } else { self.depth }, design)
            );
            let _ = writeln!(
                text,
                "  {} blocks of {} threads, with {} of shared memory each.",
                geometry.blocks(),
                geometry.block().iter().product::<usize>(),
                human_bytes(design.shared_bytes() as u64)
            );
            let overlap = match design {
                Design::Cells(_) => None,
                Design::Tiles(kernel) => Some(kernel.overlap()),
                Design::Rows(kernel) => Some(kernel.overlap()),
            };
            if let Some(overlap) = overlap {
                let _ = writeln!(
                    text,
                    "  Overlap computes {overlap:.2} cells for each one stored."
                );
            }
            let registers = match self.generator.profile.is_processor {
                true => String::new(),
                false => format!("{:.0} registers a thread, and ", rating.effort.registers),
            };
            let _ = writeln!(
                text,
                "  The model expects {registers}{} to and from device memory a launch.",
                human_bytes(rating.effort.memory_bytes as u64)
            );
        }
        Ok(text)
    }

    /// One sentence about a kernel, which also heads its source.
    pub fn summary(&self, nest: usize, depth: usize, design: &Design) -> String {
        let bodies = self
            .fusion_plan
            .nest(nest)
            .stages
            .iter()
            .flat_map(|stage| stage.bodies());
        let mut parts = vec![
            bodies
                .map(|body| body.name.as_str())
                .collect::<Vec<_>>()
                .join(", "),
        ];
        let streamed = match design {
            Design::Cells(_) => 0,
            Design::Tiles(kernel) => kernel.timing.streamed,
            Design::Rows(kernel) => kernel.streamed,
        };
        let (axes, mut details) = (&design.geometry().axes[streamed..], Vec::new());
        let shape = |length: fn(&super::geometry::Axis) -> i64| {
            axes.iter()
                .map(|axis| length(axis).to_string())
                .collect::<Vec<_>>()
                .join(" x ")
        };
        details.extend((depth > 1).then(|| format!("{depth} steps at once")));
        if design.geometry().is_serial {
            details.push(format!(
                "tiles of {} swept row by row",
                shape(|axis| axis.step)
            ));
        } else if !axes.is_empty() {
            details.push(format!(
                "tiles of {} with {} for each thread",
                shape(|axis| axis.tile()),
                shape(|axis| axis.cells)
            ));
        }
        if streamed == 1 {
            details.push(format!(
                "streamed {} along {}",
                design.geometry().axes[0].step,
                self.lead_body(nest).indices[0]
            ));
        }
        if let Design::Cells(kernel) = design {
            let lanes = kernel.geometry.lanes;
            details.extend(
                (lanes > 1).then(|| format!("{lanes} threads sharing the terms of each cell")),
            );
            details.extend(
                (!kernel.staged.is_empty())
                    .then(|| format!("operands staged {} terms at a time", kernel.terms.tile)),
            );
        }
        parts.extend((!details.is_empty()).then(|| details.join(", ")));
        parts.join(": ") + "."
    }
}

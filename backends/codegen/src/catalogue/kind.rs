//! What a knob decides, whatever the statement and the index in its name.

use spaces::Config;

use crate::analysis::TilingGroup;

/// The knob that says how many steps a tile carries.
pub const TIME_DEPTH: &str = "time_depth";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Where a statement is computed.
    Fusion,
    TimeDepth,
    /// A tile's length along an index, or the terms in a chunk of a reduction.
    Tile,
    /// A side of a register block.
    Unroll,
    /// The order of the loops over tiles.
    Order,
    /// Into how many independent parts a reduction is split.
    Parts,
    /// Whether a product's operands are copied into panels.
    Pack,
    /// Whether vectors run along the cells or along a reduction.
    Vectorize,
    /// The cells of one GPU thread along an index.
    Cells,
    /// The GPU threads that share a reduction.
    Threads,
    /// Whether operands pass through shared memory.
    Stage,
    /// The loop at which an FPGA loads an operand.
    Load,
    /// The bits of a word that an FPGA task moves to or from an array.
    Width,
    /// How many copies of an FPGA task share its cells.
    Copies,
    /// Something of one target's own, for the whole program.
    Other,
}

impl Kind {
    /// Such as `tile_i`, `tile_C_i` or `pack`. Either part may be empty.
    pub(crate) fn knob(self, label: &str, index: &str) -> String {
        let stem = match self {
            Self::Fusion => "fuse",
            Self::TimeDepth => TIME_DEPTH,
            Self::Tile => "tile",
            Self::Unroll => "unroll",
            Self::Order => "order",
            Self::Parts => "parts",
            Self::Pack => "pack",
            Self::Vectorize => "vectorize",
            Self::Cells => "cells",
            Self::Threads => "threads",
            Self::Stage => "stage",
            Self::Load => "load",
            Self::Width => "width",
            Self::Copies => "copies",
            Self::Other => "",
        };
        let parts = [stem, label, index]
            .into_iter()
            .filter(|part| !part.is_empty());
        Vec::from_iter(parts).join("_")
    }
}

impl TilingGroup {
    pub fn knob(&self, kind: Kind, index: &str) -> String {
        kind.knob(&self.label, index)
    }
}

/// 1 where there is no such knob.
pub fn time_depth(config: &Config) -> i64 {
    config.int(TIME_DEPTH).unwrap_or(1)
}

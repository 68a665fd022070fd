//! What each event costs, in cycles unless it says otherwise. Only the ratios matter.

use std::ops::Index;

macro_rules! prices {
    ($($(#[$about:meta])* $name:ident = $nominal:literal, $fitted:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Price { $($(#[$about])* $name),* }

        const COUNT: usize = [$(Price::$name),*].len();

        impl Prices {
            pub const ALL: [Price; COUNT] = [$(Price::$name),*];
            /// From the makers' tables and from reasoning. A fit starts here, and is drawn back here.
            pub const NOMINAL: Self = Self([$($nominal),*]);
            /// What `tune-bench fitting` made of them, and the generator uses.
            pub const FITTED: Self = Self([$($fitted),*]);
        }
    };
}

// Each has its nominal value, and then its fitted one.
prices! {
    // In the load and store ports, for a vector.
    Load = 0.5, 0.642;
    /// More for an unaligned one, if it were as wide as a cache line.
    Straddling = 0.5, 0.352;
    Store = 1.0, 0.607;
    Broadcast = 0.5, 0.776;
    /// One lane of a gather.
    LaneLoad = 0.8, 1.14;
    /// The same where a reduction's lanes lie a row apart.
    FarLaneLoad = 1.5, 1.64;
    LaneStore = 1.0, 0.733;
    /// More for a load from a crowded set of the first-level cache.
    Conflict = 0.5, 0.52;
    /// The same if too many planes want one set of the second-level cache too, without time blocking and with it.
    Thrashing = 0.3, 0.224;
    BlockedThrashing = 1.0, 0.827;
    /// More for each row beyond those that the prefetcher follows.
    Stream = 0.1, 0.0644;
    Prefetch = 0.5, 0.558;

    // In the arithmetic ports, for a vector.
    /// An addition, a product, or both fused.
    Float = 0.35, 0.35;
    /// A test, a selection or a conversion.
    Logic = 0.3, 0.363;
    Integer = 0.35, 0.827;
    /// In loops that the compiler vectorises.
    NarrowInteger = 0.4, 0.404;
    Shuffle = 1.0, 1.0;
    /// Each vector that a strided read spans.
    StridedLoad = 1.0, 1.65;
    /// The same for a read or a store that the compiler vectorises.
    CompilerShuffle = 1.0, 0.607;
    /// By a cell's place, in the compiler's vectors.
    CompilerSelection = 1.5, 5.03;
    /// A vector of two planes that do not lie together.
    FoldedShuffle = 0.7, 1.98;
    VectorCall = 25.0, 20.7;
    ScalarCall = 25.0, 21.5;
    /// One lane of what vectors lack.
    LaneOperation = 2.0, 2.0;

    // In the divider, and in a chain of additions.
    Division = 4.5, 2.13;
    Chain = 4.0, 3.41;

    // Besides those.
    /// Of an inner loop.
    Round = 0.7, 0.365;
    /// For each operation, times the share of the live values that have no register.
    Spill = 0.5, 0.166;
    /// The same among a reduction's totals.
    TotalSpill = 2.0, 1.03;
    /// For each operation, as a block's results fill the registers.
    ManyResults = 0.1, 0.0571;
    /// For each operation, as a loop outgrows the decoded instructions.
    LongLoop = 0.05, 0.0575;
    CompilerOperation = 0.05, 0.118;
    ScalarOperation = 0.05, 0.0352;
    Row = 20.0, 11.0;
    /// For each row that it addresses.
    RowSource = 2.0, 1.34;
    ScalarRow = 4.0, 3.44;
    /// For each operation in the vectors that a row leaves over.
    RowEnd = 0.5, 0.48;
    CompilerRowEnd = 1.0, 2.2;
    /// For each operation at an edge.
    GuardedVector = 1.0, 0.549;
    GuardedCell = 1.5, 1.5;
    Box = 160.0, 218.0;
    Barrier = 1500.0, 1500.0;
    /// For each vector of totals.
    Chunk = 3.0, 2.01;
    /// For each total whose vector of terms is added up.
    Folding = 8.0, 13.9;
    /// For each operand.
    Packing = 0.8, 1.32;
    /// For each load, if a product's operands are not packed.
    Unpacked = 0.25, 0.183;
    /// For each load, if many terms lie a row apart.
    FarTerms = 0.5, 0.152;
    /// For each piece of a row that a sum down columns reads.
    ColumnRow = 8.0, 6.48;
    CopiedByte = 0.04, 0.0936;
    /// To or from planes.
    ConvertedCell = 1.0, 1.11;
    FoldedCell = 0.25, 0.562;

    // For each byte that comes from further away.
    SecondLevel = 0.03, 0.0182;
    ThirdLevel = 0.05, 0.0236;
    Memory = 0.15, 0.0823;
    /// Stored past the caches.
    Streamed = 0.15, 0.123;
    /// Just written by another core.
    Neighbour = 0.16, 0.167;

    // For each row that does, as prefetchers get going.
    SecondLevelRow = 5.0, 4.71;
    /// Its ends share lines with streamed stores.
    StreamedRow = 200.0, 94.5;
    ThirdLevelRow = 15.0, 14.1;
    MemoryRow = 200.0, 121.0;

    // Pure numbers.
    /// The norm in which the ports' times add up.
    PortOverlap = 2.5, 4.38;
    /// The share of the shorter of two times that the longer does not hide.
    CacheExposed = 0.3, 0.191;
    /// The same for memory that is read steadily,
    SteadyExposed = 0.25, 0.653;
    /// and in bursts.
    BurstExposed = 0.7, 0.7;
    /// How much dearer a far byte is, for each factor of e by which a loop has too many rows. Then with `fetch_ahead`,
    LostStream = 0.4, 0.171;
    FetchedStream = 0.1, 0.199;
    /// and what that knob makes of its price in any case.
    FetchedAhead = 1.0, 1.04;
    /// How much of a cache a working set fills when half of it is lost.
    FirstLevelShare = 1.0, 1.15;
    SecondLevelShare = 1.0, 0.607;
    ThirdLevelShare = 0.7, 0.493;
    /// Where planes fall in the same sets: the power of their crowding by which a working set grows.
    Crowding = 1.0, 0.827;

    // Seconds of compiling.
    BuildBase = 0.15, 0.247;
    BuildFunction = 0.01, 0.0121;
    BuildOperation = 0.0003, 0.000201;
    /// For the square of a loop's operations.
    BuildSquare = 1e-7, 9.93e-9;
    BuildCompilerOperation = 0.002, 0.000518;
}

#[derive(Clone, Copy, Debug)]
pub struct Prices(pub [f64; COUNT]);

/// How often each event happens.
pub(super) type Events = Vec<(Price, f64)>;

impl Prices {
    pub(super) fn total(&self, events: &[(Price, f64)]) -> f64 {
        events
            .iter()
            .map(|(price, count)| self[*price] * count)
            .sum()
    }
}

impl Index<Price> for Prices {
    type Output = f64;

    fn index(&self, price: Price) -> &f64 {
        &self.0[price as usize]
    }
}

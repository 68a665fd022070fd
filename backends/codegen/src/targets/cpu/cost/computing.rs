//! What a core does for one body, if its data is at hand.

use super::loops::{L1_STREAMS, Loops};
use super::mix::Count;
use super::prices::{Events, Price, Prices};
use super::traffic::L2_WAY_BYTES;
use crate::expr::{Span, cells};
use crate::integers::round_up;
use crate::print::LONGEST_SHUFFLED;
use crate::targets::cpu::schedule::Pack;
use crate::targets::cpu::shape::{Vectors, WIDEST_ROW_END};

/// Addresses this far apart compete for one set of the first-level cache, which holds about this many lines.
const L1_WAY_BYTES: i64 = 4096;
const L1_WAYS: f64 = 7.0;
/// The registers for weights that are taken in turn, and for the vector that they multiply.
const WEIGHTS_IN_USE: f64 = 6.0;
/// A loop of more operations than this starts to miss the cache of decoded instructions.
const SHORT_LOOP: f64 = 100.0;

/// The work of one body in a run.
pub(super) struct Computing {
    /// What the load and store ports do, the arithmetic ports, the divider, and the longest chain. They work side by side.
    ports: [Events; 4],
    others: Events,
}

impl Computing {
    pub fn cycles(&self, prices: &Prices) -> f64 {
        let norm = prices[Price::PortOverlap];
        let powers = self
            .ports
            .iter()
            .map(|events| prices.total(events).powf(norm));
        powers.sum::<f64>().powf(norm.recip()) + prices.total(&self.others)
    }
}

impl Loops<'_> {
    pub fn computing(&self) -> Computing {
        let (mix, (vectors, lanes)) = (&self.mix, self.vectors());
        let (mut memory, mut arithmetic) = self.accesses(vectors, lanes);
        let has_library = vectors != Vectors::None && self.schedule.reassociate;
        arithmetic.extend([
            (Price::Float, mix[Count::Float]),
            (Price::Logic, mix[Count::Logic]),
            match vectors {
                Vectors::Compiler => (Price::NarrowInteger, mix[Count::NarrowInteger]),
                _ => (Price::Integer, mix[Count::Integer]),
            },
            match has_library {
                true => (Price::VectorCall, mix[Count::Call]),
                false => (Price::ScalarCall, mix[Count::Call] * lanes),
            },
            (Price::LaneOperation, mix[Count::LaneByLane] * lanes),
        ]);
        memory.extend(self.crowding());
        let chain = match vectors {
            Vectors::AlongReductions(_) => 0.0,
            _ => (self.profile.all_terms - 1.0) / self.copies(),
        };
        let mut ports = [
            memory,
            arithmetic,
            vec![(Price::Division, mix[Count::Division])],
            vec![(Price::Chain, chain)],
        ];
        let mut others = self.loop_costs(vectors, lanes);
        for (_, count) in ports.iter_mut().flatten().chain(&mut others) {
            *count *= self.cells / lanes;
        }
        others.extend(self.row_costs(vectors, lanes));
        others.extend(self.operand_costs(lanes));
        Computing { ports, others }
    }

    /// For one vector: its loads and stores, and the shuffles that they need.
    fn accesses(&self, vectors: Vectors, lanes: f64) -> (Events, Events) {
        let (mix, profile, planes) = (&self.mix, self.profile, self.interleaving());
        let (mut loads, mut strided, mut gathered) =
            (mix[Count::Load], mix[Count::Strided], mix[Count::Gather]);
        let (stores, scattered) = (
            self.body.outputs.len() as f64,
            if planes > 1 {
                profile.interleaved_stores as f64
            } else {
                0.0
            },
        );
        match planes {
            1 => {}
            ..=LONGEST_SHUFFLED => strided += mix[Count::OfInterleavedPlane] * planes as f64,
            _ => gathered += mix[Count::OfInterleavedPlane],
        }
        let (mut across, mut broadcasts) = (0.0, mix[Count::Broadcast]);
        if let Vectors::AlongReductions(_) = vectors {
            across = mix[Count::AcrossTerms];
            (loads, strided, gathered, broadcasts) =
                ((mix.loads() - across).max(0.0), 0.0, 0.0, 0.0);
        } else if self.reduction().is_some() && self.tiling.pack != Pack::None {
            (loads, strided, gathered) = (loads + strided + gathered, 0.0, 0.0);
        } else if self.reduction().is_some() {
            across = std::mem::take(&mut gathered);
        }
        let is_crowded = self.is_crowded();
        broadcasts += if is_crowded {
            profile.weights as f64 / self.copies()
        } else {
            0.0
        };
        let straddling = lanes * profile.traits.bytes as f64 / 64.0;
        let mut memory = vec![
            (Price::Broadcast, broadcasts),
            (Price::LaneLoad, gathered * lanes),
            (Price::FarLaneLoad, across * lanes),
            (Price::Store, stores),
        ];
        let mut arithmetic = match vectors {
            Vectors::Compiler => {
                vec![
                    (Price::CompilerShuffle, strided + scattered * planes as f64),
                    (Price::CompilerSelection, mix[Count::ByPlace]),
                ]
            }
            Vectors::AlongRows(_) if self.shape.shuffle => {
                loads -= mix[Count::Unaligned];
                // Before AVX-512, a window across two vectors takes two instructions.
                let instructions = if self.schedule.machine().vector_bytes == 32 {
                    1.0
                } else {
                    0.5
                };
                vec![
                    (Price::Shuffle, mix[Count::Unaligned] * instructions),
                    (Price::StridedLoad, strided),
                ]
            }
            Vectors::None => Vec::new(),
            _ => vec![(Price::StridedLoad, strided)],
        };
        if self.shape.is_folded {
            // Every other plane of a field is shuffled together from two vectors, and so is all that is not folded.
            let shuffled = (profile.planes - profile.buffers) as f64 / 2.0 + profile.inputs as f64;
            arithmetic.push((Price::FoldedShuffle, shuffled));
        }
        memory.push((Price::Load, loads.max(0.0) + strided));
        if !self.shape.shuffle {
            memory.push((Price::Straddling, mix[Count::Unaligned] * straddling));
        }
        if let Vectors::AlongRows(_) = vectors {
            match planes {
                ..=LONGEST_SHUFFLED => {
                    arithmetic.push((Price::StridedLoad, scattered * planes as f64))
                }
                _ => memory.push((Price::LaneStore, scattered * lanes)),
            }
            memory.push((Price::Prefetch, self.schedule.prefetch as f64 / self.rows()));
            if self.fetches_ahead() {
                let vectors = *self.shape.block.last().unwrap_or(&1) as f64;
                memory.push((
                    Price::Prefetch,
                    (profile.buffers as f64 + stores) * straddling.max(1.0 / vectors),
                ));
            }
        }
        (memory, arithmetic)
    }

    /// For one vector: what a register block pays for reading more rows than the first-level cache can hold or follow.
    fn crowding(&self) -> Events {
        let Some((row, outer)) = self
            .body
            .domain
            .split_last()
            .filter(|_| self.profile.terms <= 1.0)
        else {
            return Vec::new();
        };
        let rows = self.streams();
        let pitch = row.len() * self.profile.traits.bytes;
        let sets = (L1_WAY_BYTES >> pitch.trailing_zeros().min(L1_WAY_BYTES.ilog2())) as f64;
        // Where planes are whole ways apart, a cell's neighbours across them all want one set.
        let plane = outer
            .iter()
            .skip(1)
            .fold(pitch, |bytes, span| bytes.wrapping_mul(span.len()));
        let planes =
            self.profile.planes + self.profile.buffers * (self.shape.block[0] as usize - 1);
        let in_one_set = if plane % L1_WAY_BYTES == 0 {
            planes as f64
        } else {
            0.0
        };
        let excess = ((rows / sets).max(in_one_set) / L1_WAYS - 1.0).clamp(0.0, 2.0);
        let loads = self.mix[Count::Rows];
        let is_thrashing =
            !self.schedule.is_padded && in_one_set > L1_WAYS + 1.0 && plane % L2_WAY_BYTES == 0;
        let thrashing = if self.schedule.time_depth > 1 {
            Price::BlockedThrashing
        } else {
            Price::Thrashing
        };
        vec![
            (thrashing, if is_thrashing { loads } else { 0.0 }),
            (
                Price::Conflict,
                if self.schedule.is_padded {
                    0.0
                } else {
                    loads * excess
                },
            ),
            (Price::Stream, loads * (rows / L1_STREAMS).max(1.0).ln()),
        ]
    }

    /// For one vector.
    fn loop_costs(&self, vectors: Vectors, lanes: f64) -> Events {
        let (profile, copies, operations) = (self.profile, self.copies(), self.mix.total());
        let registers = self.schedule.machine().vector_registers as f64;
        let results = copies * self.body.outputs.len() as f64;
        let spills = if profile.traits.reduces {
            let live = results + *self.shape.block.last().unwrap_or(&1) as f64 + 1.0;
            (Price::TotalSpill, live)
        } else if self.is_crowded() {
            (Price::Spill, results + WEIGHTS_IN_USE)
        } else {
            let carried = if self.shape.shuffle {
                self.mix[Count::Unaligned].min(2.0 * self.mix[Count::Rows]) * copies
            } else {
                0.0
            };
            // What the next copy shares has to wait for it.
            let waiting = (profile.mix.total() - operations).max(0.0);
            (
                Price::Spill,
                results + carried + waiting + (profile.pressure + profile.weights) as f64,
            )
        };
        let text = profile.operations as f64 * copies;
        let overflow = (results / registers - 0.5).max(0.0);
        let extra = match vectors {
            Vectors::Compiler => Price::CompilerOperation,
            _ => Price::ScalarOperation,
        };
        vec![
            (Price::ManyResults, operations * overflow),
            (Price::Round, profile.all_terms / copies),
            (spills.0, operations * (1.0 - registers / spills.1).max(0.0)),
            (
                Price::LongLoop,
                operations * (text / SHORT_LOOP).max(1.0).ln(),
            ),
            (
                extra,
                if vectors == Vectors::Compiler || lanes == 1.0 {
                    operations
                } else {
                    0.0
                },
            ),
        ]
    }

    /// In a run: starting and ending rows, and the edges.
    fn row_costs(&self, vectors: Vectors, lanes: f64) -> Events {
        let (profile, rows, operations) = (self.profile, self.cells / self.row(), self.mix.total());
        let mut events = match vectors {
            Vectors::AlongRows(_) => vec![
                (Price::Row, rows / self.rows()),
                (
                    Price::RowSource,
                    rows * (self.mix[Count::Rows] + self.body.outputs.len() as f64),
                ),
                (
                    Price::RowEnd,
                    rows * operations * self.vectors_left_over(lanes),
                ),
            ],
            Vectors::Compiler => vec![
                (Price::Row, rows / self.rows()),
                (Price::CompilerRowEnd, rows * operations),
            ],
            _ => vec![(Price::ScalarRow, rows / self.rows())],
        };
        let (Some((ends, outer)), Some(row)) =
            (profile.edges.split_last(), self.body.computed.last())
        else {
            return events;
        };
        let inner =
            |(ends, span): (&[i64; 2], &Span)| (span.len() - ends[0] - ends[1]).max(0) as f64;
        let inner_rows = outer
            .iter()
            .zip(&self.body.computed)
            .map(inner)
            .product::<f64>()
            / cells(&self.body.computed[..outer.len()]);
        let (whole, operations) = (self.cells / row.len() as f64, profile.mix.total());
        events.push((
            Price::GuardedVector,
            self.cells * (1.0 - inner_rows) * operations / lanes * self.planes().powi(2),
        ));
        for end in ends.map(|end| end.min(row.len())) {
            let own = self.shape.lanes();
            let width = round_up(end, own) / own;
            let has_vectors = own > 1
                && width <= WIDEST_ROW_END
                && !profile.traits.reduces
                && !self.shape.is_compact
                && row.len() >= (2 * width + 1) * own;
            let share = if has_vectors { inner_rows } else { 0.0 };
            events.push((
                Price::GuardedVector,
                whole * share * width as f64 * operations,
            ));
            events.push((
                Price::GuardedCell,
                whole * (1.0 - share) * end as f64 * operations,
            ));
        }
        events
    }

    /// How many vectors of a row are done a second time or outside the main loop, on average.
    fn vectors_left_over(&self, lanes: f64) -> f64 {
        let copies = *self.shape.block.last().unwrap_or(&1) as f64;
        match (self.profile.traits.reduces, self.row() % (lanes * copies)) {
            // A lone total waits for each addition.
            (true, rest) => (rest / lanes).ceil() * 2.0,
            (false, 0.0) if self.row() < 4.0 * lanes => 0.0,
            (false, _) => 0.5 + copies / 2.0 + f64::from(self.shape.shuffle),
        }
    }

    /// In a run. A reduction's operands lie well only if packed.
    fn operand_costs(&self, lanes: f64) -> Events {
        let (terms, Some(chunk)) = (self.profile.terms, self.chunk()) else {
            return Vec::new();
        };
        let (chunks, loads) = (
            (terms / chunk).ceil(),
            self.cells / lanes * self.mix.loads(),
        );
        let boxes = self.cells / self.lengths.iter().product::<i64>() as f64;
        let along_terms = matches!(self.shape.vectors, Vectors::AlongReductions(_));
        let mut events = vec![
            (Price::Box, boxes * chunks),
            match along_terms {
                true => (
                    Price::Folding,
                    self.cells * chunks.max(self.profile.all_terms / self.profile.innermost_terms),
                ),
                false => (Price::Chunk, self.cells * chunks / lanes),
            },
        ];
        let stretches = self
            .column_width()
            .map(|width| self.cells * self.profile.all_terms / width);
        events.extend(stretches.map(|stretches| (Price::ColumnRow, stretches)));
        let (panels, others) = (boxes * terms * self.row(), self.cells / self.row() * terms);
        // Each term read a row apart starts a stream of its own, and prefetchers follow only a few.
        let (streams, lines) = (
            chunk * self.profile.all_terms / terms,
            self.copies() / self.rows() * lanes * self.profile.traits.bytes as f64 / 64.0,
        );
        let far = if along_terms {
            0.0
        } else {
            loads * (streams / 8.0).clamp(1.0, 32.0).ln() / lines.max(0.5).sqrt()
        };
        events.extend(match (self.shares_operands(), self.tiling.pack) {
            (false, _) => vec![(Price::FarTerms, far)],
            (_, Pack::None) => vec![
                (Price::Unpacked, loads + far / 4.0),
                (Price::Packing, panels + others),
            ],
            (_, Pack::Panels) => vec![
                (Price::Unpacked, loads / 16.0),
                (Price::Packing, panels + 0.6 * others),
            ],
            (_, Pack::All) => vec![(Price::Packing, panels + others)],
        });
        events
    }
}

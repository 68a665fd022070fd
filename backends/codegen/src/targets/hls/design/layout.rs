//! How arrays lie in device memory: by rows or in tile order, whole or striped over several banks.

use std::collections::BTreeMap;
use std::ops::Range;

use itertools::Itertools;
use spaces::program::{Role, Source};

use super::{Address, Design, NARROWEST_STRIPE, Port, Schedule, Task, WIDEST_PORT, Walk, slots};
use crate::expr::Span;
use crate::integers::{round_down, round_up};
use crate::targets::hls::Target;
use crate::targets::hls::model::{ADVISED_BURST, LONGEST_BURST};
use crate::targets::hls::stage::Context;
use crate::{Refusal, human_bytes};

/// A port moves bulk data if it moves this share of what the busiest does.
const BULK_SHARE: f64 = 1.0 / 16.0;
/// XRT allocates no buffer of this size.
const BUFFER_LIMIT: f64 = (1u64 << 32) as f64;

/// An array or a temporary in device memory, or one stripe of it.
#[derive(Clone, Debug)]
pub struct DeviceArray {
    pub home: Source,
    pub layout: Layout,
    /// The first cell of each piece, in the order in which the pieces lie in a buffer.
    pub pieces: Walk,
    /// The neighbouring cells of a row that make a piece.
    pub piece: i64,
    /// Into how many stripes each word is cut.
    pub stripes: i64,
    /// The buffers that a launch finds, and those that it fills.
    pub old: usize,
    pub new: usize,
    /// Those that its ports reach.
    pub banks: Range<usize>,
    /// Whether its buffers each have one of those to themselves.
    pub is_spread: bool,
}

#[derive(Clone, Debug)]
pub enum Layout {
    /// These cells, padded to every word that is loaded or stored, so that no burst needs a test.
    Rows(Vec<Span>),
    /// One port's words, in the order in which it first moves them.
    Tiles,
}

impl DeviceArray {
    /// Of one buffer.
    pub fn cells(&self) -> f64 {
        self.pieces.words() * self.piece as f64
    }

    pub fn bytes(&self, context: &Context) -> f64 {
        self.cells() * context.element(self.home).bytes() as f64
    }
}

/// Whether a card can hold a buffer, and a kernel's `int` can count its words.
pub fn check_buffer(name: &str, bytes: f64, words: f64) -> Result<(), Refusal> {
    if bytes >= BUFFER_LIMIT {
        return Err(refusal!(
            "`{name}` needs a buffer of {}, and those on a card have to be under 4 GiB",
            human_bytes(bytes as u64)
        ));
    }
    match words > i32::MAX.into() {
        true => Err(refusal!(
            "`{name}` has {words} words, and a port can address {}",
            i32::MAX
        )),
        false => Ok(()),
    }
}

impl Design {
    /// Gives every port its array, and splits the ports of wide words. Fails if an array would have
    /// to be striped, and its ports move words of different widths.
    pub(super) fn lay_out(&mut self, schedule: &Schedule, target: &Target) -> bool {
        let mut walks = vec![None; self.ports.len()];
        for mover in self.movers() {
            walks[mover.ports.start] = Some(&mover.walk);
        }
        let mut sharers = BTreeMap::<_, Vec<usize>>::new();
        for (number, port) in self.ports.iter().enumerate() {
            let is_private = schedule.is_tile_order && self.can_be_private(number, &walks);
            let key = (port.home, is_private.then_some(number));
            sharers.entry(key).or_default().push(number);
        }
        let (mut stores, mut split) = (Vec::new(), vec![Vec::new(); self.ports.len()]);
        for ((_, owner), ports) in sharers {
            let Some(stripes) = self.stripes(&ports, &walks, schedule, target) else {
                return false;
            };
            for stripe in 0..stripes {
                let store = match owner.and_then(|owner| walks[owner]) {
                    Some(walk) => in_tile_order(&self.ports[ports[0]], walk),
                    None => self.in_rows(&ports, &walks, stripes > 1),
                };
                for &number in &ports {
                    let port = &self.ports[number];
                    split[number].push(Port {
                        store: stores.len(),
                        slot: if store.new == 0 { 0 } else { port.slot },
                        word: port.word / stripes,
                        bytes: port.bytes / stripes as f64,
                        burst: walks[number].and_then(|walk| burst(walk, &store, port.word)),
                        ..port.clone()
                    });
                }
                stores.push(store.striped(stripe, stripes));
            }
        }
        self.stores = stores;
        self.replace_ports(split);
        true
    }

    fn is_bulk(&self, port: &Port) -> bool {
        let busiest = self.ports.iter().map(|port| self.traffic(port));
        self.traffic(port) >= BULK_SHARE * busiest.fold(0.0, f64::max)
    }

    /// Whether its tiles cut bulk data into bursts that Vitis may not take for bursts at all.
    pub(super) fn has_short_bursts(&self, port: &Port) -> bool {
        port.burst.is_some_and(|words| words < ADVISED_BURST)
            && self.is_tiled(port)
            && self.is_bulk(port)
    }

    fn is_tiled(&self, port: &Port) -> bool {
        matches!(self.passes[port.pass].units[port.unit].task, Task::Tiled(_))
    }

    /// In words, among the ports that move bulk data.
    pub(super) fn shortest_burst(&self) -> Option<f64> {
        let ports = self.movers().map(|mover| &self.ports[mover.ports.start]);
        let bursts = ports
            .filter(|port| self.is_bulk(port))
            .map(|port| port.burst.unwrap_or(LONGEST_BURST).min(LONGEST_BURST));
        bursts.reduce(f64::min)
    }

    /// Only the host can reorder an array, so no other port may need what this one moves.
    fn can_be_private(&self, number: usize, walks: &[Option<&Walk>]) -> bool {
        let (context, port) = (self.context(), &self.ports[number]);
        let is_tiled = |number: usize| {
            let cells = context.cells(port.home);
            self.is_tiled(&self.ports[number])
                && walks[number].is_some_and(|walk| walk.is_linear(&cells))
        };
        let reads_old = |port: &Port| port.slot == 0 && context.program.steps.is_none();
        match (context.role(port.home), port.writes) {
            (Some(Role::Input), _) => is_tiled(number) && self.is_bulk(port),
            (Some(Role::Output), false) => {
                reads_old(port) && is_tiled(number) && self.is_bulk(port)
            }
            (Some(Role::Output), true) => {
                let all = self.ports.iter().enumerate();
                let mut all = all.filter(|(_, other)| other.home == port.home);
                all.clone()
                    .any(|(_, other)| other.writes && self.is_bulk(other))
                    && all.all(|(number, other)| match other.writes {
                        true => is_tiled(number),
                        false => reads_old(other),
                    })
            }
            _ => false,
        }
    }

    /// Of the array that some ports share.
    fn stripes(
        &self,
        ports: &[usize],
        walks: &[Option<&Walk>],
        schedule: &Schedule,
        target: &Target,
    ) -> Option<i64> {
        let own = || ports.iter().map(|number| &self.ports[*number]);
        let widest = own().map(|port| port.bits(self.context()) as i64).max()?;
        let are_alike = own().map(|port| port.word).all_equal()
            && ports.iter().all(|number| walks[*number].is_some());
        let stripe = match target.banks.count > 1 && own().any(|port| self.is_bulk(port)) {
            true => schedule.burst_bits.max(NARROWEST_STRIPE),
            false => WIDEST_PORT,
        };
        match are_alike {
            true => Some((widest / stripe).max(1)),
            false => (widest <= WIDEST_PORT).then_some(1),
        }
    }

    /// Its pieces are whole rows, or else words.
    fn in_rows(&self, ports: &[usize], walks: &[Option<&Walk>], by_words: bool) -> DeviceArray {
        let (context, home) = (self.context(), self.ports[ports[0]].home);
        let mut cells = context.cells(home);
        for walk in ports.iter().filter_map(|number| walks[*number]) {
            for (axis, span) in cells.iter_mut().enumerate() {
                *span = walk.reach(axis).map_or(*span, |reach| span.hull(reach));
            }
        }
        let own = || ports.iter().map(|number| &self.ports[*number]);
        let (word, last) = (
            own().map(|port| port.word).fold(1, i64::max),
            cells.len() - 1,
        );
        let row = &mut cells[last];
        *row = Span::new(round_down(row.lo, word), round_up(row.hi + 1, word) - 1);
        let (piece, mut pieces) = (if by_words { word } else { row.len() }, Walk::default());
        for (axis, span) in cells.iter().enumerate() {
            let stride = if axis == last { piece } else { 1 };
            let place = pieces.nest(|| format!("axis{axis}"), span.len() / stride);
            pieces.addresses.push(Address::Linear {
                terms: Vec::from_iter(place.map(|place| (place, stride))),
                constant: span.lo,
                rule: None,
            });
        }
        let (old, new) = slots(context, home, self.time_depth);
        let stays = context.role(home) == Some(Role::Output) && !own().any(|port| port.writes);
        DeviceArray {
            layout: Layout::Rows(cells),
            old,
            new: if stays { 0 } else { new },
            ..DeviceArray::of(home, pieces, piece)
        }
    }

    /// `split` has those that take the place of each.
    fn replace_ports(&mut self, split: Vec<Vec<Port>>) {
        let mut firsts = vec![0];
        for ports in &split {
            firsts.push(firsts[firsts.len() - 1] + ports.len());
        }
        for unit in self.passes.iter_mut().flat_map(|pass| &mut pass.units) {
            for mover in unit.loads.iter_mut().chain(&mut unit.stores) {
                mover.ports = firsts[mover.ports.start]..firsts[mover.ports.end];
            }
            if let Task::Plain(ports) = &mut unit.task {
                ports.iter_mut().for_each(|port| *port = firsts[*port]);
            }
        }
        self.ports = split.concat();
    }
}

impl DeviceArray {
    fn of(home: Source, pieces: Walk, piece: i64) -> Self {
        Self {
            home,
            layout: Layout::Tiles,
            pieces,
            piece,
            stripes: 1,
            old: 1,
            new: 0,
            banks: 0..1,
            is_spread: false,
        }
    }

    /// Its share of every piece.
    fn striped(mut self, stripe: i64, stripes: i64) -> Self {
        (self.piece, self.stripes) = (self.piece / stripes, stripes);
        if let Some(Address::Linear { constant, .. }) = self.pieces.addresses.last_mut() {
            *constant += stripe * self.piece;
        }
        self
    }
}

fn in_tile_order(port: &Port, walk: &Walk) -> DeviceArray {
    DeviceArray::of(port.home, walk.without_repeats(), port.word)
}

/// How many words a walk takes before its address jumps.
fn burst(walk: &Walk, store: &DeviceArray, word: i64) -> Option<f64> {
    let mut run = 1;
    for (place, (_, trips)) in walk.loops.iter().enumerate().rev() {
        let goes_on = match &store.layout {
            Layout::Rows(cells) => walk.stride(place, cells) == run * word,
            Layout::Tiles => walk.moves(place),
        };
        if !goes_on {
            return Some(run as f64);
        }
        run = run.saturating_mul(*trips);
    }
    None
}

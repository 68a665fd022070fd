//! Where things go: arrays in the banks of device memory, tasks on dies, and ports on AXI masters.

use std::collections::BTreeMap;
use std::ops::Range;

use spaces::program::Source;

use super::{Design, Mover, Port, port_area, slots};
use crate::Refusal;
use crate::expr::{Span, cells};
use crate::human_bytes;
use crate::integers::{round_down, round_up};
use crate::targets::hls::model::MEMORY_LATENCY;
use crate::targets::hls::stage::Context;
use crate::targets::hls::{Resources, Target};

/// The AXI masters that a platform's memory system takes.
const MOST_MASTERS: usize = 32;

/// An array or a temporary in device memory.
#[derive(Clone, Debug)]
pub struct DeviceArray {
    pub home: Source,
    /// Padded to every word that is loaded or stored, so that no burst needs a test.
    pub cells: Vec<Span>,
    /// The buffers that a launch finds, and those that it fills.
    pub old: usize,
    pub new: usize,
    /// Those that its ports reach.
    pub banks: Range<usize>,
    /// Whether its buffers each have one of those to themselves.
    pub is_spread: bool,
}

impl DeviceArray {
    /// Of one buffer.
    pub fn bytes(&self, context: &Context) -> f64 {
        cells(&self.cells) * context.element(self.home).bytes() as f64
    }
}

impl Design {
    pub fn store(&self, port: &Port) -> usize {
        self.stores.partition_point(|store| store.home < port.home)
    }

    pub(super) fn lay_out_stores(&mut self) {
        let context = &self.fusion_plan.context;
        let mut padded = BTreeMap::<Source, (Vec<Span>, i64)>::new();
        for port in &self.ports {
            let entry = padded
                .entry(port.home)
                .or_insert_with(|| (context.cells(port.home), 1));
            entry.1 = entry.1.max(port.word);
        }
        let units = self.passes.iter().flat_map(|pass| &pass.units);
        for mover in units.flat_map(|unit| unit.loads.iter().chain(&unit.stores)) {
            let (cells, _) = padded
                .get_mut(&self.ports[mover.port].home)
                .expect("every port was seen");
            for (axis, span) in cells.iter_mut().enumerate() {
                *span = mover
                    .walk
                    .reach(axis)
                    .map_or(*span, |reach| span.hull(reach));
            }
        }
        let store = |(home, (mut cells, word)): (Source, (Vec<Span>, i64))| {
            let row = cells.last_mut().expect("a store has an axis");
            *row = Span::new(round_down(row.lo, word), round_up(row.hi + 1, word) - 1);
            let (old, new) = slots(context, home, self.time_depth);
            DeviceArray {
                home,
                cells,
                old,
                new,
                banks: 0..1,
                is_spread: false,
            }
        };
        self.stores = padded.into_iter().map(store).collect();
    }

    /// The error says what the part lacks.
    pub fn place(&mut self, target: &Target) -> Result<(), Refusal> {
        self.place_units(target)?;
        let is_crowded = self.bundle_ports(false) > MOST_MASTERS;
        let masters = self.bundle_ports(is_crowded);
        if masters > MOST_MASTERS {
            return Err(refusal!(
                "it needs {masters} ports to device memory at once, and there are {MOST_MASTERS}"
            ));
        }
        self.place_stores(target, is_crowded)?;
        self.wait_for_banks(target);
        Ok(())
    }

    /// Fills the dies in order, so that streams only ever cross to a later one.
    fn place_units(&mut self, target: &Target) -> Result<(), Refusal> {
        let fusion_plan = &self.fusion_plan;
        let mut dies = vec![Resources::default(); target.dies];
        for (number, pass) in self.passes.iter_mut().enumerate() {
            let mut areas: Vec<Resources> = pass.units.iter().map(|unit| unit.area).collect();
            for fifo in &pass.fifos {
                areas[fifo.to] = areas[fifo.to] + fifo.memory(&fusion_plan.context).cost(target);
            }
            for port in self.ports.iter().filter(|port| port.pass == number) {
                areas[port.unit] = areas[port.unit] + port_area(&fusion_plan.context, port);
            }
            let mut die = 0;
            for (unit, area) in pass.units.iter_mut().zip(areas) {
                let has_room = |die: &usize| (dies[*die] + area).share_of(target.die) <= 1.0;
                die = (die..target.dies).find(has_room).ok_or_else(|| {
                    let name = &fusion_plan.stages[unit.stage].name;
                    match (
                        area.excess(target.die),
                        (dies[target.dies - 1] + area).excess(target.die),
                    ) {
                        (Some(excess), _) => refusal!(
                            "the task of `{name}` does not fit one die of the {}: {excess}",
                            target.name
                        ),
                        (_, excess) => refusal!(
                            "no die of the {} has room left for `{name}`: {}",
                            target.name,
                            excess.unwrap_or_default()
                        ),
                    }
                })?;
                (unit.die, dies[die]) = (die, dies[die] + area);
            }
        }
        dies.retain(|die| *die != Resources::default());
        self.dies = dies;
        Ok(())
    }

    /// Ports of different passes share a master if they reach the same array, or with `any` whatever
    /// they reach. Counts the masters.
    fn bundle_ports(&mut self, any: bool) -> usize {
        let (mut masters, mut uses) = (BTreeMap::new(), BTreeMap::<_, usize>::new());
        for number in 0..self.ports.len() {
            let port = &self.ports[number];
            let kind = (self.die_of(port), (!any).then_some(port.home));
            let used = uses.entry((port.pass, kind)).or_default();
            // One task may use a master for all its ports.
            let is_alone = self.passes[port.pass].fifos.is_empty();
            *used = if any && is_alone { 1 } else { *used + 1 };
            let next = masters.len();
            self.ports[number].bundle = *masters.entry((kind, *used)).or_insert(next);
        }
        masters.len()
    }

    /// Gives each buffer a bank to itself while they last. Then arrays take turns at the banks of
    /// DDR, or all share the whole of HBM.
    fn place_stores(&mut self, target: &Target, is_crowded: bool) -> Result<(), Refusal> {
        let (banks, context) = (target.banks, &self.fusion_plan.context);
        let each = |store: &DeviceArray| (store.bytes(context) / banks.bytes).ceil() as usize;
        let wanted = self
            .stores
            .iter()
            .map(|store| each(store).saturating_mul(store.old + store.new));
        let is_roomy = !is_crowded && wanted.fold(0, usize::saturating_add) <= banks.count;
        let (mut next, mut filled) = (0, vec![0.0; banks.count]);
        for store in &mut self.stores {
            let buffers = store.old + store.new;
            store.banks = match (banks.is_hbm, is_roomy) {
                (true, true) => next..next + each(store) * buffers,
                (true, false) => 0..banks.count,
                (false, _) if is_crowded => 0..1,
                (false, _) => {
                    let count = if buffers <= banks.count { buffers } else { 1 };
                    let first = if next + count <= banks.count { next } else { 0 };
                    first..first + count
                }
            };
            next = store.banks.end;
            store.is_spread =
                store.banks.len() == buffers && if banks.is_hbm { is_roomy } else { buffers > 1 };
            let count = store.banks.len() as f64;
            for bytes in &mut filled[store.banks.clone()] {
                *bytes += store.bytes(context) * buffers as f64 / count;
                if *bytes > banks.bytes {
                    let [needed, room] =
                        [*bytes, banks.bytes].map(|bytes| human_bytes((bytes * count) as u64));
                    return Err(refusal!(
                        "its arrays need {needed} of device memory where the {} has {room}",
                        target.name
                    ));
                }
            }
        }
        Ok(())
    }

    /// The ports of a pass that reach one bank share its bandwidth equally, until each has moved
    /// its bytes. No pass ends before they have, and a tiled task waits for every fill.
    fn wait_for_banks(&mut self, target: &Target) {
        let bank = |port: &Port| {
            let store = &self.stores[self.store(port)];
            let has_own = store.is_spread || (2..target.banks.count).contains(&store.banks.len());
            (
                port.pass,
                store.banks.start + if has_own { port.slot } else { 0 },
            )
        };
        let banks: Vec<_> = self.ports.iter().map(bank).collect();
        let bytes_per_cycle = target.banks.bytes_per_second * target.seconds(1.0);
        let moving = |(port, own): (&Port, &(usize, usize))| {
            let sharers = self.ports.iter().zip(&banks).filter(|other| other.1 == own);
            sharers
                .map(|(other, _)| other.bytes.min(port.bytes))
                .sum::<f64>()
                / bytes_per_cycle
        };
        let cycles: Vec<f64> = self.ports.iter().zip(&banks).map(moving).collect();
        for (number, pass) in self.passes.iter_mut().enumerate() {
            let pace = |mover: &Mover| cycles[mover.port] / mover.walk.words();
            let tasks = pass.tiled_cycles(&self.fusion_plan, target, pace);
            let ports = self
                .ports
                .iter()
                .zip(&cycles)
                .filter(|(port, _)| port.pass == number);
            let slowest = ports.map(|(_, cycles)| *cycles).fold(tasks, f64::max);
            pass.cycles = pass.cycles.max(2.0 * MEMORY_LATENCY + slowest.ceil());
        }
    }
}

//! Where things go: arrays in the banks of device memory, tasks on dies, and ports on AXI masters.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{Design, DeviceArray, Mover, Port, check_buffer};
use crate::Refusal;
use crate::human_bytes;
use crate::targets::hls::model::{self, MEMORY_LATENCY};
use crate::targets::hls::{Resources, Target};

/// The AXI masters that a platform's memory system takes.
const MOST_MASTERS: usize = 32;
/// Those that the interconnect before one bank of DDR takes.
const MOST_MASTERS_ON_DDR: usize = 15;

impl Design {
    /// The error says what the part lacks.
    pub fn place(&mut self, target: &Target) -> Result<(), Refusal> {
        self.place_units(target)?;
        self.bundle_ports(false);
        if self.masters(|_| true) <= MOST_MASTERS {
            self.place_stores(target, false)?;
        }
        if self.check_masters(target).is_err() {
            self.bundle_ports(true);
            self.place_stores(target, true)?;
            self.check_masters(target)?;
        }
        for port in &self.ports {
            let (store, context) = (&self.stores[port.store], self.context());
            let words = store.cells() / port.word as f64;
            check_buffer(context.name(port.home), store.bytes(context), words)?;
        }
        self.wait_for_banks(target);
        Ok(())
    }

    /// How many the chosen ports use.
    fn masters(&self, is_chosen: impl Fn(&&Port) -> bool) -> usize {
        let bundles = self.ports.iter().filter(is_chosen).map(|port| port.bundle);
        bundles.sorted_unstable().dedup().count()
    }

    fn check_masters(&self, target: &Target) -> Result<(), Refusal> {
        let masters = self.masters(|_| true);
        if masters > MOST_MASTERS {
            return Err(refusal!(
                "it needs {masters} ports to device memory at once, and there are {MOST_MASTERS}"
            ));
        }
        let on = |bank: usize| self.masters(|port| self.stores[port.store].banks.contains(&bank));
        let banks = (0..target.banks.count).filter(|_| !target.banks.is_hbm);
        match banks.map(on).find(|masters| *masters > MOST_MASTERS_ON_DDR) {
            Some(masters) => Err(refusal!(
                "it needs {masters} ports to one bank of DDR at once, and a bank takes {MOST_MASTERS_ON_DDR}"
            )),
            None => Ok(()),
        }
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
                areas[port.unit] = areas[port.unit] + model::port(port.bits(&fusion_plan.context));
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
    /// they reach. A master has one width.
    fn bundle_ports(&mut self, any: bool) {
        let (mut masters, mut uses) = (BTreeMap::new(), BTreeMap::<_, usize>::new());
        for number in 0..self.ports.len() {
            let port = &self.ports[number];
            let bits = port.bits(self.context()) as i64;
            let kind = (self.die_of(port), bits, (!any).then_some(port.store));
            let used = uses.entry((port.pass, kind)).or_default();
            // One task may use a master for all its ports.
            let is_alone = self.passes[port.pass].fifos.is_empty();
            *used = if any && is_alone { 1 } else { *used + 1 };
            let next = masters.len();
            self.ports[number].bundle = *masters.entry((kind, *used)).or_insert(next);
        }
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

    /// The ports of a pass that reach one bank share its time equally, until each has moved
    /// its bursts. No pass ends before they have, and a tiled task waits for every fill.
    fn wait_for_banks(&mut self, target: &Target) {
        let bank = |port: &Port| {
            let store = &self.stores[port.store];
            let has_own = store.is_spread || (2..target.banks.count).contains(&store.banks.len());
            (
                port.pass,
                store.banks.start + if has_own { port.slot } else { 0 },
            )
        };
        let banks: Vec<_> = self.ports.iter().map(bank).collect();
        let bytes_per_cycle = target.banks.bytes_per_second * target.seconds(1.0);
        let words = |port: &Port| 8.0 * port.bytes / port.bits(self.context());
        let jumps = |port: &Port| port.burst.map_or(0.0, |burst| words(port) / burst - 1.0);
        let busy = |port: &Port| port.bytes / bytes_per_cycle + jumps(port) * model::BURST_GAP;
        let busy: Vec<f64> = self.ports.iter().map(busy).collect();
        let moving = |(number, port): (usize, &Port)| {
            let sharers = (0..banks.len()).filter(|other| banks[*other] == banks[number]);
            let shared: f64 = sharers.map(|other| busy[other].min(busy[number])).sum();
            shared.max(jumps(port) * model::SHORTEST_REQUEST)
        };
        let cycles: Vec<f64> = self.ports.iter().enumerate().map(moving).collect();
        let mut stalls = vec![0.0f64; self.passes.len()];
        for port in self.ports.iter().filter(|port| self.has_short_bursts(port)) {
            stalls[port.pass] = stalls[port.pass].max(words(port) * model::SHORTEST_REQUEST);
        }
        for (number, pass) in self.passes.iter_mut().enumerate() {
            let pace = |mover: &Mover| {
                let stripes = cycles[mover.ports.clone()].iter().copied();
                stripes.fold(0.0, f64::max) / mover.walk.words()
            };
            let timeline = pass.timeline(&self.fusion_plan, target, pace);
            let tasks = timeline.stretched(|_| 1.0);
            let ports = self
                .ports
                .iter()
                .zip(&cycles)
                .filter(|(port, _)| port.pass == number);
            let slowest = ports.map(|(_, cycles)| *cycles).fold(tasks, f64::max);
            pass.cycles = pass
                .cycles
                .max(2.0 * MEMORY_LATENCY + (slowest + stalls[number]).ceil());
        }
    }
}

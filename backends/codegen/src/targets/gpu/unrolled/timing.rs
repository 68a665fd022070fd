//! When each stage is computed, and how long its values stay in registers and in shared memory.
//!
//! A streaming block moves one plane at each iteration, and ends the iteration with its only barrier. A stage
//! trails the front by its lag, which lets it read only what was shared in earlier iterations. Without
//! streaming, a stage's lag is simply the iteration at which it is computed.

use super::{Input, UnrolledGraph};
use crate::Refusal;

/// A loop is unrolled this much further if all the shared queues then come full circle in it, without rings and with.
const EXTRA_UNROLLING: [i64; 2] = [2, 3];

/// What goes through shared memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Sharing {
    /// Neighbours in one plane. A thread keeps its own cells of the other planes in registers.
    Centre,
    /// The same, with sums over several planes carried as running partial sums.
    Sums,
    /// Every plane that is still wanted, in a circular queue.
    Planes,
}

pub struct Timing {
    pub lags: Vec<i64>,
    /// For each stage, how many of its planes a thread holds at once.
    pub held: Vec<i64>,
    pub queues: Vec<Option<Queue>>,
    /// After how many iterations the registers are back in their first roles.
    pub period: i64,
    /// 1 if the first axis is streamed, else 0.
    pub streamed: usize,
    /// How many whole iterations its loads have in which to arrive. With any, loads into registers end their iteration.
    pub lead: i64,
}

/// A stage's planes in shared memory.
#[derive(Clone, Copy, Debug)]
pub struct Queue {
    /// How many iterations after it was computed a plane is shared.
    pub delay: i64,
    pub slots: i64,
    /// From this age on, a thread takes even its own cells from here.
    pub own_from: i64,
    /// Whether the planes are copied here straight from device memory, halo and all. A thread then
    /// takes its own cells from here, after the delay.
    pub is_ring: bool,
}

impl Queue {
    /// For reads of these ages, each perhaps of a neighbour. Also gives how many planes a thread holds.
    fn ring(uses: &[(i64, bool)], holds: bool) -> (Self, i64) {
        let ages = || uses.iter().map(|(age, _)| *age);
        let (first, last) = (ages().min().unwrap_or(0), ages().max().unwrap_or(0));
        let holds = holds && first < last;
        let shared = uses.iter().filter(|(_, is_beside)| *is_beside || !holds);
        let ring = Self {
            delay: first,
            slots: 1 + shared.map(|(age, _)| *age).fold(first, i64::max),
            own_from: if holds { i64::MAX } else { 0 },
            is_ring: true,
        };
        (ring, if holds { last - first + 1 } else { 0 })
    }
}

impl Timing {
    /// Loads get `prefetch` whole iterations in which to arrive. A compiler would move them to the end of
    /// their own iteration anyway, so that is where they go.
    pub fn new(
        unrolled: &UnrolledGraph,
        streams: bool,
        sharing: Sharing,
        prefetch: i64,
        has_rings: bool,
    ) -> Result<Self, Refusal> {
        let (stages, streamed) = (&unrolled.stages, usize::from(streams));
        let prefetch = if streams { prefetch } else { 0 };
        let is_ring = |number: usize| has_rings && stages[number].is_load;
        let lead = |number: usize| {
            if stages[number].is_load && (has_rings || prefetch > 0) {
                prefetch + 1
            } else {
                0
            }
        };
        let wait = |input: &Input| {
            let planes = if streams { input.offsets[0] } else { 0 };
            planes
                + i64::from(input.is_beside(streamed) && !is_ring(input.stage))
                + lead(input.stage)
        };
        let mut lags = vec![0; stages.len()];
        for (number, stage) in stages.iter().enumerate() {
            lags[number] = stage
                .inputs
                .iter()
                .map(|input| lags[input.stage] + wait(input))
                .max()
                .unwrap_or(0);
        }
        // What waits for nothing starts as late as it can.
        let reads = || {
            stages
                .iter()
                .enumerate()
                .flat_map(|(number, stage)| stage.inputs.iter().map(move |input| (number, input)))
        };
        for number in (0..stages.len()).filter(|number| stages[*number].inputs.is_empty()) {
            let latest = reads()
                .filter(|read| read.1.stage == number)
                .map(|(reader, input)| lags[reader] - wait(input));
            lags[number] = latest.min().unwrap_or(0);
        }
        let mut timing = Self {
            lags,
            held: Vec::new(),
            queues: Vec::new(),
            period: 1,
            streamed,
            lead: prefetch,
        };
        let mut uses = vec![Vec::new(); stages.len()];
        for (reader, input) in reads() {
            uses[input.stage].push((timing.age(reader, input), input.is_beside(streamed)));
        }
        for (number, uses) in uses.iter().enumerate() {
            if is_ring(number) {
                let (ring, held) = Queue::ring(uses, sharing != Sharing::Planes);
                timing.held.push(held);
                timing.queues.push(Some(ring));
                continue;
            }
            let is_shared = uses.iter().any(|(_, is_beside)| *is_beside);
            let own_from = if streams && is_shared && sharing == Sharing::Planes {
                lead(number) + 1
            } else {
                i64::MAX
            };
            let shared = || {
                uses.iter()
                    .filter(|(age, is_beside)| *is_beside || *age >= own_from)
                    .map(|(age, _)| *age)
            };
            let queue = shared()
                .min()
                .zip(shared().max())
                .map(|(first, last)| match streams {
                    true => Queue {
                        delay: first - 1,
                        slots: last - first + 2,
                        own_from,
                        is_ring: false,
                    },
                    false => Queue {
                        delay: 0,
                        slots: 1,
                        own_from,
                        is_ring: false,
                    },
                });
            if sharing == Sharing::Centre && queue.is_some_and(|queue| queue.slots > 2) {
                return Err(refusal!(
                    "neighbours of `{}` are read in several planes, so `share` must be sums or planes",
                    stages[number].name
                ));
            }
            let own = uses
                .iter()
                .map(|(age, _)| *age)
                .filter(|age| *age < own_from);
            // A load that ends its iteration can take the place of the oldest plane.
            let oldest = own.chain(queue.map(|queue| queue.delay)).max().unwrap_or(0);
            timing.held.push(oldest + i64::from(lead(number) == 0));
            timing.queues.push(queue);
        }
        let least = timing.held.iter().copied().fold(1, i64::max);
        let whole_for = |counts: fn(&&Queue) -> bool| {
            let queues = timing.queues.iter().flatten().filter(counts);
            (least..=least + EXTRA_UNROLLING[usize::from(has_rings)])
                .find(|period| queues.clone().all(|queue| period % queue.slots == 0))
        };
        timing.period = whole_for(|_| true)
            .or(whole_for(|queue| !queue.is_ring))
            .unwrap_or(least);
        Ok(timing)
    }

    pub fn is_ring(&self, stage: usize) -> bool {
        self.queues[stage].is_some_and(|queue| queue.is_ring)
    }

    /// How many iterations ago the plane that `reader` wants was computed. Without streaming there is one plane.
    pub fn age(&self, reader: usize, input: &Input) -> i64 {
        match self.streamed {
            0 => 0,
            _ => self.lags[reader] - self.lags[input.stage] - input.offsets[0],
        }
    }
}

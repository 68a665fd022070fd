//! Real devices, a problem's arrays on the first of them, and the playing of scripts.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Instant;

use spaces::Argument as Array;

use super::{Argument, Function, Gpu, Launch, MARGIN, Memory};
use crate::host::memory::{Buffer, GUARD_FILL};
use crate::{Error, Failure, Fault};
use codegen::targets::gpu::launch_plan::{Action, LaunchPlan, Slot};

/// A driver may compile a kernel once more for a grid of this many threads along an axis, so a warm-up takes no fewer.
const LARGE_GRID: usize = 1 << 16;

pub struct DeviceContext {
    gpus: Vec<Box<dyn Gpu>>,
    arguments: Vec<Array>,
    arrays: Vec<Memory>,
    /// Copies of what the assigned arrays start from, where the device has room.
    pristine: Vec<Option<Memory>>,
    /// Each device's kernels, by source, since a final loads its leaders in every round.
    functions: HashMap<PathBuf, Vec<Vec<Function>>>,
    loaded: Option<Loaded>,
    /// Why a candidate could not be loaded, if that was no fault of its own.
    pub trouble: Option<Error>,
}

struct Loaded {
    launch_plan: LaunchPlan,
    functions: Vec<Vec<Function>>,
    /// By device, ring and slot: an allocation, and how many bytes into its cells.
    slots: Vec<Vec<Vec<(Memory, usize)>>>,
    /// The allocations made for it, with their devices and rings.
    own: Vec<(usize, usize, Memory)>,
}

impl DeviceContext {
    pub fn new(gpus: Vec<Box<dyn Gpu>>) -> Self {
        Self {
            gpus,
            arguments: Vec::new(),
            arrays: Vec::new(),
            pristine: Vec::new(),
            functions: HashMap::new(),
            loaded: None,
            trouble: None,
        }
    }

    /// Makes room for a problem's arrays, in place of any other's.
    pub fn hold(&mut self, arguments: &[Array]) -> Result<(), Error> {
        self.unload();
        let gpu = &mut self.gpus[0];
        self.arrays
            .drain(..)
            .chain(self.pristine.drain(..).flatten())
            .for_each(|memory| gpu.release(memory));
        for argument in arguments {
            self.arrays.push(gpu.allocate(argument.bytes())?);
        }
        self.arguments = arguments.to_vec();
        Ok(())
    }

    pub fn upload(&mut self, arrays: &[Buffer]) {
        for (memory, array) in self.arrays.iter().zip(arrays) {
            self.gpus[0].fill(*memory, GUARD_FILL);
            self.gpus[0].write(*memory, MARGIN, array);
        }
    }

    /// Keeps the assigned arrays as they now are, for [`Self::restore`].
    pub fn remember(&mut self) {
        for (argument, memory) in self.arguments.iter().zip(&self.arrays) {
            let copy = argument
                .written
                .then(|| self.gpus[0].allocate(argument.bytes()).ok())
                .flatten();
            copy.into_iter()
                .for_each(|copy| self.gpus[0].copy((*memory, 0), (copy, 0), argument.bytes()));
            self.pristine.push(copy);
        }
    }

    /// Undoes a run. `initial` serves for the arrays that the device had no room to remember.
    pub fn restore(&mut self, initial: &[Buffer]) {
        for (place, argument) in self
            .arguments
            .iter()
            .enumerate()
            .filter(|(_, argument)| argument.written)
        {
            match self.pristine.get(place).copied().flatten() {
                Some(copy) => {
                    self.gpus[0].copy((copy, 0), (self.arrays[place], 0), argument.bytes())
                }
                None => self.gpus[0].write(self.arrays[place], MARGIN, &initial[place]),
            }
        }
    }

    pub fn empty_caches(&mut self) -> Result<(), Failure> {
        self.gpus
            .iter_mut()
            .try_for_each(|gpu| super::empty_caches(gpu.as_mut()))
    }

    pub fn first_gpu(&mut self) -> &mut dyn Gpu {
        self.gpus[0].as_mut()
    }

    /// Where one of the problem's arrays is, on that.
    pub fn array(&self, place: usize) -> Memory {
        self.arrays[place]
    }

    /// Fetches every array, so that a changed input shows too.
    pub fn download(&mut self, arrays: &mut [Buffer]) -> Result<(), Failure> {
        for (memory, array) in self.arrays.iter().zip(arrays) {
            self.gpus[0].read(*memory, MARGIN, array);
        }
        self.check_margins()
    }

    /// Fails a kernel that has written just outside any buffer.
    pub fn check_margins(&mut self) -> Result<(), Failure> {
        let arrays = self.arguments.iter().zip(&self.arrays);
        let mut buffers = Vec::from_iter(
            arrays.map(|(argument, memory)| (0, *memory, argument.bytes(), &argument.name)),
        );
        if let Some(Loaded {
            launch_plan, own, ..
        }) = &self.loaded
        {
            buffers.extend(own.iter().map(|&(device, ring, memory)| {
                (
                    device,
                    memory,
                    launch_plan.rings[ring].bytes,
                    &launch_plan.rings[ring].name,
                )
            }));
        }
        buffers
            .into_iter()
            .try_for_each(|(device, memory, bytes, name)| {
                super::check_margins(self.gpus[device].as_mut(), memory, bytes, name)
            })
    }

    /// Makes a built candidate the one that runs. Its own buffers start as NaN, so that a cell it forgets shows.
    pub fn load(
        &mut self,
        source: &Path,
        launch_plan: LaunchPlan,
        flags: &[String],
    ) -> Result<(), Failure> {
        self.unload();
        let is_new = !self.functions.contains_key(source);
        if is_new {
            let entries: Vec<(&str, usize)> = launch_plan
                .kernels
                .iter()
                .map(|kernel| (kernel.name.as_str(), kernel.shared_bytes))
                .collect();
            let functions = self
                .gpus
                .iter_mut()
                .map(|gpu| gpu.load_all(source, &entries, flags));
            self.functions
                .insert(source.to_owned(), functions.collect::<Result<_, _>>()?);
        }
        let slots = vec![vec![Vec::new(); launch_plan.rings.len()]; self.gpus.len()];
        let loaded = self.loaded.insert(Loaded {
            launch_plan,
            functions: self.functions[source].clone(),
            slots,
            own: Vec::new(),
        });
        for (device, gpu) in self.gpus.iter_mut().enumerate() {
            for (number, ring) in loaded.launch_plan.rings.iter().enumerate() {
                let (slots, given) = (
                    &mut loaded.slots[device][number],
                    if device == 0 { ring.given } else { 0 },
                );
                slots.extend((0..given).map(|level| (self.arrays[number], level * ring.bytes)));
                while slots.len() < ring.slots {
                    let memory = gpu
                        .allocate(ring.bytes)
                        .inspect_err(|error| {
                            self.trouble = matches!(error, Error::Failed(_)).then(|| error.clone())
                        })
                        .map_err(|error| Fault::Infeasible.because(error.to_string()))?;
                    gpu.fill(memory, GUARD_FILL);
                    loaded.own.push((device, number, memory));
                    slots.push((memory, 0));
                }
            }
        }
        Ok(())
    }

    /// Launches each kernel that runs of these lengths need, which spoils the arrays. A driver may
    /// finish compiling only then.
    pub fn warm_up(&mut self, lengths: &[u64]) -> Result<(), Failure> {
        let loaded = self.loaded.as_ref().expect("`load` comes first");
        let mut left = lengths.to_vec();
        let needed = loaded.launch_plan.passes.iter().filter(|pass| {
            let is_needed = left.iter().any(|steps| *steps >= pass.depth);
            left.iter_mut().for_each(|steps| *steps %= pass.depth);
            is_needed
        });
        let actions = loaded
            .launch_plan
            .before
            .iter()
            .chain(needed.flat_map(|pass| &pass.actions));
        let turns = vec![0; loaded.launch_plan.rings.len()];
        let mut launches = actions.flat_map(Action::leaves).filter_map(|action| {
            let mut action = action.clone();
            let Action::Launch { kernel, blocks, .. } = &mut action else {
                return None;
            };
            let enough = LARGE_GRID.div_ceil(loaded.launch_plan.kernels[*kernel].block[0]);
            blocks.end = blocks.end.min(blocks.start + enough);
            Some(action)
        });
        let launched =
            launches.try_for_each(|action| loaded.act(&mut self.gpus, &action, &turns, 0));
        self.gpus.iter_mut().for_each(|gpu| _ = gpu.finish());
        launched
    }

    /// The mean seconds of runs in a row, between the device's own events; for several devices, by the host's clock.
    pub fn play(&mut self, first_step: u64, steps: u64, repeats: u32) -> Result<f64, Failure> {
        self.gpus.iter_mut().for_each(|gpu| _ = gpu.finish());
        let started = Instant::now();
        (0..repeats).try_for_each(|_| self.enqueue(first_step, steps))?;
        let seconds = Vec::from_iter(self.gpus.iter_mut().map(|gpu| gpu.finish()));
        Ok(if let [only] = seconds[..] {
            only
        } else {
            started.elapsed().as_secs_f64()
        } / f64::from(repeats))
    }

    fn enqueue(&mut self, first_step: u64, steps: u64) -> Result<(), Failure> {
        let (loaded, gpus) = (
            self.loaded.as_ref().expect("`load` comes first"),
            &mut self.gpus,
        );
        let (launch_plan, end) = (&loaded.launch_plan, first_step + steps);
        let (mut turns, mut t) = (vec![0; launch_plan.rings.len()], first_step);
        launch_plan
            .before
            .iter()
            .try_for_each(|action| loaded.act(gpus, action, &turns, t))?;
        for pass in &launch_plan.passes {
            while t + pass.depth <= end {
                pass.actions
                    .iter()
                    .try_for_each(|action| loaded.act(gpus, action, &turns, t))?;
                pass.turns.iter().for_each(|&(ring, by)| {
                    turns[ring] = (turns[ring] + by) % launch_plan.rings[ring].slots
                });
                t += pass.depth;
            }
        }
        launch_plan
            .after
            .iter()
            .try_for_each(|action| loaded.act(gpus, action, &turns, t))?;
        for ((ring, slots), turn) in launch_plan.rings.iter().zip(&loaded.slots[0]).zip(turns) {
            ring.homeward(turn)
                .into_iter()
                .for_each(|(from, to)| gpus[0].copy(slots[from], slots[to], ring.bytes));
        }
        Ok(())
    }

    fn unload(&mut self) {
        self.gpus.iter_mut().for_each(|gpu| _ = gpu.finish());
        for (device, _, memory) in self.loaded.take().into_iter().flat_map(|loaded| loaded.own) {
            self.gpus[device].release(memory);
        }
    }
}

impl Loaded {
    fn act(
        &self,
        gpus: &mut [Box<dyn Gpu>],
        action: &Action,
        turns: &[usize],
        t: u64,
    ) -> Result<(), Failure> {
        let slot = |device: usize, place: &Slot| {
            let slots = &self.slots[device][place.ring];
            slots[(turns[place.ring] + place.level) % slots.len()]
        };
        match action {
            Action::Repeat { count, actions } => {
                (t * count..(t + 1) * count).try_for_each(|round| {
                    actions
                        .iter()
                        .try_for_each(|action| self.act(gpus, action, turns, round))
                })
            }
            Action::Launch {
                device,
                kernel,
                blocks,
                places,
            } => {
                let pointer = |place: &Slot| match slot(*device, place) {
                    (memory, offset) if self.launch_plan.rings[place.ring].given > 1 => {
                        Argument::Inside(memory, offset)
                    }
                    (memory, _) => Argument::Memory(memory),
                };
                let numbers = [t as i32, blocks.start as i32].map(i32::to_ne_bytes);
                let arguments: Vec<_> = places
                    .iter()
                    .map(pointer)
                    .chain(numbers.iter().map(|bytes| Argument::Value(bytes)))
                    .collect();
                let shape = &self.launch_plan.kernels[*kernel];
                let launch = Launch {
                    axes: 3,
                    grid: [blocks.len(), 1, 1],
                    block: Some(shape.block),
                    shared_bytes: shape.shared_bytes,
                };
                gpus[*device].enqueue(self.functions[*device][*kernel], &launch, &arguments)
            }
            Action::Send {
                place,
                from,
                to,
                bytes,
            } => {
                let (source, target, mut held) =
                    (slot(*from, place), slot(*to, place), vec![0; bytes.len()]);
                gpus[*from].read(source.0, MARGIN + source.1 + bytes.start, &mut held);
                gpus[*to].write(target.0, MARGIN + target.1 + bytes.start, &held);
                Ok(())
            }
        }
    }
}

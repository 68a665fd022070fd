//! The modules of all the windows, and how the interpreter runs them: as `tune-halos.h` does, on the whole arrays.

use std::fmt::{self, Display, Formatter};
use std::ops::Range;

use itertools::Itertools;
use spaces::HostArray;
use spaces::program::{Element, Role};

use super::scheme::{Cut, Scheme};
use crate::ir::{Lowered, Module};
use crate::transform::decompose::{Decomposition, Length, Shape};

/// A [`Scheme`], with a module for each shape of its windows.
pub struct Windows {
    pub whole: Decomposition,
    pub grid: Vec<i64>,
    pub depth: i64,
    pub overlaps: bool,
    pub modules: Vec<(Shape, Module)>,
}

/// A window along one cut.
#[derive(Clone)]
struct Stretch {
    held: Range<i64>,
    /// The cells that its rank owns or is sent, and those that the window gets right.
    known: Range<i64>,
    results: Range<i64>,
    has_surplus: bool,
}

impl Stretch {
    /// Its origin, and the limits of its results within it.
    fn scalars(&self) -> [i64; 3] {
        let origin = self.held.start;
        [
            origin,
            self.results.start - origin,
            self.results.end - origin,
        ]
    }
}

impl Display for Windows {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "ranks {:?} exchange halos after every {} of the steps, and run these windows",
            self.grid, self.depth
        )?;
        self.modules.iter().try_for_each(|(shape, module)| {
            let lengths = shape
                .iter()
                .map(|length| length.map_or("all".into(), |length| length.cells.to_string()));
            write!(f, "\nwindow [{}]\n{module}", lengths.format(", "))
        })
    }
}

impl Lowered for Windows {
    fn verify(&self) -> Result<(), String> {
        self.modules
            .iter()
            .try_for_each(|(_, module)| module.verify())
    }

    fn interpret(
        &self,
        arrays: &mut [HostArray],
        t: i64,
        steps: i64,
        seed: u64,
    ) -> Result<(), String> {
        let scheme = Scheme {
            whole: &self.whole,
            grid: self.grid.clone(),
            depth: self.depth,
            overlaps: self.overlaps,
            has_halo: false,
        };
        let cuts = scheme.cuts();
        for done in (0..steps).step_by(self.depth as usize) {
            let before = arrays.to_vec();
            for window in cuts
                .iter()
                .map(|cut| 0..cut.parts)
                .multi_cartesian_product()
                .flat_map(|rank| self.windows(&cuts, &rank))
            {
                let mut shape = vec![None; self.grid.len()];
                for (cut, own) in cuts.iter().zip(&window) {
                    shape[cut.place] = Some(Length {
                        cells: own.held.end - own.held.start,
                        has_surplus: own.has_surplus,
                    });
                }
                let (_, module) = self
                    .modules
                    .iter()
                    .find(|known| known.0 == shape)
                    .ok_or("a window has no module")?;
                let mut held = Vec::from_iter(
                    self.whole
                        .windowed(&shape)
                        .arrays
                        .iter()
                        .map(|array| HostArray::zeros(array.element, array.passed_shape())),
                );
                for (place, whole) in before.iter().enumerate() {
                    held[place].bytes_mut().fill(0xff);
                    let cells =
                        self.cells(&cuts, &window, place, held[place].shape(), |own| &own.known);
                    cells
                        .into_iter()
                        .for_each(|(near, far)| copy_cell(&mut held[place], near, whole, far));
                }
                let scalars = window.iter().flat_map(Stretch::scalars);
                for (scalar, value) in held[arrays.len()..].iter_mut().zip(scalars) {
                    scalar.set_integer(0, value);
                }
                module.interpret(&mut held, t + done, self.depth.min(steps - done), seed)?;
                for place in self
                    .whole
                    .program
                    .arrays
                    .iter()
                    .positions(|array| array.role != Role::Input)
                {
                    let cells = self.cells(&cuts, &window, place, held[place].shape(), |own| {
                        &own.results
                    });
                    cells.into_iter().for_each(|(near, far)| {
                        copy_cell(&mut arrays[place], far, &held[place], near)
                    });
                }
            }
        }
        Ok(())
    }
}

impl Windows {
    /// Those of one rank, in the order in which their results count.
    fn windows(&self, cuts: &[Cut], rank: &[i64]) -> Vec<Vec<Stretch>> {
        let slid = |cut: &Cut, start: i64, cells: i64| {
            let start = if cut.along.wraps {
                start
            } else {
                start.clamp(0, cut.along.extent - cells)
            };
            start..start + cells
        };
        let around = Vec::from_iter(cuts.iter().zip(rank).map(|(cut, place)| {
            let own = cut.along.part(cut.parts, *place);
            Stretch {
                held: slid(cut, own.start - cut.halo, cut.window),
                known: own.start - cut.halo..own.end + cut.halo,
                results: own,
                has_surplus: cut.has_surplus,
            }
        }));
        if !self.overlaps {
            return vec![around];
        }
        let rim =
            |cut: &Cut, has_neighbour: bool| cut.halo * i64::from(has_neighbour || cut.along.wraps);
        let alone = |(cut, Stretch { results: own, .. }): (&Cut, &Stretch)| Stretch {
            held: own.clone(),
            known: own.clone(),
            results: own.start + rim(cut, own.start > 0)
                ..own.end - rim(cut, own.end < cut.along.extent),
            has_surplus: cut.has_surplus && own.end == cut.along.extent,
        };
        let mut windows = vec![cuts.iter().zip(&around).map(alone).collect()];
        for (number, cut) in cuts.iter().enumerate().filter(|(_, cut)| cut.halo > 0) {
            let own = &around[number].results;
            for (has_neighbour, face) in [
                (own.start > 0, own.start),
                (own.end < cut.along.extent, own.end - cut.halo),
            ] {
                let mut rim = around.clone();
                (rim[number].held, rim[number].results) =
                    (slid(cut, face - cut.halo, cut.rim), face..face + cut.halo);
                windows.extend((has_neighbour || cut.along.wraps).then_some(rim));
            }
        }
        windows
    }

    /// For some cells of a window's array of this `shape`: their numbers in it, and in the whole array.
    fn cells(
        &self,
        cuts: &[Cut],
        window: &[Stretch],
        array: usize,
        shape: &[usize],
        wanted: fn(&Stretch) -> &Range<i64>,
    ) -> Vec<(usize, usize)> {
        let declared = &self.whole.program.arrays[array];
        let (whole, mut cells) = (declared.passed_shape(), vec![(0, 0)]);
        for (axis, (&length, &extent)) in shape.iter().zip(&whole).enumerate() {
            let follows = |(cut, _): &(&Cut, &Stretch)| {
                cut.along.axes[array]
                    .is_some_and(|own| own + whole.len() - declared.shape.len() == axis)
            };
            let far = |near: usize| {
                let Some((cut, own)) = cuts.iter().zip(window).find(follows) else {
                    return Some(near);
                };
                let (at, wanted) = (own.held.start + near as i64, wanted(own));
                match cut.along.wraps {
                    true => wanted
                        .contains(&at)
                        .then(|| at.rem_euclid(extent as i64) as usize),
                    // The surplus goes with the last cell.
                    false => wanted
                        .contains(&at.min(cut.along.extent - 1))
                        .then_some(at as usize),
                }
            };
            let places = Vec::from_iter((0..length).filter_map(|near| Some((near, far(near)?))));
            cells = cells
                .into_iter()
                .cartesian_product(places)
                .map(|(outer, own)| (outer.0 * length + own.0, outer.1 * extent + own.1))
                .collect();
        }
        cells
    }
}

fn copy_cell(to: &mut HostArray, place: usize, from: &HostArray, cell: usize) {
    let bytes = Element::bytes(from.element());
    to.bytes_mut()[place * bytes..][..bytes]
        .copy_from_slice(&from.bytes()[cell * bytes..][..bytes]);
}

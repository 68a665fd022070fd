//! Cutting a program's arrays into parts that halos join, for ranks or devices of any kind.
//!
//! A *window* is a box of the arrays, run as a program of its own. Where its edge is not the true one,
//! cells go stale at [`Direction::reach`] a step, so a part stays right for as many steps as its
//! halo is reaches deep. Whoever runs windows has only to renew the halos.

mod analysis;
mod offsets;
mod rewrite;

use crate::Refusal;
use std::ops::Range;

use spaces::program::Program;

/// How one program can be cut.
#[derive(Clone, Debug)]
pub struct Decomposition {
    pub program: Program,
    /// One for each index of the largest assigned array. A *grid* has a number of parts for each.
    pub directions: Vec<Direction>,
}

/// Axes of several arrays that follow one another, and so are cut at the same places.
#[derive(Clone, Debug)]
pub struct Direction {
    pub index: String,
    /// Why it has to stay whole, if it does. No axis then follows it.
    pub obstacle: Option<String>,
    /// Of the shortest array. The last part also gets the *surplus* of the longer ones.
    pub extent: i64,
    /// How many cells a step looks to either side.
    pub reach: i64,
    /// Whether windows go round the edges. Otherwise one that would pass an edge slides inward,
    /// so that its own edge is the true one.
    pub wraps: bool,
    /// For each array, its axis in this direction. Without one, every part has a copy.
    pub axes: Vec<Option<usize>>,
    /// The same for each statement's indices.
    indices: Vec<Option<usize>>,
}

/// A window's size in one direction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Length {
    pub cells: i64,
    /// Whether longer arrays keep their surplus, as they must in a window that reaches the far edge.
    pub has_surplus: bool,
}

/// Which cells of a window are still of use at each step, along one direction. The others need not be computed.
#[derive(Clone, Debug)]
pub struct Trim {
    /// For each of the caller's arrays, its axis in this direction.
    pub axes: Vec<Option<usize>>,
    pub reach: i64,
    /// The most cells that an array has beyond the last part's end.
    pub surplus: i64,
    /// The scalars that hold the first cell that has to be right after the last step, and one past the last.
    pub limits: [usize; 2],
}

/// A window's length in each direction, `None` where the arrays stay whole.
pub type Shape = Vec<Option<Length>>;

impl Decomposition {
    /// The error says, in the user's terms, why halos cannot serve the program.
    pub fn of(program: &Program) -> Result<Self, Refusal> {
        let program = &super::remainders_to_boundaries(program);
        let (name, directions) = analysis::directions(program);
        if directions.iter().all(|along| along.obstacle.is_some()) {
            let reason = |along: &Direction| {
                let obstacle = along.obstacle.as_deref().unwrap_or_default();
                format!("along `{}`, {obstacle}", along.index)
            };
            let reasons: Vec<String> = directions.iter().map(reason).collect();
            return Err(match reasons.is_empty() {
                true => refusal!("halos cannot serve this program: `{name}` has no axis to cut"),
                false => refusal!(
                    "halos cannot serve this program, since `{name}` cannot be cut: {}",
                    reasons.join("; ")
                ),
            });
        }
        Ok(Self {
            program: program.clone(),
            directions,
        })
    }

    /// The grids of this many parts that work with an exchange at every step, those with the least
    /// halo first. The error says why there is none.
    pub fn grids(&self, parts: i64) -> Result<Vec<Vec<i64>>, Refusal> {
        let mut grids = vec![(Vec::new(), parts)];
        for along in &self.directions {
            let counts =
                |left: i64| (1..=left.min(along.most_parts(1))).filter(move |n| left % n == 0);
            let extend = |(grid, left): (Vec<i64>, i64)| {
                counts(left).map(move |count| ([&grid[..], &[count]].concat(), left / count))
            };
            grids = grids.into_iter().flat_map(extend).collect();
        }
        grids.retain(|(_, left)| *left == 1);
        let mut grids: Vec<Vec<i64>> = grids.into_iter().map(|(grid, _)| grid).collect();
        // Of equals, cutting the first axes leaves rows whole.
        grids.reverse();
        grids.sort_by(|a, b| self.growth(a, 1).total_cmp(&self.growth(b, 1)));
        if !grids.is_empty() {
            return Ok(grids);
        }
        let limit = |along: &Direction| match &along.obstacle {
            Some(obstacle) => format!("`{}` stays whole, since {obstacle}", along.index),
            None => format!(
                "`{}` has {} cells and a halo of {}, which allows {} at most",
                along.index,
                along.extent,
                along.reach,
                along.most_parts(1)
            ),
        };
        let limits: Vec<String> = self.directions.iter().map(limit).collect();
        Err(refusal!(
            "no grid of {parts} parts fits the arrays: {}",
            limits.join("; ")
        ))
    }

    /// Whether every part can take its whole halo, for `depth` steps, from the parts next to it.
    pub fn check(&self, grid: &[i64], depth: i64) -> Result<(), Refusal> {
        let mut cuts = self.directions.iter().zip(grid);
        match cuts.find(|(along, parts)| **parts > along.most_parts(depth)) {
            Some((along, parts)) => Err(refusal!(
                "{depth} steps need a halo of {} cells along `{}`, and a part has only {}",
                along.reach * depth,
                along.index,
                along.extent / parts
            )),
            None => Ok(()),
        }
    }

    /// The one shape that holds any part with its halo for `depth` steps.
    pub fn shape(&self, grid: &[i64], depth: i64) -> Shape {
        let length = |(along, &parts): (&Direction, &i64)| {
            let sides = if parts == 2 && !along.wraps { 1 } else { 2 };
            let longest = (along.extent + parts - 1) / parts;
            (parts > 1).then(|| self.length(along, longest + sides * along.reach * depth))
        };
        self.directions.iter().zip(grid).map(length).collect()
    }

    /// That of a window which holds at least `cells` in a row wherever the arrays have them.
    pub fn length(&self, along: &Direction, cells: i64) -> Length {
        Length {
            cells: if along.wraps {
                cells
            } else {
                cells.min(along.extent)
            },
            has_surplus: true,
        }
    }

    /// How many times more cells a window has than a fair share.
    pub fn growth(&self, grid: &[i64], depth: i64) -> f64 {
        let lengths = self.shape(grid, depth).into_iter().zip(grid);
        let growth = |((length, parts), along): ((Option<Length>, &i64), &Direction)| {
            length.map_or(1.0, |length| {
                (length.cells * parts) as f64 / along.extent as f64
            })
        };
        lengths.zip(&self.directions).map(growth).product()
    }

    /// By how many cells the longest array exceeds the shortest.
    pub fn surplus(&self, along: &Direction) -> i64 {
        let axes = self.program.arrays.iter().zip(&along.axes);
        let lengths = axes.filter_map(|(array, axis)| Some(array.shape[(*axis)?] as i64));
        lengths.fold(along.extent, i64::max) - along.extent
    }

    /// One for each direction that a shape cuts.
    pub fn trims(&self, shape: &[Option<Length>]) -> Vec<Trim> {
        let cut = self.directions.iter().zip(shape);
        let cut = cut.filter(|(_, length)| length.is_some()).enumerate();
        let trim = |(number, (along, _)): (usize, (&Direction, _))| Trim {
            axes: along.axes.clone(),
            reach: along.reach,
            surplus: self.surplus(along),
            limits: [1, 2].map(|place| self.program.arrays.len() + 3 * number + place),
        };
        cut.map(trim).collect()
    }

    /// The program of a window. After the caller's arrays it takes three `i32` scalars for each direction
    /// that is cut: where the window starts, which may be below zero if it wraps, and the limits of its [`Trim`].
    pub fn windowed(&self, shape: &[Option<Length>]) -> Program {
        rewrite::windowed(self, shape)
    }
}

impl Direction {
    /// The cells of one part, without any surplus. Sizes differ by at most one.
    pub fn part(&self, parts: i64, place: i64) -> Range<i64> {
        self.extent * place / parts..self.extent * (place + 1) / parts
    }

    fn most_parts(&self, depth: i64) -> i64 {
        match self.obstacle {
            Some(_) => 1,
            None => (self.extent / (self.reach * depth).max(1)).max(1),
        }
    }
}

//! Where two buffers stand for one of NumPy's arrays.
//!
//! If data decides which array a name holds, that array is copied into a buffer of the name's own. The two are then
//! *linked*, and a store to one leaves the other *stale*. Only a later use of a stale buffer would show the
//! difference, and that is refused.

use std::collections::{BTreeMap, BTreeSet};

use crate::Error;
use crate::error::Result;

#[derive(Clone, Default)]
pub struct Aliases {
    links: BTreeMap<usize, BTreeSet<usize>>,
    stale: BTreeSet<usize>,
    /// The buffers that the caller sees after the call.
    pub arguments: BTreeSet<usize>,
    /// When each buffer was last stored to, and last read or stored to.
    stored: BTreeMap<usize, usize>,
    used: BTreeMap<usize, usize>,
    pub clock: usize,
    /// The buffers that a `reshape` has viewed or copied, as their layout decided, or made as such a copy.
    pub reshaped: BTreeSet<usize>,
    /// Whether one of those has been stored to since.
    pub needs_c_order: bool,
}

fn refusal() -> Error {
    Error::new("an array is changed in place while a branch, a loop or the layout of a `reshape` decides which names hold it")
        .with_help("assign to its cells, as in `u[:] = v`, or take a `.copy()`")
}

impl Aliases {
    pub fn is_argument(&self, buffer: usize) -> bool {
        self.arguments.contains(&buffer)
    }

    pub fn is_linked(&self, buffer: usize) -> bool {
        self.links.contains_key(&buffer)
    }

    pub fn read(&mut self, buffer: usize) -> Result<()> {
        self.clock += 1;
        self.used.insert(buffer, self.clock);
        match self.stale.contains(&buffer) {
            true => Err(refusal()),
            false => Ok(()),
        }
    }

    pub fn store(&mut self, buffer: usize) -> Result<()> {
        self.read(buffer)?;
        self.stored.insert(buffer, self.clock);
        self.needs_c_order |= self.reshaped.contains(&buffer);
        self.outdate(buffer)
    }

    fn outdate(&mut self, changed: usize) -> Result<()> {
        let others = self.links.get(&changed).into_iter().flatten();
        self.stale.extend(others);
        match self.stale.is_disjoint(&self.arguments) {
            true => Ok(()),
            false => Err(refusal()),
        }
    }

    /// Hears of copies, each into its first buffer from its second. Those of one list are made at once, and only one list's are made.
    pub fn copied(&mut self, choices: &[Vec<(usize, usize)>]) {
        let (mut pairs, mut stale) = (Vec::new(), Vec::new());
        for copies in choices {
            let is_replaced = |buffer: &usize| copies.iter().any(|it| it.0 == *buffer);
            let group = |source: usize| {
                let others = self.links.get(&source).into_iter().flatten().copied();
                others.chain([source])
            };
            for &(target, source) in copies {
                let twins = copies
                    .iter()
                    .filter(|it| group(source).any(|own| own == it.1));
                let others = group(source)
                    .filter(|it| !is_replaced(it))
                    .chain(twins.map(|it| it.0));
                pairs.extend(
                    others
                        .filter(|other| *other != target)
                        .map(|other| (target, other)),
                );
                stale.extend(self.stale.contains(&source).then_some(target));
            }
        }
        for (a, b) in pairs {
            self.links.entry(a).or_default().insert(b);
            self.links.entry(b).or_default().insert(a);
        }
        self.stale.extend(stale);
    }

    /// Checks that a loop's body, written since `start`, may run again. Buffers from `first_own` on are new in each round.
    pub fn repeat(&mut self, start: usize, first_own: usize) -> Result<()> {
        let since = |times: &BTreeMap<usize, usize>| {
            Vec::from_iter(
                times
                    .range(..first_own)
                    .filter(|it| *it.1 > start)
                    .map(|it| *it.0),
            )
        };
        let own = self.stale.split_off(&first_own);
        since(&self.stored)
            .into_iter()
            .try_for_each(|it| self.outdate(it))?;
        self.stale.retain(|it| *it < first_own);
        self.stale.extend(own);
        match since(&self.used).iter().any(|it| self.stale.contains(it)) {
            true => Err(refusal()),
            false => Ok(()),
        }
    }
}

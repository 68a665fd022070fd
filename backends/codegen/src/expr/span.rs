//! Runs of integers, and boxes made of them.

/// The integers from `lo` to `hi`, both included. Arithmetic saturates, so a span only ever errs wide.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span {
    pub lo: i64,
    pub hi: i64,
}

impl Span {
    pub const ALL: Self = Self::new(i64::MIN, i64::MAX);
    pub const BOOLEAN: Self = Self::new(0, 1);

    pub const fn new(lo: i64, hi: i64) -> Self {
        Self { lo, hi }
    }

    pub const fn point(value: i64) -> Self {
        Self::new(value, value)
    }

    /// The subscripts of an axis with `extent` cells.
    pub fn axis(extent: usize) -> Self {
        Self::new(0, extent as i64 - 1)
    }

    pub fn len(self) -> i64 {
        self.hi.saturating_sub(self.lo).saturating_add(1).max(0)
    }

    pub fn single(self) -> Option<i64> {
        (self.lo == self.hi).then_some(self.lo)
    }

    pub fn covers(self, other: Self) -> bool {
        self.lo <= other.lo && other.hi <= self.hi
    }

    pub fn hull(self, other: Self) -> Self {
        Self::new(self.lo.min(other.lo), self.hi.max(other.hi))
    }

    /// The largest distance of any member from zero.
    pub fn magnitude(self) -> i64 {
        self.lo.saturating_abs().max(self.hi.saturating_abs())
    }

    pub fn plus(self, other: Self) -> Self {
        Self::new(
            self.lo.saturating_add(other.lo),
            self.hi.saturating_add(other.hi),
        )
    }

    pub fn times(self, factor: i64) -> Self {
        let (a, b) = (
            self.lo.saturating_mul(factor),
            self.hi.saturating_mul(factor),
        );
        Self::new(a.min(b), a.max(b))
    }
}

/// How many cells a box holds. A float, since boxes that nothing could store are measured too.
pub fn cells(bounds: &[Span]) -> f64 {
    bounds.iter().map(|span| span.len() as f64).product()
}

/// The smallest box around two others.
pub fn hull(a: &[Span], b: &[Span]) -> Vec<Span> {
    a.iter().zip(b).map(|(a, b)| a.hull(*b)).collect()
}

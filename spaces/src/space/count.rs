//! Numbers of configurations.

use std::fmt;
use std::ops::{Add, Mul};

use serde::{Serialize, Serializer};

/// A number of configurations: exact below 2^128, and rounded beyond.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Count {
    /// Saturates.
    exact: u128,
    rounded: f64,
}

impl Count {
    /// The number, if it is below 2^128.
    pub fn exact(self) -> Option<u128> {
        (self.exact < u128::MAX).then_some(self.exact)
    }

    /// The number, rounded.
    pub fn as_f64(self) -> f64 {
        self.rounded
    }

    pub(super) fn saturated(self) -> u128 {
        self.exact
    }
}

impl From<usize> for Count {
    fn from(n: usize) -> Self {
        Self {
            exact: n as u128,
            rounded: n as f64,
        }
    }
}

impl Add for Count {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            exact: self.exact.saturating_add(other.exact),
            rounded: (self.rounded + other.rounded).min(f64::MAX),
        }
    }
}

impl Mul for Count {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        Self {
            exact: self.exact.saturating_mul(other.exact),
            rounded: (self.rounded * other.rounded).min(f64::MAX),
        }
    }
}

impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match u64::try_from(self.exact) {
            Ok(exact) => exact.fmt(f),
            Err(_) if self.rounded == f64::MAX => f.pad("over 1e308"),
            Err(_) => f.pad(&format!("{:.3e}", self.rounded)),
        }
    }
}

/// An integer up to 2^64, and a float beyond.
impl Serialize for Count {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match u64::try_from(self.exact) {
            Ok(exact) => serializer.serialize_u64(exact),
            Err(_) => serializer.serialize_f64(self.rounded),
        }
    }
}

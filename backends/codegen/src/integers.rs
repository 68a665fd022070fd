//! Multiples and divisors.

pub fn round_down(value: i64, unit: i64) -> i64 {
    value.div_euclid(unit) * unit
}

pub fn round_up(value: i64, unit: i64) -> i64 {
    -round_down(-value, unit)
}

pub fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a.abs() } else { gcd(b, a % b) }
}

//! CUDA's architectures: which code runs on which card.

use std::fmt;

/// Such as `sm_90`, or `sm_90a` for code that suits only that.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
pub struct Architecture {
    /// Ten times the major version, and the minor.
    pub number: u32,
    suffix: Option<char>,
}

impl Architecture {
    pub const fn of_number(number: u32) -> Self {
        Self {
            number,
            suffix: None,
        }
    }

    /// Those that a text names, such as a compiler's flag or its list of targets.
    pub fn all_in(text: &str) -> impl Iterator<Item = Self> {
        text.split("sm_").skip(1).filter_map(|rest| {
            let digits = rest
                .find(|c: char| !c.is_ascii_digit())
                .unwrap_or(rest.len());
            Some(Self {
                number: rest[..digits].parse().ok()?,
                suffix: rest[digits..].chars().next().filter(|c| "af".contains(*c)),
            })
        })
    }

    /// Whether its cubins run on a card: one of the same major version, and no older.
    pub fn runs_on(self, card: Self) -> bool {
        match self.suffix {
            Some('a') => self.number == card.number,
            _ => self.number / 10 == card.number / 10 && self.number <= card.number,
        }
    }
}

impl fmt::Display for Architecture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sm_{}{}", self.number, String::from_iter(self.suffix))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cubin_runs_on_later_cards_of_its_generation() {
        let flags = "-gencode=arch=compute_80,code=sm_80 -arch=sm_86 sm_89 sm_90a sm_100f sm_100a";
        let on = |card| {
            let fitting =
                Architecture::all_in(flags).filter(|it| it.runs_on(Architecture::of_number(card)));
            Vec::from_iter(fitting.map(|it| it.to_string())).join(" ")
        };
        assert_eq!(
            [75, 86, 89, 90, 103].map(on),
            ["", "sm_80 sm_86", "sm_80 sm_86 sm_89", "sm_90a", "sm_100f"]
        );
    }
}

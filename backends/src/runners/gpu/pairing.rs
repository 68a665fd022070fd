//! Finding a compiler whose code this driver and this card will load.

use spaces::BackendSettings;

use super::architecture::Architecture;
use super::compiler::Compiler;
use crate::Error;

/// What a compiler has to suit.
#[derive(Clone, Copy)]
pub struct Card {
    pub architecture: Architecture,
    /// The newest CUDA that the driver takes, as major and minor.
    pub driver: (u32, u32),
}

/// The first compiler that serves, with the value of its `-arch`. The error says what is wrong with each.
pub fn pair(
    settings: &BackendSettings,
    card: Card,
    named: Option<Architecture>,
) -> Result<(Compiler, String), Error> {
    let mut reasons = Vec::new();
    for compiler in Compiler::all(settings) {
        match compiler.and_then(|compiler| Ok((target(&compiler, card, named)?, compiler))) {
            Ok((target, compiler)) => return Ok((compiler, target)),
            Err(why) => reasons.push(why.to_string()),
        }
    }
    Err(Error::Input(reasons.join("; and ")))
}

/// The value of `-arch` by which a compiler serves a card.
pub fn target(
    compiler: &Compiler,
    card: Card,
    named: Option<Architecture>,
) -> Result<String, Error> {
    let (release, known) = compiler.abilities()?;
    choose(release, &known, card, named).map_err(|why| {
        Error::Input(format!(
            "{} of CUDA {}.{} {why}",
            compiler.name(),
            release.0,
            release.1
        ))
    })
}

fn choose(
    release: (u32, u32),
    known: &[Architecture],
    card: Card,
    named: Option<Architecture>,
) -> Result<String, String> {
    let Card {
        architecture,
        driver,
    } = card;
    let too_new = || {
        format!(
            "makes code that this driver, for CUDA {}.{}, cannot load: update the driver, or use an older toolkit",
            driver.0, driver.1
        )
    };
    if release.0 > driver.0 {
        return Err(too_new());
    }
    if let Some(named) = named {
        let is_known = known.iter().any(|it| it.number == named.number);
        return is_known
            .then(|| named.to_string())
            .ok_or_else(|| format!("does not know {named}"));
    }
    let older = || known.iter().filter(|it| it.number <= architecture.number);
    match (
        older().filter(|it| it.runs_on(architecture)).max(),
        older().max(),
    ) {
        (Some(cubin), _) => Ok(cubin.to_string()),
        // The driver compiles PTX for a card that the toolkit has never heard of, unless the PTX is newer than it is.
        (None, Some(ptx)) if release <= driver => Ok(format!("compute_{}", ptx.number)),
        (None, Some(_)) => Err(too_new()),
        (None, None) => Err(format!(
            "no longer builds for this GPU, an {architecture}: use an older toolkit"
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn toolkit_driver_and_card_have_to_agree() {
        let choice = |release, known: &[u32], card, driver| {
            let known = Vec::from_iter(known.iter().copied().map(Architecture::of_number));
            let card = Card {
                architecture: Architecture::of_number(card),
                driver,
            };
            choose(release, &known, card, None).unwrap_or_else(|why| why)
        };
        assert_eq!(choice((12, 9), &[70, 90], 90, (12, 2)), "sm_90");
        assert_eq!(choice((11, 4), &[80, 86], 89, (12, 2)), "sm_86");
        assert_eq!(choice((12, 4), &[80, 90], 120, (13, 0)), "compute_90");
        assert!(choice((13, 0), &[75, 90], 90, (12, 8)).contains("for CUDA 12.8, cannot load"));
        assert!(choice((13, 0), &[75, 90], 70, (13, 0)).contains("an sm_70"));
    }
}

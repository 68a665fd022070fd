//! From a program and a configuration to a dataflow design, and from that to source.
//!
//! Fusion makes an [`Arrangement`] of stages, each a sliding window, a tiled task or plain loops.
//! The other knobs make that a [`Design`], which the model rates and `emit` writes.

mod arrangement;
mod design;
mod emit;
mod explain;
mod guess;
mod knobs;
mod stage;
mod tiled;
mod window;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

use spaces::Config;
use spaces::program::Program;

use self::arrangement::{Arrangement, Fusing};
pub use self::design::Design;
pub use self::emit::{Sources, Top};
use self::knobs::Spelling;
use super::Target;
use crate::catalogue::{Catalogue, read_fusion};
use crate::graph::{Choices, Fusion, Outline, Pipeline};

/// How many arrangements are kept for the next configuration with the same fusion.
const REMEMBERED: usize = 2000;

pub struct Generator {
    outline: Outline,
    pub target: Target,
    pub catalogue: Catalogue,
    spelling: Spelling,
    /// Whether the part is too small for anything but plain loops.
    is_plain: bool,
    arrangements: Mutex<HashMap<Fusing, Result<Arc<Arrangement>, String>>>,
    guesses: OnceLock<Vec<Config>>,
}

impl Generator {
    /// The error says why not even plain loops fit the part.
    pub fn new(program: &Program, target: &Target) -> Result<Self, String> {
        let outline = Outline::new(Pipeline::new(program).with_wide_totals());
        let generator = Self::with_forms(outline.clone(), target, false);
        match generator.starts() {
            Ok(_) => Ok(generator),
            Err(_) => {
                let generator = Self::with_forms(outline, target, true);
                generator.starts().map(|_| generator)
            }
        }
    }

    fn with_forms(outline: Outline, target: &Target, is_plain: bool) -> Self {
        let mut generator = Self {
            outline,
            target: target.clone(),
            catalogue: Catalogue::default(),
            spelling: Spelling::default(),
            is_plain,
            arrangements: Mutex::default(),
            guesses: OnceLock::new(),
        };
        let usual = generator.usual_fusions();
        let arranged = |is_chained| {
            usual
                .iter()
                .filter_map(|choices| generator.arrange(choices.fusion.clone(), is_chained).ok())
                .collect::<Vec<_>>()
        };
        let (arrangements, can_chain) = (arranged(false), !arranged(true).is_empty());
        let arrangements: Vec<&Arrangement> = arrangements.iter().map(Arc::as_ref).collect();
        let mut catalogue = Catalogue::default();
        let legal = generator
            .outline
            .legal_fusions(|choices| generator.arrange(choices.fusion.clone(), false).is_ok());
        catalogue.add_fusions(&generator.outline, &legal);
        // After the fusions, so that listing the space goes through each arrangement only once.
        generator.spelling = Spelling::offer(&mut catalogue, &arrangements, can_chain, target.dies);
        generator.catalogue = catalogue.finished();
        generator
    }

    /// Everything stored, everything streamed, and two degrees of inlining.
    fn usual_fusions(&self) -> Vec<Choices> {
        let streamed = |mut choices: Choices| {
            choices
                .fusion
                .iter_mut()
                .for_each(|fusion| *fusion = Fusion::Tile.max(*fusion));
            choices
        };
        let outline = &self.outline;
        vec![
            outline.unfused.clone(),
            streamed(outline.unfused.clone()),
            streamed(outline.by_reuse(Fusion::Tile)),
            outline.with_temporaries(Fusion::Cell),
        ]
    }

    fn arrange(&self, fusion: Vec<Fusion>, is_chained: bool) -> Result<Arc<Arrangement>, String> {
        let mut known = self.arrangements.lock().expect("no holder panics");
        if known.len() > REMEMBERED {
            known.clear();
        }
        let fusing = Fusing {
            fusion,
            is_chained,
            is_plain: self.is_plain,
        };
        let arranged = |fusing: &Fusing| {
            Arrangement::new(&self.outline.pipeline, &self.target, fusing).map(Arc::new)
        };
        known.entry(fusing).or_insert_with_key(arranged).clone()
    }

    /// The error says why the configuration is not valid.
    pub fn design(&self, config: &Config) -> Result<Design, String> {
        self.catalogue.check_all(config)?;
        let statements = self
            .outline
            .pipeline
            .program
            .statements
            .iter()
            .zip(&self.outline.unfused.fusion);
        let fusion =
            statements.map(|(statement, usual)| read_fusion(config, statement).unwrap_or(*usual));
        let arrangement = self.arrange(
            fusion.collect(),
            config.int("time_depth").is_some_and(|depth| depth > 1),
        )?;
        let schedule = self.spelling.read(config, &arrangement);
        let mut design = Design::new(arrangement, &schedule, &self.target)?;
        design.place(&self.target)?;
        Ok(design)
    }

    pub fn sources(&self, design: &Design) -> Sources {
        emit::sources(&self.outline.pipeline, design, &self.target)
    }

    /// A variant of the program as plain loops, for a test bench to compare with. It is never synthesised.
    pub fn reference(&self, program: &Program) -> Result<Sources, String> {
        let pipeline = Pipeline::new(program).with_wide_totals();
        let fusing = Fusing {
            fusion: self.outline.plain_choices(1).fusion,
            is_chained: false,
            is_plain: true,
        };
        let arranged = Arrangement::new(&pipeline, &self.target, &fusing).or_else(|_| {
            let fusion = self.outline.unfused.fusion.clone();
            Arrangement::new(&pipeline, &self.target, &Fusing { fusion, ..fusing })
        })?;
        let schedule = self.spelling.read(&Config::default(), &arranged);
        let design = Design::new(arranged.into(), &schedule, &self.target)?;
        Ok(emit::sources(&pipeline, &design, &self.target))
    }
}

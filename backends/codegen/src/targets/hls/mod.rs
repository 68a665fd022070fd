//! From a program and a configuration to a dataflow design, and from that to source.
//!
//! Fusion makes an [`FusionPlan`] of stages, each a sliding window, a tiled task or plain loops.
//! The other knobs make that a [`Design`], which the model rates and `emit` writes.

mod design;
mod explain;
mod fusion_plan;
mod guess;
mod knobs;
mod loops;
mod lower;
pub mod model;
mod part;
mod source;
mod stage;
mod tiled;
mod window;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock, RwLock};

use spaces::Config;
use spaces::program::Program;

use self::design::Design;
pub use self::design::Timeline;
use self::fusion_plan::{Fusing, FusionPlan};
use self::knobs::Spelling;
pub use self::loops::HlsLoopGenerator;
use self::model::Correction;
pub use self::part::{Resources, Target};
pub use self::source::{RUNTIME, Sources, Top};
use crate::analysis::ProgramAnalysis;
use crate::catalogue::TIME_DEPTH;
use crate::catalogue::{Catalogue, read_fusion};
use crate::graph::{Choices, Fusion, Pipeline};
use crate::memo::Memo;
use crate::transform::widen_totals;
use crate::{Estimate, Generator, Refusal};

/// How many fusion plans are kept for the next configuration with the same fusion.
const REMEMBERED: usize = 2000;

pub struct HlsGenerator {
    analysis: ProgramAnalysis,
    pub target: Target,
    catalogue: Catalogue,
    spelling: Spelling,
    /// Whether the part is too small for anything but plain loops.
    is_plain: bool,
    fusion_plans: Memo<Fusing, FusionPlan>,
    correction: RwLock<Correction>,
    guesses: OnceLock<Vec<Config>>,
}

impl HlsGenerator {
    /// The error says why not even plain loops fit the part.
    pub fn new(program: &Program, target: &Target) -> Result<Self, Refusal> {
        let analysis = ProgramAnalysis::new(widen_totals(Pipeline::new(program)));
        let generator = Self::with_forms(analysis.clone(), target, false);
        match generator.starts() {
            Ok(_) => Ok(generator),
            Err(_) => {
                let generator = Self::with_forms(analysis, target, true);
                generator.starts().map(|_| generator)
            }
        }
    }

    fn with_forms(analysis: ProgramAnalysis, target: &Target, is_plain: bool) -> Self {
        let mut generator = Self {
            analysis,
            target: target.clone(),
            catalogue: Catalogue::default(),
            spelling: Spelling::default(),
            is_plain,
            fusion_plans: Memo::new(REMEMBERED),
            correction: RwLock::default(),
            guesses: OnceLock::new(),
        };
        let usual = generator.usual_fusions();
        let arranged = |is_chained| {
            usual
                .iter()
                .filter_map(|choices| generator.arrange(choices.fusion.clone(), is_chained).ok())
                .collect::<Vec<_>>()
        };
        let (fusion_plans, can_chain) = (arranged(false), !arranged(true).is_empty());
        let fusion_plans: Vec<&FusionPlan> = fusion_plans.iter().map(Arc::as_ref).collect();
        let mut catalogue = Catalogue::default();
        let legal = generator
            .analysis
            .legal_fusions(|choices| generator.arrange(choices.fusion.clone(), false).is_ok());
        catalogue.add_fusions(&generator.analysis, &legal);
        // After the fusions, so that listing the space goes through each fusion plan only once.
        generator.spelling = Spelling::offer(&mut catalogue, &fusion_plans, can_chain, target);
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
        let analysis = &self.analysis;
        vec![
            analysis.unfused.clone(),
            streamed(analysis.unfused.clone()),
            streamed(analysis.by_reuse(Fusion::Tile)),
            analysis.with_temporaries(Fusion::Cell),
        ]
    }

    fn arrange(&self, fusion: Vec<Fusion>, is_chained: bool) -> Result<Arc<FusionPlan>, Refusal> {
        let fusing = Fusing {
            fusion,
            is_chained,
            is_plain: self.is_plain,
        };
        self.fusion_plans.get(fusing.clone(), || {
            FusionPlan::new(&self.analysis.pipeline, &self.target, &fusing)
        })
    }

    /// The error says why the configuration is not valid.
    fn design(&self, config: &Config) -> Result<Design, Refusal> {
        self.catalogue.check_all(config)?;
        let statements = self
            .analysis
            .pipeline
            .program
            .statements
            .iter()
            .zip(&self.analysis.unfused.fusion);
        let fusion =
            statements.map(|(statement, usual)| read_fusion(config, statement).unwrap_or(*usual));
        let fusion_plan = self.arrange(
            fusion.collect(),
            config.int(TIME_DEPTH).is_some_and(|depth| depth > 1),
        )?;
        let schedule = self.spelling.read(config, &fusion_plan, &self.target);
        let mut design = Design::new(fusion_plan, &schedule, &self.target)?;
        design.place(&self.target)?;
        Ok(design)
    }

    /// A variant of the program as plain loops, for a test bench to compare with. It is never synthesised.
    pub fn reference(&self, program: &Program) -> Result<Sources, Refusal> {
        let pipeline = widen_totals(Pipeline::new(program));
        let fusing = Fusing {
            fusion: self.analysis.plain_choices(1).fusion,
            is_chained: false,
            is_plain: true,
        };
        let arranged = FusionPlan::new(&pipeline, &self.target, &fusing).or_else(|_| {
            let fusion = self.analysis.unfused.fusion.clone();
            FusionPlan::new(&pipeline, &self.target, &Fusing { fusion, ..fusing })
        })?;
        let schedule = self
            .spelling
            .read(&Config::default(), &arranged, &self.target);
        let design = Design::new(arranged.into(), &schedule, &self.target)?;
        Ok(source::sources(&pipeline, &design, &self.target))
    }
}

impl Generator for HlsGenerator {
    type Code = Sources;

    /// It lays the whole design out on the dies.
    const CHECK_IS_SLOW: bool = true;

    fn catalogue(&self) -> &Catalogue {
        &self.catalogue
    }

    fn check(&self, config: &Config) -> Result<(), Refusal> {
        self.design(config).map(drop)
    }

    fn guesses(&self) -> &[Config] {
        self.guesses.get_or_init(|| self.find_guesses())
    }

    /// There is none for a design that the reports so far suggest will not fit.
    fn estimate(&self, config: &Config) -> Option<Estimate> {
        let design = self.design(config).ok()?;
        let correction = self.correction.read().expect("no holder panics");
        let factors = Resources::new(Resources::NAMES.map(|name| correction.factor(name, config)));
        let limits = self.target.limits(design.dies.len());
        let overflows = |die: &Resources| {
            die.zip(factors, |used, factor| used * factor)
                .share_of(limits)
                > 1.0
        };
        if design.dies.iter().any(overflows) {
            return None;
        }
        let cycles =
            (design.cycles() * correction.factor("cycles", config)).max(design.least_cycles());
        let others = [design.offchip_bytes(), design.passes.len() as f64];
        Some(Estimate::new(
            self.target.seconds(cycles),
            design.area().amounts().into_iter().chain(others).collect(),
        ))
    }

    fn learn(&self, config: &Config, metrics: &BTreeMap<String, f64>) {
        if let Ok(design) = self.design(config) {
            let mut correction = self.correction.write().expect("no holder panics");
            correction.observe(config, &design.metrics(), metrics);
        }
    }

    fn explain(&self, config: &Config) -> Result<String, Refusal> {
        Ok(self.design(config)?.explain(&self.target))
    }

    fn lower(&self, config: &Config) -> Result<Box<dyn crate::ir::Lowered>, Refusal> {
        Ok(Box::new(
            lower::design(&self.analysis.pipeline, &self.design(config)?, &self.target).module,
        ))
    }

    fn generate(&self, config: &Config) -> Result<Sources, Refusal> {
        Ok(source::sources(
            &self.analysis.pipeline,
            &self.design(config)?,
            &self.target,
        ))
    }

    fn plain(&self) -> Result<Sources, Refusal> {
        Err(refusal!("plain loops are no baseline for an FPGA"))
    }
}

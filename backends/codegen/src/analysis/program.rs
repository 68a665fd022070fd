//! A program before any choice is made, with the ways of placing its statements that every target starts from.

use spaces::program::Source;

use super::groups::groups;
use crate::analysis::TilingGroup;
use crate::expr::Id;
use crate::graph::{Choices, Fusion, Pipeline};

/// With more statements, arranging the program for each would take too long. A choice is then offered unless
/// it is plainly illegal.
const MOST_TRIED: usize = 64;

/// A pipeline, and how its statements group.
#[derive(Clone, Debug)]
pub struct ProgramAnalysis {
    pub pipeline: Pipeline,
    pub groups: Vec<TilingGroup>,
    /// For each statement, its tiling group.
    pub membership: Vec<Option<usize>>,
    /// Every statement in a nest of its own, but for temporaries too large to store.
    pub unfused: Choices,
}

#[derive(Clone, Copy)]
struct Reads {
    places: usize,
    /// Whether every reader wants it only at the reader's own cell.
    same_cell: bool,
}

impl ProgramAnalysis {
    pub fn new(mut pipeline: Pipeline) -> Self {
        let (groups, membership) = groups(&mut pipeline);
        let too_large = |formula| {
            !pipeline.can_store(formula) && matches!(formula.target, Source::Temporary(_))
        };
        let fusion = pipeline
            .formulas
            .iter()
            .map(|formula| {
                if too_large(formula) {
                    Fusion::Cell
                } else {
                    Fusion::Apart
                }
            })
            .collect();
        let unfused = Choices {
            fusion,
            parts: vec![1; pipeline.program.statements.len()],
            hoist: false,
            time_blocked: false,
            allows_epilogue: false,
        };
        Self {
            pipeline,
            groups,
            membership,
            unfused,
        }
    }

    /// What a person would write first. Nobody stores a value that is read once, so those are inlined,
    /// and long sums to a scalar are cut into `parts`.
    pub fn plain_choices(&self, parts: i64) -> Choices {
        let mut choices = self.unfused.clone();
        for (number, reads) in self.read_counts().into_iter().enumerate() {
            let reduction =
                self.membership[number].and_then(|group| self.groups[group].reduction.as_ref());
            if reads.places == 1 && reads.same_cell && reduction.is_none() {
                choices.fusion[number] = Fusion::Cell;
            }
            if reduction.is_some_and(|reduction| reduction.terms > 4096)
                && self.pipeline.formulas[number].indices.is_empty()
            {
                choices.parts[number] = parts;
            }
        }
        choices
    }

    /// For each statement, the choices that are legal beside at least one way of placing the others.
    /// Empty where there is nothing to choose.
    pub fn legal_fusions(&self, is_legal: impl Fn(&Choices) -> bool) -> Vec<Vec<Fusion>> {
        let formulas = &self.pipeline.formulas;
        let first_array = formulas
            .iter()
            .position(|formula| matches!(formula.target, Source::Array { .. }));
        let inlined = self.with_temporaries(Fusion::Cell);
        // If all the arrays can share tiles at once, any one can, and a long pipeline is spared trying each.
        let mut together = self.unfused.clone();
        for number in (0..formulas.len())
            .filter(|number| matches!(formulas[*number].target, Source::Array { .. }))
        {
            together.fusion[number] = Fusion::Tile;
        }
        let all_share_tiles = self.pipeline.arrange(&together).is_ok();
        let legal = |number: usize| {
            let formula = &formulas[number];
            let is_temporary = matches!(formula.target, Source::Temporary(_));
            if Some(number) == first_array {
                return Vec::new();
            }
            if is_temporary && !self.pipeline.can_store(formula) {
                return vec![Fusion::Cell];
            }
            let mut fusions = vec![Fusion::Apart];
            for fusion in [Fusion::Tile, Fusion::Cell] {
                let works = |others: &Choices| {
                    let mut choices = others.clone();
                    choices.fusion[number] = fusion;
                    is_legal(&choices)
                };
                let reduces = self.membership[number]
                    .is_some_and(|group| self.groups[group].reduction.is_some());
                let is_offered = match is_temporary {
                    // Alone, only a reduction can be too costly to fuse.
                    true => !reduces || works(&self.unfused),
                    false if formulas.len() > MOST_TRIED => {
                        fusion == Fusion::Tile || self.may_share_a_body(number)
                    }
                    false => {
                        fusion == Fusion::Tile && all_share_tiles
                            || works(&self.unfused)
                            || inlined != self.unfused && works(&inlined)
                    }
                };
                if is_offered {
                    fusions.push(fusion);
                }
            }
            fusions
        };
        (0..formulas.len()).map(legal).collect()
    }

    /// Whether an array has the shape of the one before it, and does not itself read that at other cells.
    fn may_share_a_body(&self, number: usize) -> bool {
        let Pipeline { dag, formulas, .. } = &self.pipeline;
        let (own, mut earlier) = (&formulas[number], formulas[..number].iter());
        earlier
            .rfind(|formula| matches!(formula.target, Source::Array { .. }))
            .is_some_and(|before| {
                let is_elsewhere = |(source, at): &(Source, Vec<Id>)| {
                    *source == before.target
                        && !at
                            .iter()
                            .map(|x| dag.before_edge(*x))
                            .eq(own.at.iter().copied())
                };
                before.domain == own.domain && !dag.reads(&[own.value]).iter().any(is_elsewhere)
            })
    }

    /// Whether hoisting would store anything before the first step.
    pub fn can_hoist(&self) -> bool {
        let stages = |hoist| {
            let graph = self.pipeline.arrange(&Choices {
                hoist,
                ..self.with_temporaries(Fusion::Cell)
            });
            graph.map_or(0, |graph| graph.prologue.len())
        };
        self.pipeline.program.steps.is_some() && stages(true) > stages(false)
    }

    /// Every temporary placed alike, as far as it can be stored and has no long reduction to repeat.
    pub fn with_temporaries(&self, fusion: Fusion) -> Choices {
        self.choosing(|_| fusion)
    }

    /// Temporaries that are read at one cell inlined, and the others placed as `shared`.
    pub fn by_reuse(&self, shared: Fusion) -> Choices {
        let reads = self.read_counts();
        self.choosing(|number| {
            if reads[number].same_cell {
                Fusion::Cell
            } else {
                shared
            }
        })
    }

    pub fn choosing(&self, fusion: impl Fn(usize) -> Fusion) -> Choices {
        let mut choices = self.unfused.clone();
        for (number, statement) in self.pipeline.program.statements.iter().enumerate() {
            let reduces =
                self.membership[number].is_some_and(|group| self.groups[group].reduction.is_some());
            if statement.array.is_none() && choices.fusion[number] == Fusion::Apart && !reduces {
                choices.fusion[number] = fusion(number);
            }
        }
        choices
    }

    /// How each statement's result is read, if it is a temporary.
    fn read_counts(&self) -> Vec<Reads> {
        let Pipeline { dag, formulas, .. } = &self.pipeline;
        let mut counts = vec![
            Reads {
                places: 0,
                same_cell: true
            };
            formulas.len()
        ];
        for formula in formulas {
            for (source, at) in dag.reads(&[formula.value]) {
                if let Source::Temporary(number) = source {
                    counts[number].places += 1;
                    counts[number].same_cell &= at == formula.at;
                }
            }
        }
        counts
    }
}

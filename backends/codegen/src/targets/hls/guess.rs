//! First guesses: the smallest designs, each grown for as long as the model says that it gains.

use spaces::{Config, Knob};

use super::HlsGenerator;
use super::design::WIDEST_PORT;
use crate::Refusal;
use crate::catalogue::Kind;
use crate::graph::Choices;

/// How many designs are rated in growing one guess.
const MOST_RATINGS: usize = 2500;

impl HlsGenerator {
    /// The smallest valid design for each usual fusion. The error says why there is none.
    pub(super) fn starts(&self) -> Result<Vec<Config>, Refusal> {
        let (mut starts, mut refusal) = (Vec::new(), None);
        for choices in self.usual_fusions() {
            // Narrow words leave most of a memory block empty, so more lanes may fit where one does not.
            // Only stripes bring a huge array under the limit of a buffer.
            for (tile, lanes) in [(32, 1), (32, 2), (32, 8), (1, 1), (32, 64)] {
                let start = self.smallest(&choices, tile, lanes);
                match self.design(&start) {
                    Ok(_) => {
                        starts.extend((!starts.contains(&start)).then_some(start));
                        break;
                    }
                    Err(why) => drop(refusal.get_or_insert(why)),
                }
            }
        }
        refusal
            .filter(|_| starts.is_empty())
            .map_or(Ok(starts), Err)
    }

    fn smallest(&self, choices: &Choices, tile: i64, lanes: i64) -> Config {
        let value = |knob: &Knob| {
            let mut values = knob.values.iter();
            match (self.catalogue.kind(&knob.name), knob.name.as_str()) {
                (Kind::Tile, _) => values.rfind(|value| value.as_int() <= Some(tile)),
                (Kind::Load, _) => values.next_back(),
                (Kind::Width, _) if tile > 1 => {
                    values.rfind(|value| value.as_int() <= Some(WIDEST_PORT))
                }
                (_, "burst_bits") => values.next_back(),
                (_, "buffers") if tile > 1 => values.next_back(),
                (_, "layout") if tile == 1 => values.next_back(),
                (_, "lanes") => values.rfind(|value| value.as_int() <= Some(lanes)),
                _ => None,
            }
            .unwrap_or(&knob.values[0])
            .clone()
        };
        self.catalogue.fused_as(&self.analysis, choices, value)
    }

    /// Valid configurations, the most promising first.
    pub(super) fn find_guesses(&self) -> Vec<Config> {
        let starts = self.starts().unwrap_or_default();
        let mut grown: Vec<_> = starts
            .iter()
            .map(|start| self.grow(start.clone()))
            .collect();
        grown.sort_by(|a, b| a.0.total_cmp(&b.0));
        grown.dedup_by(|a, b| a.0 == b.0);
        // The smallest stays, for constraints that none of the others meets.
        let smallest = starts
            .into_iter()
            .take(1)
            .filter(|start| grown.iter().all(|guess| guess.1 != *start))
            .collect::<Vec<_>>();
        grown
            .into_iter()
            .map(|(_, config)| config)
            .chain(smallest)
            .collect()
    }

    /// Moves one knob at a time to a neighbouring value, so that all grow alike and none takes the whole part.
    fn grow(&self, mut config: Config) -> (f64, Config) {
        let cycles = |config: &Config| {
            self.design(config)
                .map_or(f64::INFINITY, |design| design.cycles())
        };
        let (mut best, mut ratings) = (cycles(&config), 0);
        loop {
            let before = best;
            for knob in self
                .catalogue
                .knobs
                .iter()
                .filter(|knob| self.catalogue.kind(&knob.name) != Kind::Fusion)
            {
                let own = knob
                    .values
                    .iter()
                    .position(|value| Some(value) == config.get(&knob.name))
                    .unwrap_or(0);
                let reach = if knob.values[0].as_int().is_some() {
                    2
                } else {
                    knob.values.len()
                };
                let mut chosen = own;
                for place in (own.saturating_sub(reach)..knob.values.len().min(own + reach + 1))
                    .filter(|place| *place != own)
                {
                    config
                        .0
                        .insert(knob.name.clone(), knob.values[place].clone());
                    ratings += 1;
                    let rating = cycles(&config);
                    if rating < best {
                        (best, chosen) = (rating, place);
                    }
                }
                config
                    .0
                    .insert(knob.name.clone(), knob.values[chosen].clone());
            }
            if best == before || ratings > MOST_RATINGS {
                return (best, config);
            }
        }
    }
}

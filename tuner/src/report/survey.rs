//! One pass over a setting's trials, of which there may be millions.

use std::collections::BTreeMap;
use std::fmt;

use foldhash::HashMap;
use results::{Glimpse, Overview, RunId, Status, Store, TrialId};
use serde::Deserializer;
use serde::de::{MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::error::Result;

/// Stands for the value of a knob that a trial lacks.
pub const ABSENT: u32 = u32::MAX;
/// Logs that differ in more ways than this are lumped together.
const MOST_CAUSES: usize = 200;

#[derive(Default)]
pub struct Survey {
    /// Those that worked and have a time, in the order stored.
    pub points: Vec<Point>,
    pub knobs: Vec<Column>,
    /// With two objectives, each trial's values of them.
    pub figures: Vec<(TrialId, [f64; 2])>,
    pub causes: BTreeMap<(Status, String), Cause>,
    pub count: usize,
    /// How long each search went on.
    clocks: BTreeMap<RunId, (f64, f64)>,
}

#[derive(Clone, Copy)]
pub struct Point {
    /// Its place among all the trials, from 1.
    pub number: usize,
    /// The seconds of searching until its end, without the pauses between searches.
    pub elapsed: f64,
    pub seconds: f64,
}

/// One knob's value in each of the points.
#[derive(Default)]
pub struct Column {
    pub name: String,
    /// Each value's JSON, and its number.
    pub values: HashMap<Box<str>, u32>,
    pub cells: Vec<u32>,
}

pub struct Cause {
    pub count: usize,
    pub example: TrialId,
}

impl Survey {
    /// `goals` name the metrics that hold two objectives' values.
    pub fn of(store: &Store, setting: &Overview, goals: Option<[&str; 2]>) -> Result<Self> {
        let mut survey = Self::default();
        store.glimpse(setting.id, |trial| survey.take_in(&trial, goals))?;
        let count = survey.points.len();
        survey
            .knobs
            .iter_mut()
            .for_each(|knob| knob.cells.resize(count, ABSENT));
        Ok(survey)
    }

    /// The seconds of all searches together.
    pub fn elapsed(&self) -> f64 {
        self.clocks
            .values()
            .map(|(start, length)| start + length)
            .fold(0.0, f64::max)
    }

    pub fn runs(&self) -> usize {
        self.clocks.len()
    }

    fn take_in(&mut self, trial: &Glimpse, goals: Option<[&str; 2]>) {
        self.count += 1;
        if !self.clocks.contains_key(&trial.run) {
            self.clocks.insert(trial.run, (self.elapsed(), 0.0));
        }
        let (start, length) = self.clocks.entry(trial.run).or_default();
        *length = length.max(trial.elapsed);
        let elapsed = *start + *length;
        if !matches!(trial.status, Status::Ok | Status::Pruned) {
            let mut key = (trial.status, gist(trial.log.unwrap_or_default()));
            if self.causes.len() >= MOST_CAUSES && !self.causes.contains_key(&key) {
                key.1 = "other reasons".into();
            }
            self.causes
                .entry(key)
                .or_insert(Cause {
                    count: 0,
                    example: trial.id,
                })
                .count += 1;
            return;
        }
        let Some(seconds) = trial
            .seconds
            .filter(|seconds| seconds.is_finite() && *seconds > 0.0)
        else {
            return;
        };
        // A configuration that cannot be read counts as having no knobs.
        let row = Row {
            knobs: &mut self.knobs,
            place: self.points.len(),
        };
        let _ = serde_json::Deserializer::from_str(trial.config).deserialize_map(row);
        self.points.push(Point {
            number: self.count,
            elapsed,
            seconds,
        });
        if let Some([first, second]) = goals
            && let Ok(metrics) = serde_json::from_str::<BTreeMap<String, f64>>(trial.metrics)
            && let Some((x, y)) = metrics.get(first).zip(metrics.get(second))
        {
            self.figures.push((trial.id, [*x, *y]));
        }
    }
}

/// The line of a log that says what went wrong, without the numbers that differ from trial to trial.
fn gist(log: &str) -> String {
    let line = log
        .lines()
        .find_map(|line| Some(&line[line.find("error")?..]))
        .or(log.lines().next());
    let mut gist = String::new();
    let mut in_word = false;
    for letter in line.unwrap_or("no reason was recorded").chars().take(160) {
        let goes_on = gist.ends_with('#') && (letter.is_ascii_digit() || letter == '.');
        match letter {
            _ if goes_on => {}
            '0'..='9' if !in_word => gist.push('#'),
            _ => gist.push(letter),
        }
        in_word = letter.is_alphabetic() || letter == '_' || in_word && letter.is_ascii_digit();
    }
    gist
}

/// Reads a configuration straight into the columns, since building each as a map would take most of the time.
struct Row<'a> {
    knobs: &'a mut Vec<Column>,
    place: usize,
}

#[derive(serde::Deserialize)]
struct Key<'a>(#[serde(borrow)] std::borrow::Cow<'a, str>);

impl<'de> Visitor<'de> for Row<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a configuration")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let mut next = 0;
        while let Some((Key(name), value)) = map.next_entry::<Key, &RawValue>()? {
            if self.knobs.get(next).is_none_or(|knob| knob.name != name) {
                next = self
                    .knobs
                    .iter()
                    .position(|knob| knob.name == name)
                    .unwrap_or_else(|| {
                        self.knobs.push(Column {
                            name: name.into_owned(),
                            ..Column::default()
                        });
                        self.knobs.len() - 1
                    });
            }
            let Column { values, cells, .. } = &mut self.knobs[next];
            let number = values.get(value.get()).copied().unwrap_or_else(|| {
                let number = values.len() as u32;
                values.insert(value.get().into(), number);
                number
            });
            cells.resize(self.place, ABSENT);
            cells.push(number);
            next += 1;
        }
        Ok(())
    }
}

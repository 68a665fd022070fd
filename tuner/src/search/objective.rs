//! What a search minimises, and what it requires of a trial.

use std::collections::BTreeMap;
use std::fmt;

use results::{Attempt, Status, TrialId};
use spaces::{Config, Expression, Value};

use super::history::{Entry, TrialHistory};
use crate::error::{Error, Result};
use crate::strategy::Outcome;

/// The name by which expressions know a trial's time.
const SECONDS: &str = "seconds";

/// The default is the least time, with no requirement.
#[derive(Clone, Debug, Default)]
pub struct Objective {
    /// None for time alone, and two for a Pareto front. Each has the sign that makes lower better.
    goals: Vec<(Expression, f64)>,
    requirements: Vec<Expression>,
    sizes: BTreeMap<String, i64>,
}

impl Objective {
    pub fn new(
        minimize: &[Expression],
        maximize: &[Expression],
        require: &[Expression],
        sizes: &BTreeMap<String, i64>,
    ) -> Result<Self> {
        let signed = |goals: &[Expression], sign| {
            goals
                .iter()
                .map(|goal| (goal.clone(), sign))
                .collect::<Vec<_>>()
        };
        let mut goals = [signed(minimize, 1.0), signed(maximize, -1.0)].concat();
        match &goals[..] {
            [(only, 1.0)] if only.to_string() == SECONDS => goals.clear(),
            [_, _, _, ..] => return Err(Error::Input("a search has at most two objectives; combine the others in an expression, or bound them with --require".into())),
            _ => {}
        }
        Ok(Self {
            goals,
            requirements: require.to_vec(),
            sizes: sizes.clone(),
        })
    }

    /// Whether the fastest of the trials that qualify wins.
    pub fn is_time(&self) -> bool {
        self.goals.is_empty()
    }

    /// Whether it names a metric, which a backend may measure only on request.
    pub fn mentions(&self, metric: &str) -> bool {
        self.to_string()
            .split(|c: char| !c.is_alphanumeric() && c != '_')
            .any(|word| word == metric)
    }

    /// Its entry in a result's key. The default has none.
    pub fn fact(&self) -> Option<(String, String)> {
        (!self.is_time() || !self.requirements.is_empty())
            .then(|| ("objective".into(), self.to_string()))
    }

    /// Scores a trial that worked, and adds each goal's value to its metrics.
    ///
    /// A metric that it lacks fails it, unless it is the `first` to work: that is more likely a typo.
    pub fn judge(&self, config: &Config, attempt: &mut Attempt, first: bool) -> Result<()> {
        let Some(seconds) = attempt
            .seconds
            .filter(|_| self.fact().is_some() && attempt.same_as.is_none())
        else {
            return Ok(());
        };
        let sizes = self
            .sizes
            .iter()
            .map(|(name, size)| (name.clone(), Value::Int(*size)));
        let metrics = attempt
            .metrics
            .iter()
            .map(|(name, x)| (name.as_str(), *x))
            .chain([(SECONDS, seconds)]);
        let names: Config = sizes
            .chain(config.0.clone())
            .chain(metrics.map(|(name, x)| (name.into(), Value::Float(x))))
            .collect();
        if first {
            self.goals
                .iter()
                .map(|goal| &goal.0)
                .chain(&self.requirements)
                .try_for_each(|expression| expression.check(&names))?;
        }
        if let Err((status, why)) = self.score(&names, attempt) {
            (attempt.status, attempt.log, attempt.seconds, attempt.score) =
                (status, Some(why), None, None);
        }
        Ok(())
    }

    fn score(&self, names: &Config, attempt: &mut Attempt) -> Result<(), (Status, String)> {
        let number = |expression: &Expression| {
            let value = expression
                .evaluate(names)
                .map_err(|error| (Status::RunFailed, error.to_string()))?;
            value.as_number().filter(|x| x.is_finite()).ok_or_else(|| {
                (
                    Status::RunFailed,
                    format!("`{expression}` is not a finite number"),
                )
            })
        };
        for requirement in &self.requirements {
            if number(requirement)? == 0.0 {
                return Err((
                    Status::Infeasible,
                    format!("it does not meet the requirement `{requirement}`"),
                ));
            }
        }
        for (goal, sign) in self.goals.iter().rev() {
            let value = number(goal)?;
            attempt.metrics.insert(goal.to_string(), value);
            attempt.score = Some(sign * value);
        }
        Ok(())
    }

    /// Each goal with its value for a trial, such as "joules = 3.5".
    pub fn describe(&self, attempt: &Attempt) -> Option<String> {
        let value = |(goal, _): &(Expression, f64)| {
            Some(format!(
                "{goal} = {}",
                *attempt.metrics.get(&goal.to_string())? as f32
            ))
        };
        let values: Vec<String> = self.goals.iter().map(value).collect::<Option<_>>()?;
        (!values.is_empty()).then(|| values.join(", "))
    }

    /// What a strategy is told of a trial.
    pub fn outcome(&self, entry: &Entry) -> Outcome {
        match entry.score {
            Some(seconds) if self.is_time() => Outcome::Cost(seconds),
            _ => self
                .figures(entry)
                .map_or(Outcome::Failed, Outcome::Figures),
        }
    }

    fn figures(&self, entry: &Entry) -> Option<[f64; 2]> {
        let (last, sign) = self.goals.last()?;
        Some([entry.score?, sign * entry.metrics.get(&last.to_string())?])
    }

    /// With two goals, the trials that no other beats in both, from the best in the first goal on.
    pub fn front(&self, history: &TrialHistory) -> Result<Vec<TrialId>> {
        let mut front = Vec::<([f64; 2], TrialId)>::new();
        if self.goals.len() == 2 {
            history.scan(0, |entry| {
                front.extend(self.figures(&entry).map(|figures| (figures, entry.id)));
                front.sort_by(|(a, _), (b, _)| a[0].total_cmp(&b[0]).then(a[1].total_cmp(&b[1])));
                front.dedup_by(|later, kept| later.0[1] >= kept.0[1]);
            })?;
        }
        Ok(front.into_iter().map(|(_, id)| id).collect())
    }
}

impl fmt::Display for Objective {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let goals = self.goals.iter().map(|(goal, sign)| {
            format!(
                "{} {goal}",
                if *sign > 0.0 { "minimize" } else { "maximize" }
            )
        });
        let requirements = self
            .requirements
            .iter()
            .map(|requirement| format!("require {requirement}"));
        f.pad(&goals.chain(requirements).collect::<Vec<_>>().join("; "))
    }
}

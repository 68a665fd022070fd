//! A problem laid out again from the database, with neither its space file nor its device.

use std::sync::Arc;

use backends::{Device, Plan};
use results::{Store, Trial};
use serde::{Deserialize, Serialize};
use spaces::SpaceFile;

use crate::error::{Error, Result};
use crate::task::Task;
use crate::worker::Assignment;

/// Of the stored form, the backends' details included. A change that older records do not fit needs
/// another, and a migration of the database.
const VERSION: u64 = 1;

/// What a run keeps beside its space file's text. Nothing in it is ever run.
#[derive(Clone, Serialize, Deserialize)]
pub struct Context {
    version: u64,
    assignment: Assignment,
    pub device: Device,
}

impl Context {
    /// In the form that is stored.
    pub fn of(assignment: &Assignment, device: &Device) -> serde_json::Value {
        serde_json::json!(Self {
            version: VERSION,
            assignment: Assignment {
                text: String::new(),
                ..assignment.clone()
            },
            device: device.clone(),
        })
    }

    /// There is none for an imported trial, a replayed one or a closure's.
    pub fn of_trial(store: &Store, trial: &Trial) -> Result<Option<Self>> {
        let Some((text, stored)) = store.context(trial.id)? else {
            return Ok(None);
        };
        if stored["version"].as_u64() > Some(VERSION) {
            return Err(Error::Failed(format!(
                "{} was tuned by a newer tune, whose record of the device this one cannot read",
                trial.setting.name
            )));
        }
        let mut context = Self::deserialize(stored).map_err(|cause| {
            Error::Failed(format!(
                "the database describes {} in a way that this tune cannot read: {cause}",
                trial.setting.name
            ))
        })?;
        (
            context.assignment.text,
            context.assignment.options.only_looks,
        ) = (text, true);
        Ok(Some(context))
    }

    /// The same with some sizes changed.
    pub fn resized<'a>(
        mut self,
        sizes: impl IntoIterator<Item = (&'a String, &'a i64)>,
    ) -> Result<Self> {
        let earlier = Assignment::overrides(&self.assignment.sizes)?;
        let mut all = std::collections::BTreeMap::from_iter(
            earlier.into_iter().map(|size| (size.name, size.value)),
        );
        all.extend(sizes.into_iter().map(|(name, size)| (name.clone(), *size)));
        self.assignment.sizes = all
            .iter()
            .map(|(name, size)| format!("{name}={size}"))
            .collect();
        Ok(self)
    }

    pub fn file(&self) -> Result<SpaceFile> {
        Ok(self.assignment.problem()?.file)
    }

    /// The plan of a `[program]`, without the work of laying out its space.
    pub fn generator(&self) -> Result<Option<Arc<dyn Plan>>> {
        let (problem, backend) = (
            self.assignment.problem()?,
            backends::named(&self.assignment.backend)?,
        );
        Ok(problem
            .file
            .program()
            .map(|_| backend.plan(&problem, &self.device))
            .transpose()?)
    }

    pub fn task(&self) -> Result<Task> {
        self.task_of(self.file()?)
    }

    /// For a file that has been changed since it was read.
    pub fn task_of(&self, file: SpaceFile) -> Result<Task> {
        Task::on(self.device.clone(), file, &self.assignment)
    }
}

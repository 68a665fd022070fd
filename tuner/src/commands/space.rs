//! `tune space`.

use serde_json::json;
use spaces::{Config, Knob};

use crate::cli::Common;
use crate::error::Result;
use crate::output::{print, print_json, table};
use crate::task::{self, Task};

pub fn space(flags: &Common, sample: usize, config: Option<&Config>, shows_ir: bool) -> Result<()> {
    let task = Task::looked_at(task::load(flags)?, flags)?;
    let space = &task.space;
    let config = config.map(|partial| task.complete(partial)).transpose()?;
    let explanation = config
        .as_ref()
        .map(|config| task.plan.explain(config))
        .transpose()?;
    let ir = config
        .as_ref()
        .filter(|_| shows_ir)
        .map(|config| task.plan.ir(config))
        .transpose()?;
    let sample = space.sample(sample, flags.seed.or(task.file.search.seed).unwrap_or(0));
    if flags.json {
        let knobs: serde_json::Map<_, _> = space
            .knobs()
            .iter()
            .map(|knob| {
                (
                    knob.name.clone(),
                    knob.wide
                        .as_ref()
                        .map_or_else(|| json!(knob.values), |wide| json!(wide)),
                )
            })
            .collect();
        return print_json(&Document {
            name: &task.file.name,
            backend: task.backend,
            device: &task.device.name,
            sizes: json!(task.file.sizes),
            knobs,
            constraints: space.constraints(),
            total: space.total(),
            valid: space.valid(),
            sample,
            config,
            explanation,
            ir,
        });
    }
    let mut sections = vec![task.title()];
    if let (Some(config), Some(explanation)) = (config, ir.or(explanation)) {
        sections.push(format!("{config}\n\n{}", explanation.trim_end()));
    } else {
        sections.push(table(space.knobs().iter().map(knob_row)));
        sections.extend(listing("constraints", &space.constraints()));
        let valid = space
            .valid()
            .map_or("too many to count the valid ones".into(), |valid| {
                format!("{valid} valid")
            });
        sections.push(format!("{} configurations, {valid}", space.total()));
    }
    sections.extend(listing("sample", &sample));
    print(sections.join("\n\n"))
}

#[derive(serde::Serialize)]
struct Document<'a> {
    name: &'a str,
    backend: &'a str,
    device: &'a str,
    sizes: serde_json::Value,
    knobs: serde_json::Map<String, serde_json::Value>,
    constraints: Vec<&'a str>,
    total: spaces::Count,
    valid: Option<spaces::Count>,
    sample: Vec<Config>,
    config: Option<Config>,
    explanation: Option<String>,
    ir: Option<String>,
}

fn knob_row(knob: &Knob) -> [String; 2] {
    let listed = || Vec::from_iter(knob.values.iter().map(ToString::to_string)).join(" ");
    [
        format!("  {}", knob.name),
        knob.wide.as_ref().map_or_else(listed, ToString::to_string),
    ]
}

fn listing(heading: &str, items: &[impl std::fmt::Display]) -> Option<String> {
    (!items.is_empty()).then(|| {
        items.iter().fold(format!("{heading}:"), |text, item| {
            format!("{text}\n  {item}")
        })
    })
}

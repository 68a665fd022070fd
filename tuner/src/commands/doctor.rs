//! `tune doctor`.

use backends::Finding;
use serde::Serialize;

use crate::cli::Common;
use crate::error::{Error, Result};
use crate::output::{print, print_json, table};

#[derive(Serialize)]
struct Diagnosis {
    backend: &'static str,
    ready: bool,
    findings: Vec<Finding>,
}

pub fn doctor(flags: &Common) -> Result<()> {
    let chosen = match &flags.backend {
        Some(name) => vec![backends::named(name)?],
        None => backends::all().to_vec(),
    };
    let examine = |backend: &dyn backends::Backend| {
        let findings = backend.doctor(flags.device.as_deref());
        Diagnosis {
            backend: backend.name(),
            ready: findings.iter().all(|finding| finding.ok),
            findings,
        }
    };
    let diagnoses: Vec<_> = chosen.into_iter().map(examine).collect();
    if flags.json {
        print_json(&diagnoses)?;
    } else {
        print(
            diagnoses
                .iter()
                .map(describe)
                .collect::<Vec<_>>()
                .join("\n\n"),
        )?;
    }
    // Nobody has every backend, so only one that was asked about can fail the command.
    match diagnoses
        .first()
        .filter(|diagnosis| flags.backend.is_some() && !diagnosis.ready)
    {
        Some(diagnosis) => Err(Error::Failed(format!(
            "the {} backend is not ready",
            diagnosis.backend
        ))),
        None => Ok(()),
    }
}

fn describe(diagnosis: &Diagnosis) -> String {
    let row = |finding: &Finding| {
        [
            format!("  {}", finding.item),
            if finding.ok { "ok" } else { "missing" }.to_owned(),
            finding.detail.clone(),
        ]
    };
    let state = if diagnosis.ready {
        "ready"
    } else {
        "not ready"
    };
    format!(
        "{}: {state}\n{}",
        diagnosis.backend,
        table(diagnosis.findings.iter().map(row))
    )
}

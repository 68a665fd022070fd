//! What a search says when it ends.

use results::{Evidence, Status, Trial};
use spaces::Workload;
use spaces::program::{Program, Role};

use crate::cli::Common;
use crate::coverage::at_length;
use crate::output::{counted, rate, seconds, shell_word, table};
use crate::search::{Ending, Objective, Report};
use crate::stored::{baseline_name, config_text};
use crate::task::Task;

/// An interval whose ends are this many times apart says more of the machine than of the kernel.
const NOISY_INTERVAL: f64 = 3.0;
/// A speed-up between this and 1 is within the noise of most machines.
const CLEARLY_SLOWER: f64 = 0.97;
/// More than one wrong candidate in this many is a lot.
const TRIALS_PER_WRONG: usize = 4;

pub fn summary(task: &Task, flags: &Common, report: &Report, best: &Trial) -> String {
    let is_measured = best.setting.evidence == Evidence::Measured;
    let mut rows = vec![("best", config_text(best)), ("time", time(report, best))];
    if best
        .attempt
        .interval
        .is_some_and(|(low, high)| high > NOISY_INTERVAL * low)
    {
        rows.push((
            "warning",
            "the times varied too much to trust this winner; search further on a quiet machine"
                .into(),
        ));
    }
    rows.extend(goals(&task.objective, report, best));
    rows.extend(against_baseline(task, report, best));
    let formulas = task
        .file
        .program()
        .filter(|program| program.loops.is_none());
    if let (Some(program), Some(time)) = (formulas, best.attempt.seconds) {
        let basis = if is_measured {
            String::new()
        } else {
            format!(", {}", best.setting.evidence)
        };
        rows.push((
            "rate",
            format!("{}cells/s{basis}", rate(cells(program) / time)),
        ));
    }
    rows.extend(
        report
            .ties
            .iter()
            .map(|tie| ("tied with", differences(tie, best))),
    );
    rows.push(("checked", checking(task, best)));
    rows.extend(doubt(task, report).map(|doubt| ("warning", doubt)));
    rows.push(("trials", trials(report)));
    let may_pass = [Status::BuildFailed, Status::RunFailed, Status::Timeout];
    if may_pass
        .iter()
        .any(|status| report.statuses.contains_key(status))
    {
        rows.push((
            "failures",
            "stay stored; if the machine was at fault, --retry-failed tries them again".into(),
        ));
    }
    rows.push(("next", next_command(task, flags, best)));
    format!(
        "{}\n{}",
        task.title(),
        table(
            rows.into_iter()
                .map(|(label, text)| [format!("  {label}"), text])
        )
    )
}

fn against_baseline(task: &Task, report: &Report, best: &Trial) -> Vec<(&'static str, String)> {
    let Some((speedup, time)) = report.speedup.zip(report.baseline_seconds) else {
        return Vec::new();
    };
    let name = baseline_name(&best.setting);
    let mut rows = vec![(
        "speed-up",
        format!("{speedup:.2}× over {name} ({})", seconds(time)),
    )];
    let code = task.plan.baseline().map(|baseline| baseline.hash());
    if code.is_some() && code == best.attempt.code {
        rows.push(("note", format!("the winner is {name} itself")));
    } else if speedup < CLEARLY_SLOWER && task.objective.is_time() {
        let advice = "search further, or widen any [params]";
        rows.push((
            "warning",
            format!("this winner is slower than {name}; {advice}"),
        ));
    }
    rows
}

fn checking(task: &Task, best: &Trial) -> String {
    if let Some(coverage) = &best.attempt.coverage {
        let is_measured = best.setting.evidence == Evidence::Measured;
        return at_length(coverage, if is_measured { "" } else { "in simulation " });
    }
    let text = match (&task.file.workload, best.attempt.checked) {
        (Workload::Command(_), true) => "by the `check` command",
        (Workload::Kernel(kernel), true)
            if matches!(kernel.reference, Some(spaces::Reference::Check { .. })) =>
        {
            "by your `check` function"
        }
        (_, true) => "against the reference; how closely was not stored",
        (Workload::Command(_), _) => "no: results are unchecked, since there is no `check` command",
        (Workload::Program(_), _) if !task.plan.can_run() => {
            "no: nothing ran, since there is no such GPU here; add --emulate to check the best on this processor"
        }
        (Workload::Program(_), _) => "no: the search ended before its finalists were run",
        _ => "no: results are unchecked, since there is no [kernel.reference]",
    };
    text.into()
}

/// Generated code is seldom wrong, so many such verdicts cast doubt on the check.
pub fn doubt(task: &Task, report: &Report) -> Option<String> {
    let count = |status| report.statuses.get(&status).copied().unwrap_or(0);
    let (wrong, judged) = (
        count(Status::Wrong),
        count(Status::Wrong) + count(Status::Ok),
    );
    let plain = task.plan.baseline()?.hash();
    let plain_wins = report.best.as_ref()?.attempt.code == Some(plain)
        || report
            .speedup
            .is_some_and(|speedup| speedup * CLEARLY_SLOWER < 1.0);
    let outcome = if plain_wins {
        let is_original = task.file.program().is_some_and(|it| it.loops.is_some());
        [
            ", and none beat the plain loops",
            ", and none beat the original",
        ][usize::from(is_original)]
    } else {
        ""
    };
    (wrong > 1 && (plain_wins || wrong * TRIALS_PER_WRONG >= judged)).then(|| {
        format!(
            "{wrong} of {judged} candidates were wrong{outcome}, so the check or the data may be at fault; \
             see `tune trials --status wrong`, and try other [inputs]"
        )
    })
}

/// The rows that an objective other than time adds.
pub fn goals(objective: &Objective, report: &Report, best: &Trial) -> Vec<(&'static str, String)> {
    let point = |trial: &Trial| {
        Some((
            "front",
            format!(
                "{}: {}",
                objective.describe(&trial.attempt)?,
                config_text(trial)
            ),
        ))
    };
    let own = objective
        .describe(&best.attempt)
        .map(|values| ("objective", values));
    own.into_iter()
        .chain(report.pareto.iter().filter_map(point))
        .collect()
}

pub fn trials(report: &Report) -> String {
    format!(
        "{} new, {} reused ({})",
        report.evaluated,
        report.reused,
        statuses(report)
    )
}

/// Why there is no winner.
pub fn failure(report: &Report) -> String {
    let Some(last) = &report.last_failure else {
        return "no trial finished in the time allowed; give a longer --time".into();
    };
    let early = if report.ending == Ending::Failures {
        ", so the search stopped early"
    } else {
        ""
    };
    let all_wrong =
        report.statuses.keys().eq([&Status::Wrong]) && report.statuses[&Status::Wrong] > 1;
    let doubt = if all_wrong {
        "\nSince all are wrong, suspect what they share, such as the reference or the tolerance (--tolerance)."
    } else {
        ""
    };
    let stored = if report.reused > 0 && !report.statuses.keys().eq([&Status::Wrong]) {
        "\nEarlier failures stay stored; if the machine was at fault, --retry-failed tries them again."
    } else {
        ""
    };
    format!(
        "no configuration worked ({}){early}. The last was {}:\n{}{doubt}{stored}",
        statuses(report),
        config_text(last),
        last.attempt.log.as_deref().unwrap_or_default()
    )
}

fn time(report: &Report, best: &Trial) -> String {
    let time = best.attempt.seconds.map(seconds).unwrap_or_default();
    let evidence = best.setting.evidence;
    let rounds = counted(
        best.final_samples.as_ref().map_or(0, Vec::len),
        "fresh round",
    );
    match best.attempt.interval {
        _ if evidence == Evidence::Estimated => {
            format!("{time}, estimated by a model: nothing was timed on the target")
        }
        _ if evidence == Evidence::Synthesized => {
            format!("{time}, synthesized: from the vendor tool's report, not timed on the target")
        }
        Some((low, high)) if report.retimed => {
            format!(
                "{time}, {evidence} (95% interval {} to {}, {rounds})",
                seconds(low),
                seconds(high)
            )
        }
        _ if report.retimed => format!("{time}, {evidence} ({rounds})"),
        _ => format!("{time}, {evidence} (provisional: the leaders were not timed again)"),
    }
}

/// The cells of the largest array that the program assigns, times its steps.
fn cells(program: &Program) -> f64 {
    let assigned = program
        .arrays
        .iter()
        .filter(|array| matches!(array.role, Role::Output | Role::Field { .. }));
    let each_step = assigned
        .map(|array| array.shape.iter().product::<usize>())
        .max();
    match each_step {
        Some(cells) => cells as f64 * program.steps.unwrap_or(1) as f64,
        None => {
            let recordings = program
                .arrays
                .iter()
                .filter(|array| array.role != Role::Input);
            recordings
                .map(|array| array.shape.iter().product::<usize>())
                .max()
                .unwrap_or(0) as f64
        }
    }
}

fn differences(tie: &Trial, best: &Trial) -> String {
    let mut tie = tie.clone();
    tie.attempt
        .config
        .retain(|knob, value| best.attempt.config.get(knob) != Some(value));
    format!(
        "{} ({})",
        config_text(&tie),
        tie.attempt.seconds.map(seconds).unwrap_or_default()
    )
}

fn statuses(report: &Report) -> String {
    report
        .statuses
        .iter()
        .map(|(status, count)| format!("{count} {status}"))
        .collect::<Vec<_>>()
        .join(", ")
}

fn next_command(task: &Task, flags: &Common, best: &Trial) -> String {
    let space = flags.space.as_deref().unwrap_or(&task.file.path);
    let mut command = format!(
        "tune export --space {}",
        shell_word(&space.to_string_lossy())
    );
    command.extend(flags.set.iter().map(|size| match size.split_once('=') {
        Some((name, value)) => format!(" --set {}={}", shell_word(name), shell_word(value)),
        None => format!(" --set {}", shell_word(size)),
    }));
    command.extend(
        flags
            .backend
            .iter()
            .map(|_| format!(" --backend {}", task.backend)),
    );
    command.extend(flags.emulate.then_some(" --emulate"));
    command.extend(flags.cold.then_some(" --cold"));
    for (flag, value) in [("device", &flags.device), ("arch", &flags.arch)] {
        command.extend(
            value
                .iter()
                .map(|value| format!(" --{flag} {}", shell_word(value))),
        );
    }
    command.extend(flags.ranks.map(|ranks| format!(" --ranks {ranks}")));
    command.extend(
        flags
            .tolerance
            .map(|tolerance| format!(" --tolerance {tolerance:e}")),
    );
    if task.objective.fact().is_some() {
        command += &format!(" --config {}", shell_word(&config_text(best)));
    }
    if flags.db.as_os_str() != "tune.db" {
        command += &format!(" --db {}", shell_word(&flags.db.to_string_lossy()));
    }
    format!("{command} --out {}", task.file.name)
}

//! What the page says of one problem on one device.

use maud::{Markup, html};
use results::{Evidence, Overview, Placing, Store, Trial};

use super::chart::{Axis, BEST, Mark, PLAIN, Spot, chart, number};
use super::roofline::{Machine, roofline};
use super::survey::{Point, Survey};
use super::{clip, clip_to, knobs};
use crate::error::Result;
use crate::output::{assignments, counted, seconds};
use crate::search::config_of;
use crate::stored::{config_text, standing};
use crate::stored_problem::Context;

/// A chart has no room for more.
const MOST_DOTS: usize = 1200;
const MOST_ROWS: usize = 20;
const LONGEST_LOG: usize = 2000;
/// The letters of all source files together.
const LONGEST_SOURCE: usize = 150_000;

/// An objective, and the sign that makes lower better.
type Goal<'a> = (&'a str, f64);

pub fn section(store: &Store, row: &Overview, machine: &mut Machine) -> Result<Markup> {
    let setting = &row.setting;
    let goals = setting
        .facts
        .get("objective")
        .and_then(|text| two_goals(text));
    let survey = Survey::of(store, row, goals.map(|goals| goals.map(|goal| goal.0)))?;
    let factors = knobs::factors(&survey);
    let winner = row.winner.map(|id| store.trial(id)).transpose()?;
    let is_retimed = winner
        .as_ref()
        .is_some_and(|winner| winner.final_samples.is_some());
    let time_title = format!("time, {}", setting.evidence);
    let (mut headline, mut roof, mut code) = (None, None, None);
    if let Some(winner) = &winner {
        let (baseline, placings) = store.final_won_by(winner.id)?;
        let context = Context::of_trial(store, winner).unwrap_or_default();
        let file = context.as_ref().and_then(|context| context.file().ok());
        let left_out = |why| html! { p .note { "Left out: " (why) "." } };
        headline = Some(verdict(
            store,
            winner,
            baseline,
            &placings,
            context.as_ref(),
        )?);
        roof = Some(roofline(winner, file.as_ref(), baseline, machine).unwrap_or_else(left_out));
        code = Some(source(store, winner)?);
    }
    let card = |title: &str, body: Markup| html! { div .card { h2 { (title) } (body) } };
    Ok(html! {
        section id={ "problem-" (row.id) } {
            h1 { (clip(&setting.name)) " " small { (clip(&assignments(&setting.sizes))) } }
            p .subtitle {
                (clip(&setting.backend)) " · " (clip(&setting.device)) " · " (counted(survey.count, "trial")) " in " (counted(survey.runs(), "run"))
                @if row.stale { " · stale: the toolchain or the program has changed since" }
            }
            (headline.unwrap_or_else(|| card("No winner", html! { p { "No trial has worked." } })))
            div .grid {
                @if !survey.points.is_empty() {
                    (card("Progress", progress(&survey, &time_title, is_retimed)))
                    (card("Spread of results", spread(&survey.points, &time_title)))
                }
                @if !factors.is_empty() { (card("Which knobs mattered", knobs::importance(&factors))) }
                @if factors.len() > 1 { (card("Heat map", knobs::heat_map(&factors, &survey))) }
                @if let Some(goals) = goals.filter(|_| !survey.figures.is_empty()) { (card("Pareto front", pareto(store, &survey, goals)?)) }
                @if let Some(roof) = roof { (card("Roofline", roof)) }
                (card("Failures", failures(store, &survey)?))
            }
            @if let Some(code) = code { (card("The winning source", code)) }
        }
    })
}

/// From text such as "minimize seconds; maximize rate; require x < 1".
fn two_goals(objective: &str) -> Option<[Goal<'_>; 2]> {
    let goals = objective
        .split("; ")
        .filter_map(|part| match part.split_once(' ')? {
            ("minimize", goal) => Some((goal, 1.0)),
            ("maximize", goal) => Some((goal, -1.0)),
            _ => None,
        });
    Vec::from_iter(goals).try_into().ok()
}

fn verdict(
    store: &Store,
    winner: &Trial,
    baseline: Option<f64>,
    placings: &[Placing],
    context: Option<&Context>,
) -> Result<Markup> {
    let (attempt, evidence) = (&winner.attempt, winner.setting.evidence);
    let tied = placings.iter().filter(|placing| placing.tied);
    let ties = tied
        .map(|placing| store.trial(placing.trial))
        .collect::<Result<Vec<_>, _>>()?;
    let config = config_of(&attempt.config).unwrap_or_default();
    let task = context
        .and_then(|context| context.task().ok())
        .filter(|task| task.file.program().is_some());
    let explanation = task.and_then(|task| task.plan.explain(&config).ok());
    Ok(html! {
        div .card .winner {
            div {
                h2 { "Winner" }
                p .figure { (attempt.seconds.map_or("-".into(), seconds)) " " small { (clip(&standing(winner))) } }
                p {
                    @match (evidence, attempt.interval) {
                        (Evidence::Estimated, _) => "A model's estimate: nothing was timed on the target.",
                        (Evidence::Synthesized, _) => "From the vendor tool's report: nothing was timed on the target.",
                        (_, Some((low, high))) => { "95% interval " (seconds(low)) " to " (seconds(high)) ", from " (counted(winner.final_samples.as_ref().map_or(0, Vec::len), "fresh round")) "." },
                        _ => "It has no interval, since the leaders were not timed again.",
                    }
                }
                @if let Some((baseline, time)) = baseline.zip(attempt.seconds) {
                    p { strong { (format!("{:.2}×", baseline / time)) } " the speed of " (crate::stored::baseline_name(&winner.setting)) " (" (seconds(baseline)) ")." }
                }
                @if !ties.is_empty() {
                    details {
                        summary { "Tied with " (counted(ties.len(), "other")) }
                        @for tie in &ties { p { code { (clip_to(&config_text(tie), LONGEST_LOG)) } " " (tie.attempt.seconds.map(seconds).unwrap_or_default()) } }
                    }
                }
            }
            div {
                p .chips { @for (knob, value) in &config.0 {
                    code { (clip(knob)) "=" strong { (clip(&value.as_text().map_or_else(|| value.to_string(), String::from))) } } " "
                } }
                @if let Some(text) = explanation { details { summary { "What it does" } pre { (clip_to(&text, 10 * LONGEST_LOG)) } } }
                details {
                    summary { "Metrics and toolchain" }
                    table {
                        @for (name, value) in &attempt.metrics { tr { td { (clip(name)) } td { (number(*value)) } } }
                        @for (name, text) in &winner.setting.facts { tr { td { (clip(name)) } td { (clip_to(text, LONGEST_LOG)) } } }
                    }
                }
            }
        }
    })
}

/// Evenly many of them, at most as many as a chart holds.
fn thinned<T>(all: &[T]) -> impl Iterator<Item = &T> {
    all.iter().step_by(all.len().div_ceil(MOST_DOTS).max(1))
}

fn progress(survey: &Survey, time_title: &str, is_retimed: bool) -> Markup {
    // Imported trials were all stored at once, so their clock says nothing.
    let (title, unit) = match survey.elapsed() {
        total if total < 1.0 || total < 5e-4 * survey.count as f64 => ("trials", None),
        ..300.0 => ("seconds of searching", Some(1.0)),
        ..10_800.0 => ("minutes of searching", Some(60.0)),
        _ => ("hours of searching", Some(3600.0)),
    };
    let spot = |point: &Point| {
        (
            unit.map_or(point.number as f64, |unit| point.elapsed / unit),
            point.seconds,
        )
    };
    let end = unit.map_or(survey.count as f64, |unit| survey.elapsed() / unit);
    let mut records: Vec<Spot> = Vec::new();
    for point in &survey.points {
        if records.last().is_none_or(|record| point.seconds < record.1) {
            records.push(spot(point));
        }
    }
    let last = records[records.len() - 1];
    let mut stairs = vec![records[0]];
    for &(x, y) in thinned(&records).chain([&last, &(end, last.1)]) {
        stairs.extend([(x, stairs[stairs.len() - 1].1), (x, y)]);
    }
    let dots: Vec<Spot> = thinned(&survey.points).map(spot).collect();
    let y = Axis::log(
        time_title,
        dots.iter().chain(&stairs).map(|spot| spot.1),
        seconds,
    );
    let shown = dots.len();
    html! {
        (chart(Axis::linear(title, [0.0, end], number), y, &[Mark::Dots(dots, PLAIN, 3, 0.5), Mark::Line(stairs, BEST)]))
        p .note {
            "A dot is a trial that worked, and the line is the least time so far."
            @if is_retimed { " The winner comes from timing the leaders again, so a lucky dot may be faster." }
            @if shown < survey.points.len() { " " (shown) " of " (survey.points.len()) " are drawn." }
        }
    }
}

fn spread(points: &[Point], time_title: &str) -> Markup {
    let mut times: Vec<f64> = points.iter().map(|point| point.seconds).collect();
    times.sort_unstable_by(f64::total_cmp);
    let (least, most) = (times[0], times[times.len() - 1]);
    let bins = (2 * times.len().isqrt()).clamp(6, 48);
    let ratio = (most / least).max(1.05) * 1.0001;
    let edge = |bin: usize| least * ratio.powf(bin as f64 / bins as f64);
    let below = |limit: f64| times.partition_point(|time| *time < limit);
    let bars: Vec<[Spot; 2]> = (0..bins)
        .map(|bin| {
            [
                (edge(bin), 0.0),
                (
                    edge(bin + 1),
                    (below(edge(bin + 1)) - below(edge(bin))) as f64,
                ),
            ]
        })
        .filter(|bar| bar[1].1 > 0.0)
        .collect();
    let whole = |count: f64| {
        if count.fract() == 0.0 {
            number(count)
        } else {
            String::new()
        }
    };
    let y = Axis::linear("trials", bars.iter().flatten().map(|spot| spot.1), whole);
    html! {
        (chart(Axis::log(time_title, [least, edge(bins)], seconds), y, &[Mark::Bars(bars)]))
        p .note {
            "The median takes " (format!("{:.2}×", times[times.len() / 2] / least)) " the least time, and the slowest " (format!("{:.2}×", most / least)) ". "
            "Within 5% of the least: " (counted(below(1.05 * least), "trial")) "."
        }
    }
}

fn pareto(store: &Store, survey: &Survey, goals: [Goal; 2]) -> Result<Markup> {
    let cost = |figures: &[f64; 2], goal: usize| figures[goal] * goals[goal].1;
    let mut front = survey.figures.clone();
    front.sort_by(|(_, a), (_, b)| {
        cost(a, 0)
            .total_cmp(&cost(b, 0))
            .then(cost(a, 1).total_cmp(&cost(b, 1)))
    });
    front.dedup_by(|later, kept| cost(&later.1, 1) >= cost(&kept.1, 1));
    let spots =
        |trials| Vec::from_iter(thinned(trials).map(|(_, [x, y]): &(i64, [f64; 2])| (*x, *y)));
    let (all, best) = (spots(&survey.figures), spots(&front));
    let axis = |goal: usize| {
        let title = format!(
            "{} ({} is better)",
            clip_to(goals[goal].0, 24),
            if goals[goal].1 > 0.0 { "less" } else { "more" }
        );
        Axis::linear(
            &title,
            all.iter().chain(&best).map(|spot| [spot.0, spot.1][goal]),
            number,
        )
    };
    let (x, y) = (axis(0), axis(1));
    let listed = front.iter().step_by(front.len().div_ceil(MOST_ROWS));
    Ok(html! {
        (chart(x, y, &[Mark::Dots(all, PLAIN, 3, 0.5), Mark::Line(best.clone(), BEST), Mark::Dots(best, BEST, 4, 1.0)]))
        details {
            summary { "On the front: " (counted(front.len(), "trial")) " that no other beats in both" }
            table {
                tr { @for goal in goals { th .number { (clip(goal.0)) } } th { "config" } }
                @for (id, figures) in listed {
                    tr { @for figure in figures { td .number { (number(*figure)) } } td { code { (clip_to(&config_text(&store.trial(*id)?), LONGEST_LOG)) } } }
                }
            }
        }
    })
}

fn failures(store: &Store, survey: &Survey) -> Result<Markup> {
    let mut causes: Vec<_> = survey.causes.iter().collect();
    causes.sort_by_key(|(_, cause)| std::cmp::Reverse(cause.count));
    let rest: usize = causes
        .iter()
        .skip(MOST_ROWS)
        .map(|(_, cause)| cause.count)
        .sum();
    Ok(html! {
        @if causes.is_empty() { p { "No trial failed." } } @else {
            table {
                tr { th .number { "trials" } th { "status" } th { "cause" } }
                @for ((status, gist), cause) in causes.iter().take(MOST_ROWS) {
                    @let example = store.trial(cause.example)?;
                    tr {
                        td .number { (cause.count) }
                        td { (status) }
                        td { details {
                            summary { (gist) }
                            p { "For example " code { (clip_to(&config_text(&example), LONGEST_LOG)) } }
                            pre { (clip_to(example.attempt.log.as_deref().unwrap_or_default(), LONGEST_LOG)) }
                        } }
                    }
                }
            }
            @if rest > 0 { p .note { "And " (counted(rest, "trial")) " of rarer causes." } }
        }
    })
}

fn source(store: &Store, winner: &Trial) -> Result<Markup> {
    let mut files = store.source(winner.id)?;
    // The runtime's headers are the same for every kernel. A user's own kernel has only its macros and its call.
    let is_ours = |(name, _): &(String, String)| name.starts_with("tune-");
    if !files.iter().all(is_ours) {
        files.retain(|file| !is_ours(file));
    }
    files.sort_by_key(|(_, text)| std::cmp::Reverse(text.len()));
    let share = LONGEST_SOURCE / files.len().max(1);
    let space = store.space_text(winner.id)?;
    Ok(html! {
        @if files.is_empty() { p .note { "None is stored: the trial was imported, or its search did not finish." } }
        @for (place, (name, text)) in files.iter().enumerate() {
            details open[place == 0] { summary { (clip(name)) } pre { (clip_to(text, share)) } }
        }
        @if !space.is_empty() { details { summary { "The space file" } pre { (clip_to(&space, LONGEST_SOURCE / 4)) } } }
    })
}

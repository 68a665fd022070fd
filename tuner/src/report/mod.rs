//! The page that `tune report` writes. It needs no other file, and no network.

mod chart;
mod knobs;
mod roofline;
mod section;
mod survey;
mod work;

use maud::{DOCTYPE, Markup, PreEscaped, html};
use results::key::PROGRAM;
use results::{Overview, Store};

use self::roofline::Machine;
pub use self::work::Work;
use crate::error::Result;
use crate::output::{assignments, counted, diagnose, seconds};
use crate::stored::objective;

/// Once the sections have this many bytes, further problems are only listed.
const SECTION_BYTES: usize = 2_500_000;
const MOST_LISTED: usize = 1000;
/// Whatever text got into the page, it could load nothing.
const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:";

/// The page, and how many problems it has a section on. The most recently tuned come first.
pub fn page(store: &Store, mut settings: Vec<Overview>) -> Result<(String, usize)> {
    settings.sort_by_key(|row| (row.stale, std::cmp::Reverse(row.last_used)));
    let (mut sections, mut bytes, mut machine) = (Vec::new(), 0, Machine::default());
    for row in &settings {
        // Stale results matter only where the latest have no winner.
        let is_replaced = |other: &Overview| {
            let (a, b) = (&other.setting, &row.setting);
            other.last_used > row.last_used
                && other.winner.is_some()
                && (a.file == b.file || a.facts.get(PROGRAM) == b.facts.get(PROGRAM))
                && (&a.name, &a.sizes, &a.backend, &a.device, a.evidence)
                    == (&b.name, &b.sizes, &b.backend, &b.device, b.evidence)
        };
        if bytes > SECTION_BYTES {
            diagnose(
                "note: the page is full, so older problems are only listed; choose one with its name, --set or --device",
            );
            break;
        } else if !(row.stale && settings.iter().any(is_replaced)) {
            let section = section::section(store, row, &mut machine)?;
            bytes += section.0.len();
            sections.push((row.id, section));
        }
    }
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                link rel="icon" href="data:,";
                title { "tune report: " (settings[0].setting.name) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                @if settings.len() > 1 { (index(&settings, &sections)) }
                @for (_, section) in &sections { (section) }
                footer { "Written by tune " (env!("CARGO_PKG_VERSION")) "." }
                script { (PreEscaped(include_str!("page.js"))) }
            }
        }
    };
    Ok((page.0, sections.len()))
}

fn index(settings: &[Overview], sections: &[(i64, Markup)]) -> Markup {
    html! {
        nav .card {
            h2 { "Problems" }
            table {
                tr { th { "name" } th { "sizes" } th { "backend" } th { "device" } th .number { "trials" } th .number { "best" } th { "evidence" } }
                @for row in settings.iter().take(MOST_LISTED) {
                    @let setting = &row.setting;
                    tr {
                        td {
                            @if sections.iter().any(|(id, _)| *id == row.id) { a href={ "#problem-" (row.id) } { (clip(&setting.name)) } }
                            @else { (clip(&setting.name)) }
                        }
                        td { (clip(&assignments(&setting.sizes))) }
                        td { (clip(&setting.backend)) }
                        td { (clip(&setting.device)) }
                        td .number { (row.trials) }
                        td .number { (row.seconds.map_or("-".into(), seconds)) }
                        td { (setting.evidence) @if row.stale { ", stale" } (clip(&objective(setting))) }
                    }
                }
            }
            @if settings.len() > MOST_LISTED { p .note { (counted(settings.len() - MOST_LISTED, "older problem")) " left out." } }
        }
    }
}

/// A label, which imported data may make as long as it likes.
fn clip(text: &str) -> String {
    clip_to(text, 120)
}

fn clip_to(text: &str, letters: usize) -> String {
    match text.char_indices().nth(letters) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

//! Charts as inline SVG. Their colours are only names, which the page's style sheet replaces.

use std::ops::Range;

use maud::{Markup, PreEscaped, html};
use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, ValueFormatter};
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

pub const INK: RGBColor = RGBColor(0x11, 0x11, 0x11);
const GRID: RGBColor = RGBColor(0xdd, 0xdd, 0xdd);
pub const PLAIN: RGBColor = RGBColor(0x33, 0x77, 0xcc);
pub const BEST: RGBColor = RGBColor(0xdd, 0x55, 0x00);
pub const FAINT: RGBColor = RGBColor(0x88, 0x88, 0x88);

const SIZE: (u32, u32) = (560, 300);
/// The share of an axis that stays free at each end.
const MARGIN: f64 = 0.06;
const MOST_TICKS: usize = 7;

pub type Spot = (f64, f64);

pub enum Mark {
    /// With their radius and opacity.
    Dots(Vec<Spot>, RGBColor, i32, f64),
    Line(Vec<Spot>, RGBColor),
    /// By opposite corners.
    Bars(Vec<[Spot; 2]>),
    /// With the side of the text that is at the spot.
    Label(Spot, String, RGBColor, HPos),
}

#[derive(Clone)]
pub struct Axis {
    title: String,
    /// As logarithms, on such an axis.
    span: Range<f64>,
    is_log: bool,
    spell: fn(f64) -> String,
}

impl Axis {
    /// Holds these positive values.
    pub fn log(
        title: &str,
        values: impl IntoIterator<Item = f64>,
        spell: fn(f64) -> String,
    ) -> Self {
        Self {
            is_log: true,
            ..Self::linear(title, values.into_iter().map(f64::log10), spell)
        }
    }

    pub fn linear(
        title: &str,
        values: impl IntoIterator<Item = f64>,
        spell: fn(f64) -> String,
    ) -> Self {
        let ends = (f64::INFINITY, f64::NEG_INFINITY);
        let (low, high) = values
            .into_iter()
            .fold(ends, |(low, high), value| (value.min(low), value.max(high)));
        let width = if high - low > 1e-9 * high.abs() {
            high - low
        } else {
            high.abs().max(1.0) / 4.0
        };
        let start = if low == 0.0 && high > 0.0 {
            0.0
        } else {
            low - MARGIN * width
        };
        Self {
            title: title.into(),
            span: start..high + MARGIN * width,
            is_log: false,
            spell,
        }
    }
}

impl Ranged for Axis {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, limits: (i32, i32)) -> i32 {
        RangedCoordf64::from(self.span.clone())
            .map(&if self.is_log { value.log10() } else { *value }, limits)
    }

    /// Round numbers, however few or many decades there are.
    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        let range = self.range();
        if hint.max_num_points() == 0 || !(range.end - range.start).is_finite() {
            return Vec::new();
        } else if !self.is_log || self.span.end - self.span.start < 0.8 {
            return RangedCoordf64::from(range).key_points(MOST_TICKS);
        }
        let ticks = |steps: &[f64]| -> Vec<f64> {
            let decades = self.span.start.floor() as i32..=self.span.end.ceil() as i32;
            let all =
                decades.flat_map(|decade| steps.iter().map(move |step| step * 10_f64.powi(decade)));
            all.filter(|tick| range.contains(tick)).collect()
        };
        let choices = [ticks(&[1.0, 2.0, 5.0]), ticks(&[1.0, 3.0])];
        choices
            .into_iter()
            .find(|ticks| ticks.len() <= MOST_TICKS)
            .unwrap_or_else(|| {
                let decades = ticks(&[1.0]);
                decades
                    .iter()
                    .copied()
                    .step_by(decades.len().div_ceil(MOST_TICKS).max(1))
                    .collect()
            })
    }

    fn range(&self) -> Range<f64> {
        match self.is_log {
            true => 10_f64.powf(self.span.start)..10_f64.powf(self.span.end),
            false => self.span.clone(),
        }
    }
}

impl ValueFormatter<f64> for Axis {
    fn format_ext(&self, value: &f64) -> String {
        (self.spell)(*value)
    }
}

/// Four digits at most, and no zeros at the end.
pub fn number(value: f64) -> String {
    let rounded: f64 = format!("{value:.3e}").parse().unwrap_or(value);
    match rounded.abs() {
        size if size == 0.0 || (1e-3..1e7).contains(&size) => format!("{}", rounded + 0.0),
        _ => format!("{rounded:e}"),
    }
}

pub fn chart(x: Axis, y: Axis, marks: &[Mark]) -> Markup {
    let about = format!("{} against {}", y.title, x.title);
    let mut svg = String::new();
    match draw(&mut svg, x, y, marks) {
        // The library escapes the text that it draws.
        Ok(()) => html! { div .chart role="img" aria-label=(about) { (PreEscaped(svg)) } },
        Err(cause) => html! { p .note { "This chart could not be drawn: " (cause) } },
    }
}

fn draw(
    svg: &mut String,
    x: Axis,
    y: Axis,
    marks: &[Mark],
) -> Result<(), Box<dyn std::error::Error>> {
    let area = SVGBackend::with_string(svg, SIZE).into_drawing_area();
    let font = |colour| ("sans-serif", 15).into_font().color(colour);
    let titles = (x.title.clone(), y.title.clone());
    let mut chart = ChartBuilder::on(&area)
        .margin(6)
        .margin_right(18)
        .x_label_area_size(42)
        .y_label_area_size(76)
        .build_cartesian_2d(x, y)?;
    chart
        .configure_mesh()
        .max_light_lines(0)
        .bold_line_style(GRID)
        .axis_style(FAINT)
        .label_style(font(&INK))
        .axis_desc_style(font(&INK))
        .x_desc(titles.0)
        .y_desc(titles.1)
        .draw()?;
    for mark in marks {
        match mark {
            Mark::Dots(spots, colour, radius, opacity) => chart.draw_series(
                spots
                    .iter()
                    .map(|spot| Circle::new(*spot, *radius, colour.mix(*opacity).filled())),
            )?,
            Mark::Line(spots, colour) => chart.draw_series(LineSeries::new(
                spots.iter().copied(),
                colour.stroke_width(2),
            ))?,
            Mark::Bars(bars) => chart.draw_series(bars.iter().map(|corners| {
                let mut bar = Rectangle::new(*corners, PLAIN.filled());
                bar.set_margin(0, 0, 0, 1);
                bar
            }))?,
            Mark::Label(spot, text, colour, side) => {
                let offset = if matches!(side, HPos::Left) {
                    (9, 0)
                } else {
                    (-9, 0)
                };
                let style = font(colour).pos(Pos::new(*side, VPos::Center));
                chart.draw_series([
                    EmptyElement::at(*spot) + Text::new(text.clone(), offset, style)
                ])?
            }
        };
    }
    Ok(area.present()?)
}

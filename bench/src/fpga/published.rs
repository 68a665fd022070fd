//! The tiles, unrolling and transfers of the twelve designs in github.com/UCLA-VAST/Prometheus, under
//! `evaluation/rtl/rtl_prometheus`, as our model takes them. Most words hold 16 floats.

use codegen::targets::hls::model::Activity::{Sequence, Together};
use codegen::targets::hls::model::Operator::{AddF32, MultiplyF32};
use codegen::targets::hls::model::{Activity, MEMORY_LATENCY, Operator, Pipeline};

/// The clock that they were synthesised for.
pub const MEGAHERTZ: f64 = 220.0;
/// How far the model may be from a report.
const TOLERANCE: f64 = 0.25;

pub struct Design {
    pub name: &'static str,
    /// Whether the model's constants were fixed before its report was seen.
    pub is_blind: bool,
    describe: fn() -> Activity,
    /// The worst latency and the DSPs in its `csynth.xml`.
    pub reported: [f64; 2],
}

const fn design(
    name: &'static str,
    is_blind: bool,
    describe: fn() -> Activity,
    reported: [f64; 2],
) -> Design {
    Design {
        name,
        is_blind,
        describe,
        reported,
    }
}

pub const DESIGNS: [Design; 12] = [
    design("gemm", false, gemm, [22_516.0, 4814.0]),
    design("gemver", false, gemver, [31_112.0, 4722.0]),
    design("trmm", false, trmm, [13_817.0, 8536.0]),
    design("2mm", true, two_mm, [35_064.0, 6462.0]),
    design("3mm", true, three_mm, [34_940.0, 7575.0]),
    design("atax", true, atax, [42_346.0, 2410.0]),
    design("bicg", true, bicg, [11_324.0, 1958.0]),
    design("gesummv", true, gesummv, [5066.0, 1280.0]),
    design("mvt", true, mvt, [12_091.0, 2055.0]),
    design("symm", true, symm, [33_142.0, 7075.0]),
    design("syr2k", true, syr2k, [50_330.0, 7710.0]),
    design("syrk", true, syrk, [15_954.0, 8000.0]),
];

impl Design {
    /// Cycles and DSPs, as for one pass of our own.
    pub fn rated(&self) -> [f64; 2] {
        let activity = (self.describe)();
        [
            activity.cycles() + 2.0 * MEMORY_LATENCY,
            activity.logic().dsp,
        ]
    }

    pub fn is_close(&self) -> bool {
        let mut pairs = self.rated().into_iter().zip(self.reported);
        pairs.all(|(rated, reported)| (rated / reported - 1.0).abs() <= TOLERANCE)
    }
}

/// `cells` totals in registers, each of which gains `terms` products in every trip. `scaled` of
/// the factors are first multiplied by a constant.
fn reduction(trips: f64, cells: f64, terms: f64, scaled: f64) -> Activity {
    let products = if scaled > 0.0 { 2.0 } else { 1.0 };
    Activity::Pipeline(Pipeline {
        trips,
        interval: AddF32.recurrence(MEGAHERTZ),
        depth: products * MultiplyF32.latency(MEGAHERTZ)
            + AddF32.tree(terms, MEGAHERTZ)
            + AddF32.latency(MEGAHERTZ),
        operations: vec![
            (MultiplyF32, cells * terms + scaled),
            (AddF32, cells * terms),
        ],
    })
}

/// Unrolled code with no loop. Updates that depend on one another take turns on the same operators.
fn updates(count: f64, cells: f64, operators: &[Operator]) -> Activity {
    Activity::Pipeline(Pipeline {
        trips: count,
        interval: 1.0,
        depth: count
            * operators
                .iter()
                .map(|operator| operator.latency(MEGAHERTZ))
                .sum::<f64>(),
        operations: operators
            .iter()
            .map(|operator| (*operator, cells))
            .collect(),
    })
}

fn tiles(trips: f64, stages: Vec<Activity>) -> Activity {
    Activity::Tiles {
        trips,
        in_flight: stages.len(),
        stages,
    }
}

fn words(count: f64) -> Activity {
    Activity::transfer(count)
}

/// A task that first loads so many words.
fn after(loaded: f64, task: Activity) -> Activity {
    Sequence(vec![words(loaded), task])
}

/// Tiles that each load, add up and store.
fn sums(trips: f64, loaded: f64, work: Activity, stored: f64) -> Activity {
    tiles(trips, vec![words(loaded), work, words(stored)])
}

/// Panels that each load something, and then go through tiles.
fn panels(trips: f64, loaded: f64, each: Activity) -> Activity {
    tiles(trips, vec![words(loaded), each])
}

/// A reduction whose totals start as `beta` times what was loaded.
fn scaled_first(cells: f64, reduction: Activity) -> Activity {
    Sequence(vec![updates(1.0, cells, &[MultiplyF32]), reduction])
}

/// 200 x 224 x 240, unrolled 40 x 16 x 3. A comes for each tile of i, and B and C for each of j.
fn gemm() -> Activity {
    let product = scaled_first(640.0, reduction(80.0, 640.0, 3.0, 120.0));
    panels(5.0, 600.0, sums(14.0, 240.0, product, 40.0))
}

/// 400 x 400: an update unrolled 40 x 16, whose result streams to products unrolled 16 x 1 and 40 x 20.
fn gemver() -> Activity {
    let column = sums(
        10.0,
        40.0,
        updates(2.0, 640.0, &[MultiplyF32, AddF32]),
        40.0,
    );
    let update = after(25.0, panels(25.0, 1.0, column));
    let first = Sequence(vec![
        reduction(400.0, 16.0, 1.0, 1.0),
        updates(1.0, 16.0, &[AddF32]),
    ]);
    let first = after(25.0, sums(25.0, 400.0, first, 1.0));
    let second = sums(10.0, 5.0, reduction(20.0, 40.0, 20.0, 20.0), 5.0);
    Sequence(vec![Together(vec![update, first, words(10_000.0)]), second])
}

/// 200 x 240 x 200, unrolled 50 x 16 x 5. A comes once, and the old B for each tile of j.
fn trmm() -> Activity {
    let product = Sequence(vec![
        reduction(40.0, 800.0, 5.0, 0.0),
        updates(1.0, 800.0, &[MultiplyF32]),
    ]);
    after(2600.0, panels(15.0, 200.0, sums(4.0, 50.0, product, 50.0)))
}

/// Unrolled 10 x 32 x 5 and 10 x 32 x 6. The first of the second product's seven panels keeps pace with the first product.
fn two_mm() -> Activity {
    let first = tiles(6.0, vec![reduction(42.0, 320.0, 5.0, 50.0), words(20.0)]);
    let second = sums(
        18.0,
        20.0,
        scaled_first(320.0, reduction(32.0, 320.0, 6.0, 0.0)),
        20.0,
    );
    Sequence(vec![
        after(2520.0, panels(18.0, 140.0, first)),
        panels(6.0, 384.0, second),
    ])
}

/// Two products at once, unrolled 10 x 32 x 4 and 19 x 32 x 3, and a third that follows them as in `two_mm`.
fn three_mm() -> Activity {
    let e = tiles(6.0, vec![reduction(51.0, 320.0, 4.0, 0.0), words(20.0)]);
    let f = tiles(10.0, vec![reduction(74.0, 608.0, 3.0, 0.0), words(38.0)]);
    let g = tiles(18.0, vec![reduction(32.0, 320.0, 6.0, 0.0), words(20.0)]);
    let both = vec![
        after(2448.0, panels(18.0, 130.0, e)),
        after(2660.0, panels(7.0, 444.0, f)),
    ];
    Sequence(vec![Together(both), panels(6.0, 380.0, g)])
}

/// All of A comes for a product unrolled 400 x 2, and again in panels for one unrolled 16 x 50.
fn atax() -> Activity {
    let first = sums(1.0, 10_400.0, reduction(208.0, 400.0, 2.0, 0.0), 25.0);
    let second = sums(26.0, 400.0, reduction(8.0, 16.0, 50.0, 0.0), 1.0);
    Sequence(vec![first, after(25.0, second)])
}

/// Two products at once, each with its own copy of A, unrolled 16 x 59 and 10 x 20.
fn bicg() -> Activity {
    let s = sums(25.0, 413.0, reduction(7.0, 16.0, 59.0, 0.0), 1.0);
    let q = sums(41.0, 250.0, reduction(20.0, 10.0, 20.0, 0.0), 5.0);
    Together(vec![after(26.0, s), after(25.0, q)])
}

/// Two products in step, unrolled 5 x 85 and 5 x 64.
fn gesummv() -> Activity {
    let first = sums(50.0, 80.0, reduction(3.0, 5.0, 85.0, 0.0), 5.0);
    let joining = updates(1.0, 5.0, &[MultiplyF32, MultiplyF32, AddF32]);
    let second = sums(
        50.0,
        80.0,
        Sequence(vec![reduction(4.0, 5.0, 64.0, 0.0), joining]),
        5.0,
    );
    Together(vec![after(16.0, first), after(16.0, second)])
}

/// As `bicg`, unrolled 4 x 100 and 16 x 50.
fn mvt() -> Activity {
    let first = sums(100.0, 100.0, reduction(4.0, 4.0, 100.0, 0.0), 1.0);
    let second = sums(25.0, 400.0, reduction(8.0, 16.0, 50.0, 0.0), 1.0);
    Together(vec![after(25.0, first), after(25.0, second)])
}

/// Two products in step, unrolled 20 x 16 x 4 and 20 x 16 x 5, each with all of A.
fn symm() -> Activity {
    let first = tiles(10.0, vec![reduction(52.0, 320.0, 4.0, 0.0), words(20.0)]);
    // Of four products and two sums, one of each waits for another, and takes its operator.
    let start = [MultiplyF32, MultiplyF32, MultiplyF32, AddF32];
    let second = Sequence(vec![
        updates(1.0, 320.0, &start),
        reduction(40.0, 320.0, 5.0, 80.0),
    ]);
    let second = panels(15.0, 200.0, sums(10.0, 20.0, second, 20.0));
    Together(vec![
        after(2600.0, panels(15.0, 208.0, first)),
        after(2600.0, second),
    ])
}

/// Unrolled 40 x 12 x 4, with two products in each term.
fn syr2k() -> Activity {
    let product = scaled_first(480.0, reduction(52.0, 480.0, 8.0, 96.0));
    panels(6.0, 520.0, sums(20.0, 156.0, product, 120.0))
}

/// Unrolled 60 x 8 x 8.
fn syrk() -> Activity {
    let product = scaled_first(480.0, reduction(26.0, 480.0, 8.0, 480.0));
    panels(4.0, 780.0, sums(30.0, 104.0, product, 60.0))
}

#[test]
fn the_model_is_near_the_reports() {
    let close = |is_blind: bool| {
        let designs = DESIGNS.iter().filter(|design| design.is_blind == is_blind);
        designs.filter(|design| design.is_close()).count()
    };
    assert_eq!(close(false), 3);
    assert!(close(true) >= 7, "{}", close(true));
}

/// The search's own tests take these as the figures to beat.
#[test]
fn they_are_rated_above_what_the_search_is_held_to() {
    for (name, cycles) in [
        ("gemm", 21_000.0),
        ("bicg", 10_000.0),
        ("mvt", 10_000.0),
        ("syrk", 15_000.0),
    ] {
        let design = DESIGNS.iter().find(|design| design.name == name).unwrap();
        assert!(design.rated()[0] > cycles, "{name}: {:?}", design.rated());
    }
}

//! Formulas whose answers are easy to get wrong, on every target, against values that are worked out here.

use rand::SeedableRng;
use rand::rngs::StdRng;

use crate::target::Target;

/// A result's type, its formula, and the value of each cell.
type Case = (&'static str, &'static str, fn(f64) -> f64);

/// `big` is 60,000 everywhere, `tenths` counts up in `f32`, and `gap` is 1 but for a NaN at 37.
const CELLWISE: &[Case] = &[
    ("i64", "big[i] * big[i] * i", |i| 36e8 * i),
    ("f32", "(big[i] * big[i] + i) - 3600000000", |i| i),
    ("f64", "(i * 70000) ** 2 / 2", |i| (i * 7e4).powi(2) / 2.0),
    ("i32", "big[i] * big[i] // 1000 + (i << 30 >> 30)", |i| {
        36e5 + i
    }),
    ("u8", "big[i] * big[i] * 7 + i", |i| (252e8 + i) % 256.0),
    (
        "i32",
        "floor(level[i, 0]) * 100001 + floor(level[i, 1] + i)",
        |i| 30000600.0 + i,
    ),
    ("f64", "2 ** -i", |i| 0.5_f64.powf(i)),
    ("i32", "floor(f64(tenths[i]) / 0.1)", |i| {
        (f64::from((i * 0.1) as f32) / 0.1).floor()
    }),
    ("i32", "i == 0 or big[i-1] != big[i]", |i| {
        f64::from(i == 0.0)
    }),
    ("i32", "i > 0 and big[i-1] > 0", |i| f64::from(i > 0.0)),
    ("f32", "max(gap[i], 2)", |i| {
        if i == 37.0 { f64::NAN } else { 2.0 }
    }),
    ("f32", "min(2, gap[i])", |i| {
        if i == 37.0 { f64::NAN } else { 1.0 }
    }),
    ("f32", "-inf if i % 2 else min(inf, pi)", |i| {
        if i % 2.0 == 1.0 {
            f64::NEG_INFINITY
        } else {
            std::f64::consts::PI
        }
    }),
    ("f64", "limits[i % 2]", |i| {
        if i % 2.0 == 1.0 { f64::INFINITY } else { 1.0 }
    }),
];

/// `level` is 300.1 everywhere. A running `f32` total of its column is 1% off.
const TOTALS: &[Case] = &[
    ("i64", "sum(big[k] for k in range(N))", |_| 6e4 * 1e6),
    ("f32", "sum(big[k] for k in range(N)) / N", |_| 6e4),
    ("f32", "sum(level[k, i] for k in range(N)) / N", |_| 300.1),
    (
        "f32",
        "sum(level[k, q] for k in range(N) for q in range(2)) / N",
        |_| 600.2,
    ),
    ("f32", "max(gap[k] for k in range(N))", |_| f64::NAN),
];

/// Alone, since one test of a computed float keeps a whole program from being regrouped.
const REGROUPED: &[Case] = &[("f32", "1 / ((level[i, 0] - level[i, 1]) + 1e-20)", |_| 1e20)];
const ANGLES: &[Case] = &[(
    "f32",
    "atan2(0.3 * level[i, 1] - 0.3 * level[i, 0], -1)",
    |_| std::f64::consts::PI,
)];

fn hold_to(target: &Target, cases: &[Case], length: usize, cells: usize, tolerance: f64) {
    let each = |line: &dyn Fn(usize, &Case) -> String| {
        String::from_iter(cases.iter().enumerate().map(|(n, case)| line(n, case)))
    };
    let text = format!(
        "[sizes]\nN = {length}\n[constants]\nlimits = [1, inf]\n[arrays]\n{}\
         big = 'u16[N]'\ntenths = 'f32[N]'\ngap = 'f32[N]'\nlevel = 'f32[N, 2]'\n\
         [inputs]\nbig = 60000\nlevel = 300.1\ntenths = {{ cell = 'i * 0.1' }}\ngap = {{ cell = 'nan if i == 37 else 1' }}\n\
         [program]\ncode = '''\n{}'''\n",
        each(&|n, (element, ..)| format!("r{n} = '{element}[{cells}]'\n")),
        each(&|n, (_, formula, _)| format!("r{n}[i] = {formula}\n")),
    );
    let mut subject = target.try_open(target.parse(&text).unwrap()).unwrap();
    let configs = [
        subject.config(""),
        subject.random_config(&mut StdRng::seed_from_u64(1)),
    ];
    let candidates = configs.map(|config| subject.plan.generate(&config).unwrap());
    for candidate in candidates.into_iter().chain(subject.plan.baseline()) {
        let (results, _) = subject.results(candidate).unwrap();
        for ((element, formula, right), result) in cases.iter().zip(&results) {
            for cell in 0..cells {
                let (got, want) = (result.get(cell), right(cell as f64));
                let allowed = if element.starts_with('f') {
                    tolerance * want.abs()
                } else {
                    0.0
                };
                let is_close = want.is_finite() && (got - want).abs() <= allowed;
                assert!(
                    got == want || is_close || got.is_nan() && want.is_nan(),
                    "`{formula}` at {cell} is {got}, not {want}"
                );
            }
        }
    }
}

fn gives_pythons_answers(backend: &'static str, emulate: bool) {
    let target = Target::new(backend, emulate);
    if target.is_installed() {
        hold_to(&target, CELLWISE, 100, 100, 1e-7);
        hold_to(&target, REGROUPED, 100, 100, 1e-6);
        hold_to(&target, ANGLES, 100, 100, 1e-6);
        hold_to(&target, TOTALS, 1_000_000, 2, 1e-4);
    }
}

#[test]
fn on_cpu() {
    gives_pythons_answers("cpu", false);
}

#[test]
fn on_opencl() {
    gives_pythons_answers("opencl", false);
}

#[test]
fn on_emulated_cuda() {
    gives_pythons_answers("cuda", true);
}

#[test]
fn on_simulated_hls() {
    gives_pythons_answers("hls", true);
}

#[test]
fn on_emulated_sunway() {
    gives_pythons_answers("sunway", true);
}

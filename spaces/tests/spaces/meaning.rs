//! What programs mean, against answers worked out from the manual.

use tune_spaces::program::{Expr, Program, Role, Type};
use tune_spaces::{HostArray, evaluate};

use super::{parse, program_text};

fn checked(declared: &str, settings: &str, code: &str) -> Program {
    parse(&program_text(declared, settings, code))
        .unwrap_or_else(|error| panic!("{error}"))
        .program()
        .unwrap()
        .clone()
}

/// Every array with the cells 1, 2, 3 and so on.
fn counting(program: &Program) -> Vec<HostArray> {
    let count = |mut array: HostArray| {
        (0..array.len()).for_each(|cell| array.set_integer(cell, cell as i64 + 1));
        array
    };
    program
        .arrays
        .iter()
        .map(|array| count(HostArray::zeros(array.element, array.passed_shape())))
        .collect()
}

/// The last array after a run on [`counting`] data.
fn result(declared: &str, settings: &str, code: &str) -> Vec<f64> {
    let program = checked(declared, settings, code);
    let mut arrays = counting(&program);
    evaluate(&program, &mut arrays, 0, program.steps.unwrap_or(1));
    let last = arrays.last().unwrap();
    (0..last.len()).map(|cell| last.get(cell)).collect()
}

#[track_caller]
fn gives(declared: &str, settings: &str, cases: &[(&str, &[i32])]) {
    for (code, expected) in cases {
        assert_eq!(
            result(declared, settings, code),
            expected.iter().map(|n| f64::from(*n)).collect::<Vec<_>>(),
            "{code}"
        );
    }
}

#[test]
fn boundaries() {
    let cases = [
        ("fixed", [1, 2, 10, 20, 30]),
        ("periodic", [40, 50, 10, 20, 30]),
        ("clamp", [10, 10, 10, 20, 30]),
        ("mirror", [30, 20, 10, 20, 30]),
        ("zero", [0, 0, 10, 20, 30]),
    ];
    for (boundary, expected) in cases {
        gives(
            "a: f32[N]",
            &format!("boundary = '{boundary}'"),
            &[("a[i] = 10 * a[i-2]", &expected)],
        );
    }
}

#[test]
fn a_boundary_for_each_axis_and_array() {
    let cases = [
        ("['clamp', 'periodic']", [20, 30, 10, 20, 30, 10]),
        ("['fixed', 'zero']", [1, 2, 3, 20, 30, 0]),
        ("{ a = ['zero', 'mirror'] }", [0, 0, 0, 20, 30, 20]),
        ("{ b = 'periodic' }", [1, 2, 3, 20, 30, 6]),
    ];
    for (boundary, expected) in cases {
        gives(
            "a: i32[2, 3]; b: i32[2, 3]",
            &format!("boundary = {boundary}"),
            &[("b[y, x] = 10 * a[y-1, x+1]", &expected)],
        );
    }
}

#[test]
fn computed_subscripts() {
    gives(
        "a: i32[N]; b: i32[N]",
        "",
        &[
            ("b[i] = 10 * a[a[i]]", &[20, 30, 40, 50, 5]),
            ("b[i] = 10 * a[i * i]", &[10, 20, 50, 4, 5]),
            ("b[i] = 10 * b[5 - a[i]]", &[50, 40, 30, 20, 10]),
            ("c[i] = 10 * a[i]\nb[i] = c[2 * a[i]]", &[30, 50, 3, 4, 5]),
            ("c[i] = 10 * a[i]\nb[i] = c[a[i] << 32]", &[1, 2, 3, 4, 5]),
            ("b[i] = 10 * a[a[i+1] - 1]", &[20, 30, 40, 50, 50]),
        ],
    );
}

#[test]
fn which_reads_count() {
    gives(
        "a: f32[N]; b: f32[N]",
        "",
        &[
            ("b[i] = 0 if i == 0 else a[i-1]", &[0, 1, 2, 3, 4]),
            ("b[i] = 0 if a[i] > 0 else a[i-1]", &[1, 0, 0, 0, 0]),
            ("b[i] = 0 * a[i+1]", &[0, 0, 0, 0, 5]),
            ("b[i] = 9 if N > 1 else a[i+N]", &[9; 5]),
            ("c[i] = i\nb[i] = c[i-2]", &[-2, -1, 0, 1, 2]),
            (
                "c[i] = a[i]\na[i] = 10 * a[i]\nb[i] = a[i] + c[i]",
                &[11, 22, 33, 44, 55],
            ),
        ],
    );
}

#[test]
fn arithmetic() {
    gives(
        "a: u8[N]; b: i16[N]",
        "boundary = 'clamp'",
        &[
            ("b[i] = (i - 2) // 2", &[-1, -1, 0, 0, 1]),
            ("b[i] = (i - 2) % -3", &[-2, -1, 0, -2, -1]),
            ("b[i] = (i - 2) / 2 * 3", &[-3, -1, 0, 1, 3]),
            (
                "b[i] = 2 * ((i - 2.0) % 1.5) + 10 * ((i - 2.0) // 1.5)",
                &[-18, -9, 0, 2, 11],
            ),
            ("b[i] = round(i + 0.5)", &[0, 2, 2, 4, 4]),
            ("b[i] = u8(a[i] * 100)", &[100, 200, 44, 144, 244]),
            (
                "b[i] = a[i] * 10000",
                &[10000, 20000, 30000, -25536, -15536],
            ),
            ("b[i] = a[i] * 5000000000 >> 32", &[1, 2, 3, 4, 5]),
            (
                "b[i] = -a[i] ** 2 + 2 ** 3 ** 2",
                &[511, 508, 503, 496, 487],
            ),
            (
                "b[i] = (1 < a[i] <= 3) + 10 * (i and 7) + 100 * (a[i] not in w)",
                &[100, 11, 11, 110, 10],
            ),
            ("b[i] = a[a[i] * 2 - 3]", &[1, 2, 4, 5, 5]),
        ],
    );
}

#[test]
fn reductions_and_lists() {
    gives(
        "a: i32[N]; b: i32[N]",
        "boundary = 'zero'",
        &[
            ("b[i] = sum(a[k] for k in range(i))", &[0, 1, 3, 6, 10]),
            (
                "b[i] = max(a[k] for k in range(i)) if i != 0 else -1",
                &[-1, 1, 2, 3, 4],
            ),
            (
                "b[i] = sum(w[i - k] * a[k] for k in range(max(0, i - 2), i + 1))",
                &[2, 7, 17, 27, 37],
            ),
            (
                "b[i] = sum(w[i - k] if 0 <= i - k < 3 else 0 for k in range(N))",
                &[2, 5, 10, 10, 10],
            ),
            (
                "b[i] = w[abs(i - 2)] + w[a[i] & 1] + sum(w) + len(w)",
                &[21, 18, 18, 18, 21],
            ),
            (
                "b[a] = sum(a[a] for a in range(2)) + a[a]",
                &[4, 5, 6, 7, 8],
            ),
            (
                "y0 = sum(a[j0] for j0 in range(N))\nb[index] = y0",
                &[15; 5],
            ),
        ],
    );
}

#[test]
fn fields_and_recordings() {
    gives(
        "u: i32[]",
        "steps = 5",
        &[("u[t] = u[t-1] + u[t-2]", &[13, 21])],
    );
    gives(
        "u: i32[2]; trace: i32[2, 4]",
        "steps = 3",
        &[
            (
                "u[t, i] = 2 * u[t-1, i]\ntrace[i, t] = u[t, i] + t",
                &[2, 5, 10, 4, 4, 9, 18, 8],
            ),
            (
                "trace[i, t] = 10 * trace[i, t-1]",
                &[1, 10, 100, 4, 5, 50, 500, 8],
            ),
        ],
    );
}

#[test]
fn two_runs_equal_one() {
    let program = checked(
        "source: f64[9]; u: f64[N]",
        "steps = 6",
        "u[t, i] = u[t-1, i-1] - u[t-3, i] + source[t]",
    );
    assert_eq!(
        (program.arrays[1].role, program.step_limit),
        (Role::Field { levels: 3 }, Some(9))
    );
    let (mut whole, mut halves) = (counting(&program), counting(&program));
    evaluate(&program, &mut whole, 0, 9);
    evaluate(&program, &mut halves, 0, 4);
    evaluate(&program, &mut halves, 4, 5);
    assert_eq!(whole, halves);
}

#[test]
fn step_limits() {
    let cases = [
        ("a[t]", Some(5)),
        ("w[t // 4]", Some(12)),
        ("a[t + 1]", Some(4)),
        ("a[t + 4]", None),
        ("w[t % 3]", None),
        ("w[t] if t < 3 else 0", None),
        ("a[i + t]", None),
    ];
    for (value, limit) in cases {
        assert_eq!(
            checked(
                "a: f32[N]; u: f32[N]",
                "steps = 4",
                &format!("u[t, i] = {value}")
            )
            .step_limit,
            limit,
            "{value}"
        );
    }
    assert_eq!(
        checked("trace: f32[7]", "steps = 4", "trace[t] = t").step_limit,
        Some(7)
    );
}

#[test]
fn precision_follows_the_arrays_through_temporaries() {
    let code = "shared = 0.1 * narrow\nown = 0.2 * narrow\nfar = wide\nx = shared + own\ny = shared\nz = far * 0.3";
    let program = checked(
        "narrow: f32[]; wide: f64[]; x: f32[]; y: f64[]; z: i32[]",
        "",
        code,
    );
    let types: Vec<_> = program
        .statements
        .iter()
        .map(|statement| statement.value.ty)
        .collect();
    assert_eq!(
        types,
        [
            Type::F64,
            Type::F32,
            Type::F64,
            Type::F32,
            Type::F64,
            Type::I32
        ]
    );
    assert_eq!(
        program.statements[5].value.operands().next().unwrap().ty,
        Type::F64
    );
}

#[test]
fn a_long_sum_is_shallow_and_right() {
    fn height(expr: &Expr) -> usize {
        1 + expr.operands().map(height).max().unwrap_or(0)
    }
    let sign = |n: i32| if n % 3 == 0 { -1 } else { 1 };
    let terms: String = (1..5000)
        .map(|n| format!(" {} {n} * a", if sign(n) < 0 { '-' } else { '+' }))
        .collect();
    let code = format!("a = a{terms}");
    assert!(height(&checked("a: i32[]", "", &code).statements[0].value) < 100);
    gives(
        "a: i32[]",
        "",
        &[(&code, &[1 + (1..5000).map(|n| sign(n) * n).sum::<i32>()])],
    );
}

#[test]
fn a_long_pipeline_takes_no_exponential_time() {
    let stages: String = (1..250)
        .map(|n| format!("s{n}[i] = (s{0}[i-1] + s{0}[i+1]) / 2\n", n - 1))
        .collect();
    let cells = result(
        "a: f64[500]",
        "",
        &format!("s0[i] = 2 * a[i]\n{stages}a[i] = s249[i]"),
    );
    assert_eq!(cells[248..252], [249.0, 500.0, 502.0, 252.0]);
}

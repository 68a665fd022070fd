//! What well-known shapes of loop become. Each is checked against its original too.

use codegen::Generator;
use spaces::Config;

use super::Function;
use crate::harness::QUICK;

/// The first guess, with `settings`, has an explanation with all of some phrases. The cells of `arrays` are from 1 to 2.
fn becomes(source: &str, arrays: &[&str], n: i64, settings: &str, phrases: &[&str]) {
    let inputs = arrays
        .iter()
        .map(|name| format!("{name} = {{ min = 1, max = 2 }}\n"));
    let function = Function::new(
        source,
        &format!("[sizes]\nn = {n}\n[inputs]\n{}", String::from_iter(inputs)),
        QUICK,
    );
    let expected = function.expected();
    let mut config = function.generator.guesses()[0].clone();
    if !settings.is_empty() {
        config.0.extend(settings.parse::<Config>().unwrap().0);
    }
    let explanation = function.generator.explain(&config).unwrap();
    let words = Vec::from_iter(explanation.split_whitespace()).join(" ");
    for phrase in phrases {
        assert!(words.contains(phrase), "no `{phrase}` in\n{explanation}");
    }
    assert_eq!(
        function.verify(&config, &expected, true),
        Ok(()),
        "{explanation}"
    );
}

#[test]
fn a_triangular_update_is_blocked() {
    let source = "void f(int n, double a[n][n]) {
        for (int i = 0; i < n; i++) {
            for (int j = 0; j < i; j++) {
                double w = a[i][j];
                for (int k = 0; k < j; k++) w += 0.001 * a[i][k] * a[k][j];
                a[i][j] = w / a[j][j];
            }
            for (int j = i; j < n; j++)
                for (int k = 0; k < i; k++) a[i][j] += 0.001 * a[i][k] * a[k][j];
        }
    }";
    becomes(
        source,
        &["a"],
        90,
        "",
        &["for wave", "wholly off the diagonal", "for j, as vectors"],
    );
}

#[test]
fn gauss_seidel_runs_along_diagonals() {
    let source = "void f(int n, double u[n][n]) {
        for (int t = 0; t < 12; t++)
            for (int i = 1; i < n - 1; i++)
                for (int j = 1; j < n - 1; j++) u[i][j] = (u[i - 1][j] + u[i][j - 1] + u[i][j + 1] + u[i + 1][j]) / 4;
    }";
    becomes(
        source,
        &["u"],
        90,
        "",
        &[
            "flow dependence on `u`",
            "at distance 1",
            "shared by 3 threads",
            "for wave for i, whose rounds are independent",
        ],
    );
}

#[test]
fn columns_with_one_work_array_run_side_by_side() {
    let source = "void f(int n, double x[n][n], double work[n]) {
        for (int j = 0; j < n; j++) {
            work[0] = x[0][j];
            for (int i = 1; i < n; i++) work[i] = x[i][j] / (1 + work[i - 1]);
            for (int i = n - 2; i >= 0; i--) x[i][j] = work[i] * x[i + 1][j];
        }
    }";
    becomes(
        source,
        &["x"],
        120,
        "",
        &["shared by 3 threads", "for j, as vectors"],
    );
}

#[test]
fn a_scatter_gets_private_copies() {
    let source = "void f(int n, const unsigned char v[n], int counts[256]) { for (int i = 0; i < n; i++) counts[v[i]]++; }";
    becomes(
        source,
        &[],
        40000,
        "",
        &["a reduction into `counts`", "private copies of `counts`"],
    );
}

#[test]
fn shortest_paths_are_split_around_their_pivot() {
    let source = "void f(int n, int d[n][n]) {
        for (int k = 0; k < n; k++)
            for (int i = 0; i < n; i++)
                for (int j = 0; j < n; j++) d[i][j] = d[i][j] < d[i][k] + d[k][j] ? d[i][j] : d[i][k] + d[k][j];
    }";
    becomes(source, &[], 70, "", &["for j, as vectors"]);
}

#[test]
fn a_largest_change_is_a_reduction() {
    let source = "#include <math.h>
    double f(int n, const double a[n]) {
        double most = 0;
        for (int i = 1; i < n; i++) { const double d = a[i] * a[i - 1]; if (d > most) most = d; }
        double least = NAN;
        for (int i = 1; i < n; i++) least = fmin(least, sqrt(a[i] - 1.5));
        return most + least;
    }";
    becomes(
        source,
        &["a"],
        30001,
        "",
        &[
            "a reduction into `most`",
            "each lane's own total of `most`",
            "private copies of `least`",
        ],
    );
}

#[test]
fn a_flat_product_is_a_formula() {
    let source = "void f(int n, float alpha, float a[n * n], float b[n * n], float c[n * n]) {
        for (int i = 0; i < n; i++)
            for (int j = 0; j < n; j++) {
                float sum = 0;
                for (int k = 0; k < n; k++) sum += alpha * a[i * n + k] * b[k * n + j];
                c[i * n + j] = sum;
            }
    }";
    becomes(
        source,
        &["a", "b"],
        100,
        "",
        &["the formula `kernel_part1`", "packed"],
    );
}

#[test]
fn swapped_buffers_and_alternating_planes_are_blocked_in_time() {
    let swapped = "void f(int n, float a[n][n], float b[n][n]) {
        float (*from)[n] = a, (*to)[n] = b;
        for (int t = 0; t < 17; t++) {
            for (int i = 1; i < n - 1; i++)
                for (int j = 1; j < n - 1; j++) to[i][j] = 0.3f * (from[i - 1][j] + from[i][j + 1] + from[i + 1][j]);
            float (*other)[n] = from; from = to; to = other;
        }
    }";
    becomes(
        swapped,
        &["a", "b"],
        60,
        "time_depth=4",
        &["the formula `kernel_part1`"],
    );
    let planes = "void f(int n, float a[2][n][n]) {
        for (int t = 0; t < 16; t++)
            for (int i = 1; i < n - 1; i++)
                for (int j = 1; j < n - 1; j++) a[(t + 1) % 2][i][j] = 0.5f * (a[t % 2][i - 1][j] + a[t % 2][i][j + 1]);
    }";
    becomes(
        planes,
        &["a"],
        60,
        "time_depth=4",
        &["the formula `kernel_part1`"],
    );
}

#[test]
fn a_wavefront_keeps_a_best_score_for_each_thread() {
    let source = "int f(int n, const char a[n], const char b[n], int h[n][n]) {
        int best = 0;
        for (int i = 1; i < n; i++)
            for (int j = 1; j < n; j++) {
                int v = h[i - 1][j - 1] + (a[i] % 4 == b[j] % 4 ? 2 : -1);
                if (h[i - 1][j] - 1 > v) v = h[i - 1][j] - 1;
                if (h[i][j - 1] - 1 > v) v = h[i][j - 1] - 1;
                h[i][j] = v;
                if (v > best) best = v;
            }
        return best;
    }";
    becomes(
        source,
        &[],
        200,
        "",
        &["for wave for i_tile, shared by 3 threads, with private copies of `best`"],
    );
}

#[test]
fn updates_of_neighbours_keep_their_order_across_a_wavefront() {
    let source = "void f(int n, double a[n][n]) {
        for (int i = 0; i < n - 1; i++)
            for (int j = 1; j < n - 1; j++) {
                const double error = 0.25 * a[i][j];
                a[i][j + 1] += error, a[i + 1][j - 1] += error, a[i + 1][j + 1] += error;
            }
    }";
    becomes(
        source,
        &["a"],
        300,
        "",
        &["for wave", "shared by 3 threads"],
    );
}

#[test]
fn a_window_that_is_sorted_is_private() {
    let source = "void f(int n, const int a[n][n], int b[n][n]) {
        for (int i = 1; i < n - 1; i++)
            for (int j = 1; j < n - 1; j++) {
                int v[5] = {a[i][j], a[i - 1][j], a[i + 1][j], a[i][j - 1], a[i][j + 1]};
                for (int k = 1; k < 5; k++) {
                    int x = v[k], m = k;
                    while (m > 0 && v[m - 1] > x) v[m] = v[m - 1], m--;
                    v[m] = x;
                }
                b[i][j] = v[2];
            }
    }";
    becomes(
        source,
        &[],
        50,
        "",
        &[
            "parallel, with its own `v` in each round",
            "shared by 3 threads",
        ],
    );
}

#[test]
fn offsets_from_a_table_are_affine() {
    let source = "static const int dx[5] = {0, 1, 0, -1, 0}, dy[5] = {0, 0, 1, 0, -1};
    void f(int n, const double a[n][n][5], double b[n][n][5]) {
        for (int y = 0; y < n; y++)
            for (int x = 0; x < n; x++)
                for (int q = 0; q < 5; q++) b[(y + dy[q] + n) % n][(x + dx[q] + n) % n][q] = a[y][x][q];
    }";
    becomes(
        source,
        &[],
        70,
        "",
        &[
            "f.c:3:9: parallel",
            "f.c:4:13: parallel",
            "shared by 3 threads",
        ],
    );
}

/// The rows of a jammed block may seem to leave the array, and a selection's reads of them are still those of its own cells.
#[test]
fn maxima_that_are_jammed_keep_their_cells() {
    let source = "void f(int n, double b[n][n], const double c[n][n]) {
        for (int i = 0; i < n; i++)
            for (int j = 0; j < n; j++)
                for (int k = 0; k < n; k++)
                    if (c[j][k] * c[i][j] > b[i][k]) b[i][k] = c[j][k] * c[i][j];
    }";
    for inner in ["auto", "j"] {
        let settings =
            format!("inner_n1={inner},vectors_n1=all,unroll_n1_i=3,tile_n1_i=9,tile_n1_j=45");
        becomes(
            source,
            &["b", "c"],
            45,
            &settings,
            &["for i, unrolled and jammed by 3"],
        );
    }
}

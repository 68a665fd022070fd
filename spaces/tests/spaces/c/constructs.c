/* Each function whose name starts with `try_` is translated, run by the evaluator, and compared with the compiler's. */
#include <assert.h>
#include <float.h>
#include <limits.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ({ __typeof__(a) first = (a); const __typeof__(b) second = (b); first > second ? first : second; })
#define PARAMETERS int n, int m, double x[n], double y[n], double g[n][m], double h[n][m], int k[n], int64_t out[64]

typedef double real;
typedef real pair[2], *reals;
typedef struct { double x, y; } point;
struct grid { int rows, columns; double *cells; };
enum side { LEFT, RIGHT = 4, BOTH };
static const double weights[] = {0.25, 0.5, 0.25};
static const int offsets[2][3] = {{-1, 0, 1}, {[2] = 7}};
const struct { int count; double scale; } settings = {3, 1.5};
static double never_changed = 2.5;

static inline real square(real v) { return v * v; }
static int larger(int a, int b) { if (a > b) return a; return b; }
static void swap(double **a, double **b) { double *t = *a; *a = *b; *b = t; }
static void add_to(double *total, double v) { *total += v; }
static unsigned next(unsigned *state) { *state = *state * 1664525u + 1013904223u; return *state; }
static point sum(point a, point b) { return (point){a.x + b.x, a.y + b.y}; }
static double *cell(const struct grid *of, int i, int j) { return of->cells + i * of->columns + j; }
static void *checked(size_t bytes) { void *p = malloc(bytes); if (!p) { perror("malloc"); exit(1); } return p; }
static void smooth(int n, const double *restrict from, double to[]) { for (int i = 1; i < n - 1; i++) to[i] = (from[i - 1] + from[i + 1]) / 2; }
static double row_sum(int m, const double row[m]) { double s = 0; while (m--) s += *row++; return s; }
static int find(int n, int m, double a[n][m], double v) {
    for (int i = 0; i < n; i++) for (int j = 0; j < m; j++) if (a[i][j] > v) return i * m + j;
    return -1;
}

void try_brackets(PARAMETERS) {
    int a = k[0], b = k[1], i = 2;
    out[0] = (a) - b; out[1] = (a) * (b); out[2] = (real)(a) / 4 * 8; out[3] = (k[0]) & b; out[4] = (larger(a, b)) - 1;
    out[5] = sizeof(int) * n; out[6] = sizeof(a) - 1; out[7] = sizeof x[0] * 2; out[8] = a -1; out[9] = -i++; out[10] = i;
    out[11] = !a == b; out[12] = (a = 3) + 1; out[13] = (b += 2, b * 2); out[14] = (unsigned char)-a; out[15] = ~i-- + 1;
    out[16] = a ? b : i ? 1 : 2; out[17] = sizeof(pair) + sizeof(struct grid) + sizeof g[0]; out[18] = (i++) * 2; out[19] = (long)i++ - a;
    out[20] = (long long unsigned const int)a << 40; out[21] = 'a' + '\n' + '\x7f' + '\0'; out[22] = 010 + 0x1F + 3ul; out[23] = 2[k];
}
void try_division(PARAMETERS) {
    for (int i = 0; i < 6; i++) {
        int a = k[i] - 50, b = i % 2 ? -3 - i : 3 + i;
        out[i] = a / b; out[6 + i] = a % b; out[12 + i] = a / 4; out[18 + i] = a % 4; out[24 + i] = (i - 3) / 2 * 10 + (i - 3) % 2;
        out[30 + i] = a >> 2; out[36 + i] = (unsigned)a / 7; out[42 + i] = (unsigned)a >> 3; out[48 + i] = abs(a) + labs(b);
    }
}
void try_unsigned_long(PARAMETERS) {
    for (int i = 0; i < 6; i++) {
        uint64_t a = (k[i] + 1) * 0x9E3779B97F4A7C15u, b = k[i + 1] * 0xD1B54A32D192ED03u + 1;
        out[i] = a / b; out[6 + i] = a % b; out[12 + i] = a / 10; out[18 + i] = a % 1000; out[24 + i] = (a < b) + 2 * (a >= 5);
        out[30 + i] = a >> i * 9; out[36 + i] = a << 7 ^ a >> 57; out[42 + i] = (uint64_t)(x[i] * 1.8e19); out[48 + i] = -1 < a;
        x[i] = a; y[i] = (float)b;
    }
}
void try_narrow_types(PARAMETERS) {
    unsigned char c = k[0] + 200; signed char s = k[1] + 100; short w = k[2] * 1000; bool b = x[0]; enum side side = k[3];
    c += 100; s *= 3; w >>= 1; c++; b += 1;
    out[0] = c; out[1] = s; out[2] = w; out[3] = b; out[4] = c - 300u; out[5] = side - BOTH * 50; out[6] = (bool)(k[4] & 2);
    out[7] = -1 < 1u; out[8] = -1L < 1u; out[9] = UINT_MAX + 2; out[10] = INT_MIN; out[11] = (int)-2.7 + (int)(-100 * x[1]);
    for (unsigned char i = 250; i != 3; i++) out[12] += i;
}
void try_floats(PARAMETERS) {
    float f = x[0], e = 0.1f;
    y[0] = f * 0.1; y[1] = f * e + 1 / 3; y[2] = f / 3; y[3] = 16777217 + f; y[4] = DBL_EPSILON + FLT_MAX + 0x1.8p-3; f += x[1];
    y[5] = f; y[6] = n > 0 ? 1 : 0.5; y[6] /= 2; y[7] = (n > 0 ? 1 : 0.5) / 2 + never_changed * settings.scale + M_PI;
}
void try_mathematics(PARAMETERS) {
    double odd[] = {NAN, INFINITY, -0.0, 2.5, -2.5, x[0], -x[1], 1e300};
    for (int i = 0; i < 8; i++) {
        double v = odd[i];
        g[i][0] = fmax(v, 0.5); g[i][1] = fmin(x[2], v); g[i][2] = round(v); g[i][3] = fmod(v, -0.75); g[i][4] = copysign(2, i ? v : 1);
        h[i][0] = hypot(v, 2 * v); h[i][1] = rint(v) + floor(v) + ceil(v) + trunc(v); h[i][2] = fdim(v, 0.25); h[i][3] = fabsf(v);
        h[i][4] = fma(x[i], 2, 1) + sqrt(x[i]) + exp(x[i]) * log(x[i] + 1) + pow(x[i], 3) + atan2(x[i], y[i]) + sin(x[i]) * tanh(y[i]);
        out[i] = !!isnan(v) + 2 * !!isinf(v) + 4 * !!isfinite(v) + 8 * (i && signbit(v)); out[8 + i] = lround(x[i] * 10 - 5);
    }
}
void try_more_mathematics(PARAMETERS) {
    for (int i = 0; i < 8; i++) {
        double v = x[i] + 0.125;
        g[i][0] = log2(v); g[i][1] = log10(v); g[i][2] = exp2(v); g[i][3] = expm1(v * 1e-9); g[i][4] = log1p(v * 1e-9);
        h[i][0] = sinh(v); h[i][1] = cosh(v); h[i][2] = erf(v); h[i][3] = erfc(v * 9); h[i][4] = cbrt(-v);
        y[i] = asinh(v) + acosh(1 + v) + atanh(v / 2);
    }
}
void try_counters(PARAMETERS) {
    int i, j; long l; size_t s; unsigned u;
    for (i = 0; i < n; i++) x[i] += i;
    out[0] = i;
    for (i = n - 1; i >= 0; i -= 3) x[i] *= 2;
    out[1] = i;
    for (l = 1; l <= n - 1; l += 2) x[l] -= x[l - 1];
    for (s = n; s-- > 0;) y[s] = y[(s + 1) % n] + s;
    for (u = 0; u != n; ++u) y[u] += u ? y[u - 1] : 0;
    out[2] = l; out[3] = s; out[4] = u;
    for (i = 0, j = n - 1; i < j; i++, j--) x[i] = x[j];
    for (i = 0; i + 4 <= n; i += 4) y[i] += y[i + 3];
    for (; i < n; i++) y[i] = -y[i];
    for (i = 5; i < 2; i++) y[i] = 9;
    out[5] = i + j;
    for (i = 0; i < n; i += 4) for (j = i; j < n && j < i + 4; j++) x[j] += i;
    for (i = 0; i < n; i += 5) for (j = i; j < MIN(n, i + 5); j++) x[j] += j;
    for (i = 0; i < n; i += 3) for (j = i; j < fmin(i + 3, n); j++) x[j] = MAX(x[j], k[j] / 50) + fmax(k[j], 40) / 3;
    for (i = 1; i < n; i *= 2) out[6] += i;
    for (i = 0; i * i < n; i++) out[7] += i;
    for (i = 0; i < n; i++) if (k[i] & 1) i++; else out[8] += i;
    for (double v = 0; v < 1; v += 0.25) x[0] += v;
}
void try_limits_from_data(PARAMETERS) {
    int a = k[0] % 4, b = 4 + k[1] % 5, i; size_t s; unsigned u; long l;
    for (i = a; i < b; i++) x[i] += 1;
    out[0] = i;
    for (i = b; i >= a; i--) x[i] += i;
    for (s = a; s < (size_t)b; s++) y[s] += s;
    for (u = b; u < a; u++) y[u] = 0;
    for (l = a; l < (long)b * 1; l += 2) y[l] *= 2;
    out[1] = i; out[2] = s; out[3] = u; out[4] = l;
    for (i = 0; i < b; i++) b -= k[i] & 1;
    for (i = 0; i < k[2] % 8; i++) k[i] += 3;
    out[5] = b + i;
    while (b--) out[6] += b;
    out[7] = b;
}
void try_running_offsets(PARAMETERS) {
    double *p = &g[0][0], *end = x + n; int at = 0, count = 0;
    for (int i = 0; i < n; i++) for (int j = 0; j < m; j++) *p++ += i - j;
    out[0] = p - g[0];
    for (int i = 0; i < 6; i++) for (int j = 0; j <= i; j++) out[10 + at++] = i * j;
    for (p = x; p < end; p += 2) *p = -*p;
    for (p = end; p != x;) *--p += 1;
    for (int i = 0; i < n; i++) if (x[i] > 1) y[count++] = x[i];
    out[1] = count + at;
    for (int i = 0; i < n; i++) { double *row = g[i], *other = &h[0][0] + k[i] % n * m; for (int j = 0; j < m; j++) row[j] += *other++; }
    for (int i = 0; i < n; i++) y[i] += row_sum(m, g[i]);
    double (*turned)[n] = (double (*)[n])h;
    for (int j = 0; j < m; j++) for (int i = 0; i < n; i++) turned[j][i] = g[i][j];
}
void try_jumps(PARAMETERS) {
    int i;
    for (i = 0; i < n; i++) { if (k[i] % 3 == 0) continue; if (k[i] > 90) break; x[i] = 0; }
    out[0] = i;
    for (i = 0; i < n; i++) { if (k[i] & 1) { if (k[i] & 2) continue; y[i] += 1; } y[i] *= 2; }
    do { i -= 3; if (i == 5) continue; out[1] += i; } while (i > 0);
    for (;;) { if (++i > 4) break; out[2] += i; }
    do { if (k[0] & 1) break; out[3] = 7; } while (0);
    out[4] = find(n, m, g, 0.95) + find(n, m, h, 2);
    for (i = 0; i < n; i++) for (int j = 0; j < m; j++) { if (g[i][j] > 0.98) return; h[i][j] = 0; }
    out[5] = 1;
}
void try_switch(PARAMETERS) {
    for (int i = 0; i < n; i++) {
        switch (k[i] % 7) {
        case LEFT: case 1: x[i] = 1; break;
        case 2: x[i] = 2;
        default: x[i] += 3; if (k[i] > 50) break;
        case RIGHT: { int more = 4; x[i] += more; continue; }
        case BOTH:;
        }
        y[i] = x[i];
    }
    switch (m) { case 5: out[0] = 5; break; default: out[0] = -1; }
}
void try_swapped(PARAMETERS) {
    double *a = x, *b = y, *t = NULL;
    for (int s = 0; s < 5; s++) { smooth(n, a, b); t = a; a = b; b = t; }
    a[0] = 7;
    for (int s = 0; s < 3; s++) { smooth(n, a, b); swap(&a, &b); }
    if (a != x) memcpy(x, a, n * sizeof *x);
    double *old = g[0], *now = g[1], *new = h[0];
    for (int s = 7; s > 0; s--) { for (int j = 0; j < m; j++) new[j] = 2 * now[j] - old[j] + s; t = old; old = now; now = new; new = t; }
    now[0] = 0;
}
int try_swapped_to_tolerance(PARAMETERS) {
    double *a = x, *b = y, change; int rounds = 0;
    do { smooth(n, a, b); change = fabs(a[3] - b[3]); swap(&a, &b); rounds++; } while (change > 0.05 && rounds < 20);
    for (int s = 0; s < k[0] % 5; s++) { smooth(n, a, b); swap(&a, &b); }
    for (int i = 0; i < n; i++) g[i][0] = a[i] - 2 * b[i];
    const double *chosen = k[1] & 1 ? x : h[1];
    if (k[2] & 1) a = g[2];
    a[1] = chosen[2];
    return rounds;
}
void try_time_levels(PARAMETERS) {
    int now = 0; double *buffers[2] = {x, y};
    for (int t = 0; t < 5; t++) for (int j = 1; j < m; j++) g[(t + 1) % 2][j] = g[t % 2][j - 1] + t;
    for (int t = 1; t <= 7; t++) for (int j = 1; j < m; j++) h[t % 3][j] = h[(t + 2) % 3][j] - h[(t + 1) % 3][j - 1];
    for (int t = 0; t < 3; t++) { for (int j = 1; j < m; j++) g[2 + now][j] += g[3 - now][j - 1]; now = 1 - now; }
    out[0] = now;
    for (int t = 0; t < 3; t++) smooth(n, buffers[t & 1], buffers[!(t & 1)]);
    for (int t = 0; t < 4; t++) { const double *from = t % 2 ? x : y; smooth(n, from, t % 2 ? y : x); }
    for (int t = 0; t < k[0] % 9; t++) { for (int j = 1; j < m; j++) h[4 + t % 2][j] += h[5 - t % 2][j]; if (h[4][1] > 9) break; }
}
void try_uneven_periods(PARAMETERS) {
    double *a = x, *b = y; int turn = 0, t;
    for (t = 0; t < 6 - 5 * turn; t++) { smooth(n, a, b); swap(&a, &b); turn ^= 1; }
    out[0] = t; a = x; b = y;
    for (t = 0; t < 6; t++) { smooth(n, a, b); swap(&a, &b); t += a == x ? -7 : 7; }
    out[1] = t;
    for (t = 5; t != 0; t++) { int *back = &t; *back -= 2; out[2] += t; }
}
void try_other_rows(PARAMETERS) {
    double (*wide)[2 * m] = (double (*)[2 * m])g, *above = NULL, *before, delta_t = x[0];
    for (int i = 0; i < n / 2; i++) for (int j = 0; j < 2 * m; j++) wide[i][j] += (delta_t) * j - (delta_t) - 1;
    for (int i = 0; i < n; i++) {
        if (i > 0) y[i] = above[1] + before[2];
        if (above) x[i] = *above;
        above = k[i] & 1 ? g[i] : h[i]; before = h[i];
    }
}
void try_effects(PARAMETERS) {
    unsigned state = k[0]; double total = 0; int i = 0, a, b;
    out[0] = next(&state) ^ next(&state); out[1] = state;
    for (int j = 0; j < n; j++) add_to(&total, square(x[j]));
    y[0] = y[1] = total; a = b = k[1]; out[2] = a + b;
    out[3] = k[2] > 50 && i++ == 0; out[4] = k[3] > 50 || (i += 2); out[5] = k[4] & 1 ? i++ : i--; out[6] = i;
    k[0] = 0; out[7] = k[k[0]] = 3; out[8] = k[5]++; out[9] = --k[6]; y[2] = x[2]++; add_to(&y[3], 1);
    k[7] & 1 ? add_to(x, 1) : add_to(y, 2);
    for (int j = 0; j < n; j++) out[10] += j + 1 < n && x[j + 1] > 0.5;
}
void try_memory(PARAMETERS) {
    double *work = checked(n * sizeof *work), (*plane)[m] = calloc(n * m, sizeof(double)), few[4] = {x[0], [2] = 3};
    int table[2][2] = {1, k[0], k[1]}; char bytes[8];
    assert(n > 0 && work != NULL);
    memcpy(work, x, sizeof(double) * n); memset(x, 0, 3 * sizeof(double)); memcpy(plane[1], g[2], 2 * sizeof g[0]); memcpy(h, plane, n * sizeof *h);
    memset(k, 0xff, 2 * sizeof(int)); memset(bytes, k[3], sizeof bytes); memmove(y + 1, y, 4 * sizeof *y); memmove(work, work + k[4] % 3, 40);
    for (int i = 1; i < n - 1; i++) { assert(i > 0); for (int d = 0; d < settings.count; d++) x[i] += weights[d] * work[i + offsets[0][d]]; }
    g[0][0] = few[0] + few[1] + few[2] + few[3]; out[0] = table[0][1] + table[1][0] + table[1][1] + offsets[1][k[5] % 3] + bytes[7];
    free(work); free(plane);
}
void try_structs(PARAMETERS) {
    struct grid grid = {.cells = &g[0][0], .rows = n, m}; point total = {0}, *points = (point *)x, local[2] = {{1, 2}, {y[0], y[1]}};
    for (int i = 0; i < grid.rows; i++) *cell(&grid, i, 1) += i;
    for (int i = 0; i < n / 2; i++) { total = sum(total, points[i]); points[i].y = total.x; }
    total = (point){total.y, total.x}; points[0] = points[1]; points[2] = local[k[0] & 1];
    y[0] = total.x; y[1] = sum(total, *points).y;
}
double try_names(int n, double _fict_[n], double class[n], double result[n], float t, bool flags[n]) {
    double new = 0, my_class = t;
    for (int this = 0; this < n; this++) { int n = this; new += flags[n] ? _fict_[n] : my_class; class[n] = result[n] = new; t++; }
    return new + t;
}

int main(int count, char **words) {
    this is not C at all, and nothing reaches it @
}

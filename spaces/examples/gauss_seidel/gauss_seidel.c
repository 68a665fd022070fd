/* Gauss-Seidel sweeps for Poisson's equation. N, SWEEPS, ROWS and SKEW arrive as macros. */

static inline void update(double u[N][N], const double f[N][N], int i, int j) {
    u[i][j] = 0.25 * (u[i - 1][j] + u[i + 1][j] + u[i][j + 1] - f[i][j] + u[i][j - 1]);
}

void relax_plainly(double u[N][N], const double f[N][N]) {
    for (int sweep = 0; sweep < SWEEPS; sweep++)
        for (int i = 1; i < N - 1; i++)
            for (int j = 1; j < N - 1; j++)
                update(u, f, i, j);
}

/* Each cell waits for the one to its left. ROWS rows advance together, each SKEW cells behind the
 * one above, so that their waits overlap and every cell still sees the same values. */
void relax(double u[N][N], const double f[N][N]) {
    for (int sweep = 0; sweep < SWEEPS; sweep++)
        for (int top = 1; top < N - 1; top += ROWS)
            for (int front = 1; front < N - 1 + (ROWS - 1) * SKEW; front++)
                for (int row = 0; row < ROWS; row++) {
                    int i = top + row, j = front - row * SKEW;
                    if (i < N - 1 && j >= 1 && j < N - 1) update(u, f, i, j);
                }
}

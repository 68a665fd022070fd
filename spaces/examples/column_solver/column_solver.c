/* Solves a tridiagonal system in each column, by Thomas's algorithm. `x` starts as the right-hand side. */
void solve_columns(int levels, int columns, const double lower[levels][columns], const double diagonal[levels][columns],
                   const double upper[levels][columns], double x[levels][columns])
{
    for (int c = 0; c < columns; c++) {
        double ratio[levels];
        ratio[0] = upper[0][c] / diagonal[0][c];
        x[0][c] /= diagonal[0][c];
        for (int k = 1; k < levels; k++) {
            double pivot = diagonal[k][c] - lower[k][c] * ratio[k - 1];
            ratio[k] = upper[k][c] / pivot;
            x[k][c] = (x[k][c] - lower[k][c] * x[k - 1][c]) / pivot;
        }
        for (int k = levels - 2; k >= 0; k--)
            x[k][c] -= ratio[k] * x[k + 1][c];
    }
}

/* Successive over-relaxation, in place: each cell takes its new neighbours above and to the left. */
void relax(int n, int steps, double omega, double u[n][n])
{
    for (int t = 0; t < steps; t++)
        for (int i = 1; i < n - 1; i++)
            for (int j = 1; j < n - 1; j++) {
                double mean = 0.25 * (u[i - 1][j] + u[i + 1][j] + u[i][j - 1] + u[i][j + 1]);
                u[i][j] += omega * (mean - u[i][j]);
            }
}

/* Relaxes Poisson's equation, on the red squares of a chessboard and then on the black. */
void red_black(int n, int sweeps, double u[n][n], const double f[n][n])
{
    for (int sweep = 0; sweep < sweeps; sweep++)
        for (int colour = 0; colour < 2; colour++)
            for (int i = 1; i < n - 1; i++)
                for (int j = 1 + (i + colour) % 2; j < n - 1; j += 2)
                    u[i][j] = 0.25 * (u[i - 1][j] + u[i + 1][j] + u[i][j - 1] + u[i][j + 1] - f[i][j]);
}

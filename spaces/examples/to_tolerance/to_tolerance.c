#include <math.h>
#include <string.h>

/* Jacobi's method for an implicit step of diffusion, until no cell changes by `tolerance`. Returns how many rounds it took. */
int solve(int n, int most, double tolerance, double u[n][n], const double f[n][n], double next[n][n])
{
    int rounds = 0;
    double change;
    do {
        change = 0;
        for (int i = 1; i < n - 1; i++)
            for (int j = 1; j < n - 1; j++) {
                next[i][j] = (f[i][j] + u[i - 1][j] + u[i + 1][j] + u[i][j - 1] + u[i][j + 1]) / 5;
                change = fmax(change, fabs(next[i][j] - u[i][j]));
            }
        for (int i = 1; i < n - 1; i++)
            memcpy(&u[i][1], &next[i][1], (n - 2) * sizeof(double));
        rounds++;
    } while (change > tolerance && rounds < most);
    return rounds;
}

#include <string.h>

#define AT(i, j, k) (((i) * n + (j)) * n + (k))

/* Heat diffusion. `u` ends with the result, and `spare` is as large. */
void diffuse(int n, int steps, float *u, float *spare)
{
    float *old = u, *new = spare;
    memcpy(spare, u, sizeof(float) * n * n * n);
    for (int t = 0; t < steps; t++) {
        for (int i = 1; i < n - 1; i++)
            for (int j = 1; j < n - 1; j++)
                for (int k = 1; k < n - 1; k++)
                    new[AT(i, j, k)] = 0.4f * old[AT(i, j, k)] + 0.1f * (
                        old[AT(i - 1, j, k)] + old[AT(i + 1, j, k)] +
                        old[AT(i, j - 1, k)] + old[AT(i, j + 1, k)] +
                        old[AT(i, j, k - 1)] + old[AT(i, j, k + 1)]);
        float *swapped = old;
        old = new;
        new = swapped;
    }
    if (old != u)
        memcpy(u, old, sizeof(float) * n * n * n);
}

#include <string.h>

/* Counts the samples in equal bins from `low` up to `high`, and leaves out the others. */
void histogram(int n, int bins, float low, float high, const float sample[n], int count[bins])
{
    float scale = bins / (high - low);
    memset(count, 0, bins * sizeof count[0]);
    for (int i = 0; i < n; i++) {
        if (sample[i] < low || sample[i] >= high)
            continue;
        int bin = (int)((sample[i] - low) * scale);
        count[bin < bins ? bin : bins - 1]++;
    }
}

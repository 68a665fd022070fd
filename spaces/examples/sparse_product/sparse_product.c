/* y = A x, with A in compressed sparse rows. */
void sparse_product(int rows, int entries, const int start[rows + 1], const int column[entries],
                    const double value[entries], const double x[rows], double y[rows])
{
    for (int i = 0; i < rows; i++) {
        double sum = 0;
        for (int k = start[i]; k < start[i + 1]; k++)
            sum += value[k] * x[column[k]];
        y[i] = sum;
    }
}

/* Rows of unequal length, whose entries lie in a band round the diagonal. */
void make_pattern(int rows, int entries, int start[rows + 1], int column[entries])
{
    unsigned random = 1;
    int mean = entries / rows;
    start[0] = 0;
    for (int i = 0; i < rows; i++) {
        random = random * 1664525 + 1013904223;
        start[i + 1] = (long)entries * (i + 1) / rows - (i + 1 < rows ? (random >> 16) % (mean / 2 + 1) : 0);
        for (int k = start[i]; k < start[i + 1]; k++) {
            random = random * 1664525 + 1013904223;
            column[k] = (i + (k - start[i]) * 64 + (random >> 16) % 64) % rows;
        }
    }
}

// c = a b, through tiles in shared memory. Each thread computes ROWS cells of one column.
template <typename Real>
__global__ void matmul(const Real *__restrict__ a, const Real *__restrict__ b, Real *__restrict__ c, int n) {
    extern __shared__ char shared[];
    Real(*a_tile)[TILE] = reinterpret_cast<Real(*)[TILE]>(shared), (*b_tile)[TILE] = a_tile + TILE;
    const int x = threadIdx.x, first = threadIdx.y * ROWS;
    const int top = blockIdx.y * TILE, column = blockIdx.x * TILE + x;
    Real sums[ROWS] = {};

    for (int start = 0; start < n; start += TILE) {
        for (int y = first; y < first + ROWS; y++) {
            a_tile[y][x] = top + y < n && start + x < n ? a[(top + y) * n + start + x] : 0;
            b_tile[y][x] = start + y < n && column < n ? b[(start + y) * n + column] : 0;
        }
        __syncthreads();
#pragma unroll UNROLL
        for (int k = 0; k < TILE; k++)
            for (int row = 0; row < ROWS; row++) sums[row] += a_tile[first + row][k] * b_tile[k][x];
        __syncthreads();
    }
    for (int row = 0; row < ROWS; row++)
        if (top + first + row < n && column < n) c[(top + first + row) * n + column] = sums[row];
}

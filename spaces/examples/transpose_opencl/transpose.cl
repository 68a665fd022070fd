/* Moves a tile through local memory, so that reads and writes both run along rows.
 * Each thread takes ROWS cells. PAD keeps a tile's columns out of one memory bank. */
__kernel void transpose(__global const float *a, __global float *b, int height, int width) {
    __local float tile[TILE][TILE + PAD];
    const int left = get_group_id(0) * TILE, top = get_group_id(1) * TILE, x = get_local_id(0);

    for (int y = get_local_id(1); y < TILE; y += TILE / ROWS)
        if (top + y < height && left + x < width) tile[y][x] = a[(top + y) * width + left + x];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int y = get_local_id(1); y < TILE; y += TILE / ROWS)
        if (left + y < width && top + x < height) b[(left + y) * height + top + x] = tile[x][y];
}

/* Moves cells between the caller's dense arrays and padded ones. */
#ifndef TUNE_PADDING_H
#define TUNE_PADDING_H

#include <string.h>

#include "tune-tiles.h"

/* As tune_trailing, for a shift that may be negative: the first tile also takes what lies before it. */
TUNE_INLINE tune_box tune_leading(tune_box tile, const long shift[TUNE_RANK]) {
    tune_box cells = tune_trailing(tile, shift);
    TUNE_EACH_AXIS(axis) if (tile.lo[axis] <= 0) cells.lo[axis] = 0;
    return cells;
}

/* Copies the cells of a box that lie within `shape`. The two memories have the lengths that follow them. */
static __attribute__((noinline, unused)) void tune_copy(tune_box box, const long shape[TUNE_RANK], int rank,
                                                        long cell_bytes, void *to, const long to_lengths[TUNE_RANK],
                                                        const void *from, const long from_lengths[TUNE_RANK]) {
    tune_box whole = {{0}, {0}};
    TUNE_EACH_AXIS(axis) whole.hi[axis] = shape[axis];
    if (!tune_clip(&box, whole)) return;
    const size_t row_bytes = (box.hi[rank - 1] - box.lo[rank - 1]) * cell_bytes;
    tune_box at = box;
    do {
        memcpy((char *)to + cell_bytes * tune_offset(at.lo, to_lengths, rank),
               (const char *)from + cell_bytes * tune_offset(at.lo, from_lengths, rank), row_bytes);
    } while (tune_next_row_of(&box, at.lo, rank));
}

#endif

/* Moves cells between the caller's arrays and a plan's own. */
#ifndef TUNE_COPIES_H
#define TUNE_COPIES_H

#include <string.h>
#if defined(__SSE2__)
#include <emmintrin.h>
#endif

#include "tune-tiles.h"

/* As memcpy, with whole lines going past the caches. That spares reading what they replace. */
TUNE_INLINE void tune_stream_bytes(char *to, const char *from, size_t bytes) {
    size_t at = 0;
#if defined(__SSE2__)
    at = tune_min_i64((0 - (uintptr_t)to) % 64, bytes);
    memcpy(to, from, at);
    for (const size_t end = bytes - (bytes - at) % 64; at < end; at += 16)
        _mm_stream_si128((__m128i *)(to + at), _mm_loadu_si128((const __m128i *)(from + at)));
#endif
    memcpy(to + at, from + at, bytes - at);
}

/* Copies the cells of a box. The two memories have the lengths that follow them, and `from` starts at row `origin`. */
static __attribute__((noinline, unused)) void tune_copy(tune_box box, int rank, long cell_bytes, int streams, void *to,
                                                        const long to_lengths[TUNE_RANK], const void *from,
                                                        const long from_lengths[TUNE_RANK], long origin) {
    if (tune_is_empty(&box)) return;
    const size_t row_bytes = (box.hi[rank - 1] - box.lo[rank - 1]) * cell_bytes;
    const long skipped = tune_offset((const long[TUNE_RANK]){origin}, from_lengths, rank);
    tune_box at = box;
    do {
        char *const target = (char *)to + cell_bytes * tune_offset(at.lo, to_lengths, rank);
        const char *const source = (const char *)from + cell_bytes * (tune_offset(at.lo, from_lengths, rank) - skipped);
        if (streams)
            tune_stream_bytes(target, source, row_bytes);
        else
            memcpy(target, source, row_bytes);
    } while (tune_next_row_of(&box, at.lo, rank));
    if (streams) tune_drain_stores();
}

#endif

/* Moving boxes of cells between main memory and a compute core's own. */
#ifndef TUNE_DMA_H
#define TUNE_DMA_H

#include "tune-core.h"

/* An emulator has to see these two happen. */
#ifndef tune_spin
#define tune_spin(reply, count) while (*(reply) != (count))
#define tune_store_byte(cell, value) (*(cell) = (value))
#endif

/* Addresses and lengths are multiples of this. */
#define TUNE_WORD 4L
#define TUNE_STAGED_BYTES 256L
#define TUNE_LINES 64
#define TUNE_LINE_BYTES 128L

enum { TUNE_GET, TUNE_PUT };

TUNE_RUNTIME void tune_await(tune_queue *queue) {
    tune_spin(&queue->reply, queue->issued);
    __asm__ volatile("" : : : "memory");
    queue->reply = queue->issued = 0;
}

/* Rows of `bytes`, which are `pitch` apart in main memory and side by side in ours. */
TUNE_RUNTIME void tune_request(tune_queue *queue, int way, char *far, char *near, long bytes, long rows, long pitch) {
    /* The library's stride is the gap from the end of one row to the start of the next. */
    const int stride = rows > 1 ? pitch - bytes : 0, block = stride ? bytes : 0;
    queue->issued++;
    if (way == TUNE_GET)
        athread_get(PE_MODE, far, near, bytes * rows, (void *)&queue->reply, 0, stride, block);
    else
        athread_put(PE_MODE, near, far, bytes * rows, (void *)&queue->reply, stride, block);
}

TUNE_RUNTIME void tune_move_now(int way, char *far, char *near, long bytes) {
    tune_request(&tune_self->urgent, way, far, near, bytes, 1, 0);
    tune_await(&tune_self->urgent);
}

TUNE_INLINE long tune_past_word(const char *address) { return (uintptr_t)address % TUNE_WORD; }
TUNE_INLINE long tune_whole_words(long bytes) { return (bytes + TUNE_WORD - 1) / TUNE_WORD * TUNE_WORD; }

/* A row of narrow cells that does not lie on words comes with the rest of its first and last. */
TUNE_RUNTIME void tune_get_ragged(char *far, char *near, long bytes) {
    for (long done = 0; done < bytes; done += TUNE_STAGED_BYTES) {
        const long length = tune_min_i64(TUNE_STAGED_BYTES, bytes - done), skipped = tune_past_word(far);
        tune_move_now(TUNE_GET, far + done - skipped, tune_self->staging, tune_whole_words(skipped + length));
        for (long at = 0; at < length; at++) near[done + at] = tune_self->staging[skipped + at];
    }
}

/* Those words also hold other cores' cells, so going out, the ends are stored a byte at a time. */
TUNE_RUNTIME void tune_put_ragged(char *far, char *near, long bytes) {
    for (long done = 0, length; done < bytes; done += length) {
        length = tune_min_i64(TUNE_STAGED_BYTES, bytes - done) / TUNE_WORD * TUNE_WORD;
        if (length == 0 || tune_past_word(far + done)) {
            tune_store_byte(far + done, near[done]);
            length = 1;
            continue;
        }
        for (long at = 0; at < length; at++) tune_self->staging[at] = near[done + at];
        tune_move_now(TUNE_PUT, far + done, tune_self->staging, length);
    }
}

/* In one transfer if the rows fill our buffer's, and otherwise in one each. */
TUNE_RUNTIME void tune_move_rows(tune_queue *queue, int way, char *far, long far_pitch, char *near, long near_pitch,
                                 long bytes, long rows) {
    const int is_packed = near_pitch == bytes && far_pitch >= bytes && far_pitch <= INT32_MAX;
    if (is_packed && ((uintptr_t)far | (uintptr_t)near | bytes | far_pitch) % TUNE_WORD == 0) {
        tune_request(queue, way, far, near, bytes, rows, far_pitch);
        return;
    }
    for (long row = 0; row < rows; row++, far += far_pitch, near += near_pitch) {
        if (((uintptr_t)far | (uintptr_t)near | bytes) % TUNE_WORD == 0)
            tune_request(queue, way, far, near, bytes, 1, 0);
        else if (way == TUNE_GET)
            tune_get_ragged(far, near, bytes);
        else
            tune_put_ragged(far, near, bytes);
    }
}

/* An array in main memory, and the buffer that holds a box of it. Rows are dense in both. */
typedef struct {
    int rank, cell_bytes;
    int wraps; /* whether a box may pass the array's edge, and go on from the other */
    int ring;  /* the axis along which the buffer is used round and round, or -1 */
    char *far;
    long first[TUNE_RANK], extent[TUNE_RANK], pitch[TUNE_RANK];
    char *near;
    long origin[TUNE_RANK], length[TUNE_RANK];
} tune_pair;

/* Cells along one axis that are in a row on both sides: their places there, and how many they are. */
typedef struct {
    long far, near, count;
} tune_stretch;

TUNE_INLINE tune_stretch tune_stretch_at(const tune_pair *pair, int axis, long at, long end) {
    tune_stretch stretch;
    stretch.far = pair->wraps ? tune_wrap(at - pair->first[axis], pair->extent[axis]) : at - pair->first[axis];
    stretch.near = axis == pair->ring ? tune_wrap(at, pair->length[axis]) : at - pair->origin[axis];
    stretch.count = tune_min_i64(end - at, pair->extent[axis] - stretch.far);
    if (axis == pair->ring) stretch.count = tune_min_i64(stretch.count, pair->length[axis] - stretch.near);
    return stretch;
}

TUNE_RUNTIME void tune_move_axis(tune_queue *queue, int way, const tune_pair *pair, const tune_box *box, int axis,
                                 char *far, char *near, long rows) {
    const int last = pair->rank - 1;
    long near_pitch = pair->cell_bytes;
    for (int inner = axis + 1; inner <= last; inner++) near_pitch *= pair->length[inner];
    for (long at = box->lo[axis]; at < box->hi[axis];) {
        tune_stretch stretch = tune_stretch_at(pair, axis, at, box->hi[axis]);
        char *const from = far + stretch.far * pair->pitch[axis], *const to = near + stretch.near * near_pitch;
        if (axis < last - 1) stretch.count = 1;
        if (axis < last)
            tune_move_axis(queue, way, pair, box, axis + 1, from, to, stretch.count);
        else
            tune_move_rows(queue, way, from, last > 0 ? pair->pitch[last - 1] : 0, to, pair->length[last] * near_pitch,
                           stretch.count * near_pitch, rows);
        at += stretch.count;
    }
}

/* Starts moving a box, which the caller has clipped to the array unless that wraps. */
TUNE_INLINE void tune_move(tune_queue *queue, int way, const tune_pair *pair, tune_box box) {
    tune_move_axis(queue, way, pair, &box, 0, pair->far, pair->near, 1);
}

/* For reads that no box can hold: lines of main memory, fetched as they are wanted. */
typedef struct tune_cache {
    const char *tags[TUNE_LINES];
    char lines[TUNE_LINES][TUNE_LINE_BYTES];
} tune_cache;

/* It lies so many bytes into local memory. */
TUNE_RUNTIME void tune_empty_cache(long offset) {
    tune_cache *const cache = tune_self->cache = (tune_cache *)(tune_ldm + offset);
    for (int line = 0; line < TUNE_LINES; line++) cache->tags[line] = 0;
}

/* The cell that is `at` bytes into an array of `bytes`. It is good until the next call. */
TUNE_INLINE const void *tune_fetch(const void *array, long bytes, unsigned long at) {
    tune_cache *const cache = tune_self->cache;
    const long start = at - at % TUNE_LINE_BYTES;
    char *const far = (char *)array + start;
    /* Rows that are a power of two apart would otherwise all want one line. */
    const unsigned long number = (uintptr_t)far / TUNE_LINE_BYTES;
    const int line = (number + number / TUNE_LINES + number / (TUNE_LINES * TUNE_LINES)) % TUNE_LINES;
    if (cache->tags[line] != far) {
        tune_move_rows(&tune_self->urgent, TUNE_GET, far, 0, cache->lines[line], 0,
                       tune_min_i64(TUNE_LINE_BYTES, bytes - start), 1);
        tune_await(&tune_self->urgent);
        cache->tags[line] = far;
    }
    return cache->lines[line] + (at - start);
}

#define TUNE_FETCH(name, T)                                                    \
    TUNE_RUNTIME T tune_fetch_##name(const void *array, long cells, long at) { \
        return *(const T *)tune_fetch(array, cells * sizeof(T), at * sizeof(T)); \
    }
TUNE_FETCH(f32, float) TUNE_FETCH(f64, double) TUNE_FETCH(i8, int8_t) TUNE_FETCH(i16, int16_t) TUNE_FETCH(i32, int32_t)
TUNE_FETCH(i64, int64_t) TUNE_FETCH(u8, uint8_t) TUNE_FETCH(u16, uint16_t) TUNE_FETCH(u32, uint32_t) TUNE_FETCH(u64, uint64_t)

/* This core's share of a copy, through a buffer after the two pointers. */
TUNE_RUNTIME void tune_copy_share(long bytes) {
    const long block = 2048;
    for (long at = athread_get_id(-1) * block; at < bytes; at += TUNE_CORES * block) {
        for (int way = TUNE_GET; way <= TUNE_PUT; way++) {
            tune_move_rows(&tune_self->gets, way, tune_memory[way == TUNE_GET] + at, 0, tune_ldm + 512, 0,
                           tune_min_i64(block, bytes - at), 1);
            tune_await(&tune_self->gets);
        }
    }
}

/* What every launch starts with. Gives the nest to run. */
TUNE_RUNTIME int tune_begin(const tune_launch *launch) {
    const tune_queue empty = {0, 0};
    tune_self->gets = tune_self->puts[0] = tune_self->puts[1] = tune_self->urgent = empty;
    tune_self->t = launch->t;
    tune_move_now(TUNE_GET, (char *)launch->memory, (char *)tune_memory, launch->pointers * sizeof(char *));
    if (launch->nest == TUNE_COPY) tune_copy_share(launch->bytes);
    return launch->nest;
}

#endif

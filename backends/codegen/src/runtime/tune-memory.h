/* A plan's memory, and the state of the processor during a run. */
#ifndef TUNE_MEMORY_H
#define TUNE_MEMORY_H

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "tune-math.h"

#define TUNE_PAGE 4096L
#define TUNE_HUGE_PAGE (2L << 20)
/* The span of addresses over which a second-level cache's sets repeat, or a multiple of it. */
#define TUNE_CACHE_WAY 65536L

/* Zeroed memory, or NULL. The threads touch it first, which places it near them and keeps page faults out of runs. */
static __attribute__((unused)) char *tune_allocate(long bytes, int threads) {
    void *memory = NULL;
    const int huge = bytes >= TUNE_HUGE_PAGE / 4;
    if (huge) bytes = (bytes + TUNE_HUGE_PAGE - 1) / TUNE_HUGE_PAGE * TUNE_HUGE_PAGE;
    if (posix_memalign(&memory, huge ? TUNE_HUGE_PAGE : 128, bytes > 0 ? bytes : 1)) return NULL;
#ifdef MADV_HUGEPAGE
    if (huge) madvise(memory, bytes, MADV_HUGEPAGE);
#endif
#pragma omp parallel for schedule(static) num_threads(threads) if (huge)
    for (long at = 0; at < bytes; at += TUNE_PAGE) memset((char *)memory + at, 0, tune_min_i64(TUNE_PAGE, bytes - at));
    return memory;
}

/* Where, in a block with TUNE_CACHE_WAY bytes to spare, to put a second copy of an array: its vectors
   aligned where the first's are, but its cells in other cache sets. */
TUNE_INLINE void *tune_beside(const void *array, char *block) {
    const uintptr_t apart = TUNE_CACHE_WAY / 2 + TUNE_PAGE / 2 + 5 * 64;
    return block + ((uintptr_t)array + apart - (uintptr_t)block) % TUNE_CACHE_WAY;
}

/* A field's levels move one slot on with each step. This puts them back where the caller expects them.
   Slots from `levels` on are ours, and need no contents. */
static __attribute__((unused)) void tune_restore_levels(void *const *slot, long slots, long levels, long bytes,
                                                        long steps) {
    const long moved = steps % slots;
    if (moved == 0) return;
#pragma omp for schedule(static)
    for (long at = 0; at < bytes; at += TUNE_PAGE) {
        const size_t length = tune_min_i64(TUNE_PAGE, bytes - at);
        char saved[TUNE_PAGE];
        for (long start = slots - 1, placed = 0; placed < slots; start--) {
            const char *first = start < levels ? memcpy(saved, (char *)slot[start] + at, length) : (char *)slot[start] + at;
            long to = start;
            do {
                const long from = (to + moved) % slots;
                if (to < levels) memcpy((char *)slot[to] + at, from == start ? first : (char *)slot[from] + at, length);
                to = from;
                placed++;
            } while (to != start);
        }
    }
}

/* Denormal numbers cost up to a hundred times as much as others, and a decaying wave is full of them.
   This flushes them on the calling thread, and gives the mode to put back. */
TUNE_INLINE unsigned long tune_flush_denormals(void) {
    unsigned long mode = 0;
#if defined(__SSE2__)
    mode = __builtin_ia32_stmxcsr();
    __builtin_ia32_ldmxcsr(mode | 0x8040);
#elif defined(__aarch64__)
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    __asm__ volatile("msr fpcr, %0" : : "r"(mode | 1UL << 24) : "memory");
#endif
    return mode;
}

TUNE_INLINE void tune_restore_denormals(unsigned long mode) {
#if defined(__SSE2__)
    __builtin_ia32_ldmxcsr(mode);
#elif defined(__aarch64__)
    __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
#else
    (void)mode;
#endif
}

#endif

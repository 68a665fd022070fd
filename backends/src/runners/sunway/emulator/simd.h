/* The compute core's vectors of four floats or doubles, emulated by those of gcc and clang. */
#ifndef TUNE_EMULATED_SIMD_H
#define TUNE_EMULATED_SIMD_H

#include <stdint.h>

typedef float floatv4 __attribute__((vector_size(16)));
typedef double doublev4 __attribute__((vector_size(32)));

void tune_emulate_misalignment(void) __attribute__((noreturn));

#define TUNE_ALIGNED(cell, bytes) ((uintptr_t)(cell) % (bytes) ? tune_emulate_misalignment() : (void)0)
#define simd_loadu(vector, cell) (TUNE_ALIGNED(cell, sizeof *(cell)), __builtin_memcpy(&(vector), cell, sizeof(vector)))
#define simd_storeu(vector, cell) (TUNE_ALIGNED(cell, sizeof *(cell)), __builtin_memcpy(cell, &(vector), sizeof(vector)))
#define simd_load(vector, cell) (TUNE_ALIGNED(cell, sizeof(vector)), simd_loadu(vector, cell))
#define simd_store(vector, cell) (TUNE_ALIGNED(cell, sizeof(vector)), simd_storeu(vector, cell))
#define simd_set_floatv4(a, b, c, d) ((floatv4){a, b, c, d})
#define simd_set_doublev4(a, b, c, d) ((doublev4){a, b, c, d})

#endif

#ifndef @NAME@_TUNED_H
#define @NAME@_TUNED_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct @NAME@_plan @NAME@_plan;

/* Zero means the tuned default. The sizes choose the first of these kernels that has them:
@LIST@ */
typedef struct {
    int threads;
@MEMBERS@} @NAME@_options;

/* NULL in: the first kernel. NULL out: no kernel has the sizes, no memory, or a bad option. A plan serves one call at a time. */
@NAME@_plan *@NAME@_create(const @NAME@_options *options);

/* Returns 0 on success. The arrays are dense, last index contiguous, and must not overlap. */
int @NAME@_run(@NAME@_plan *plan@PARAMETERS@);

/* For the array at this place among them: 0, and the extent at the plan's sizes, of each axis. */
int @NAME@_box(const @NAME@_plan *plan, int array, long *first, long *count);

@SEEK_DECLARATION@/* After a call has failed: why, in words. Each thread has its own. */
const char *@NAME@_error(void);

void @NAME@_destroy(@NAME@_plan *plan);

#ifdef __cplusplus
}
#endif

#endif

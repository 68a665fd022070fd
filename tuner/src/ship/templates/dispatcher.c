/* Passes each call to the kernel that was tuned for the plan's sizes. */
#include "@NAME@.h"

#include <stdlib.h>

@INCLUDES@
struct @NAME@_plan {
    int variant;
    void *inner;
};

static __thread const char *tune_failure = "";

static int tune_refuse(int status, const char *why) { return tune_failure = why, status; }

static int noting(int status, const char *(*why)(void)) {
    if (status) tune_failure = why();
    return status;
}

const char *@NAME@_error(void) { return tune_failure; }

@NAME@_plan *@NAME@_create(const @NAME@_options *options) {
    const @NAME@_options wanted = options ? *options : (@NAME@_options){0};
    @NAME@_plan *plan = malloc(sizeof *plan);
    if (!plan) return tune_failure = "there is not enough memory", NULL;
    *plan = (@NAME@_plan){-1, NULL};
@CHOICES@    if (plan->inner) return plan;
    if (plan->variant < 0) tune_failure = "no kernel was tuned for these sizes";
    free(plan);
    return NULL;
}

int @NAME@_run(@NAME@_plan *plan@PARAMETERS@) {
    switch (plan ? plan->variant : -1) {
@RUNS@    }
    return tune_refuse(1, "the plan is NULL");
}

int @NAME@_box(const @NAME@_plan *plan, int array, long *first, long *count) {
    /* For each kernel and array: how many axes it has, and their extents. */
    static const long shapes[][@ARRAYS@][18] = {
@SHAPES@    };
    if (!plan || array < 0 || array >= @ARRAYS@) return tune_refuse(1, "the plan is NULL, or no array has this number");
    const long *shape = shapes[plan->variant][array];
    for (int axis = 0; axis < shape[0]; axis++) first[axis] = 0, count[axis] = shape[1 + axis];
    return 0;
}

@SEEK@void @NAME@_destroy(@NAME@_plan *plan) {
    switch (plan ? plan->variant : -1) {
@DESTROYS@    }
    free(plan);
}

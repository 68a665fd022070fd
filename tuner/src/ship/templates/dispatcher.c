/* Passes each call to the kernel that was tuned for the plan's sizes. */
#include "@NAME@.h"

#include <stdlib.h>

@INCLUDES@
struct @NAME@_plan {
    int variant;
    void *inner;
};

static __thread const char *failure = "";

static int noting(int status, const char *(*why)(void)) {
    if (status) failure = why();
    return status;
}

const char *@NAME@_error(void) { return failure; }

@NAME@_plan *@NAME@_create(const @NAME@_options *options) {
    const @NAME@_options wanted = options ? *options : (@NAME@_options){0};
    @NAME@_plan *plan = malloc(sizeof *plan);
    if (!plan) return failure = "there is not enough memory", NULL;
    *plan = (@NAME@_plan){-1, NULL};
@CHOICES@    if (plan->inner) return plan;
    if (plan->variant < 0) failure = "no kernel was tuned for these sizes";
    free(plan);
    return NULL;
}

int @NAME@_run(@NAME@_plan *plan@PARAMETERS@) {
    switch (plan ? plan->variant : -1) {
@RUNS@    }
    return failure = "the plan is NULL", 1;
}

@SEEK@void @NAME@_destroy(@NAME@_plan *plan) {
    switch (plan ? plan->variant : -1) {
@DESTROYS@    }
    free(plan);
}

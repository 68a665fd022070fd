/* Passes each call to the kernel that was tuned for the plan's sizes. */
#include "@NAME@.h"

#include <stdlib.h>

@INCLUDES@
struct @NAME@_plan {
    int variant;
    void *inner;
};

@NAME@_plan *@NAME@_create(const @NAME@_options *options) {
    const @NAME@_options wanted = options ? *options : (@NAME@_options){0};
    @NAME@_plan *plan = malloc(sizeof *plan);
    if (!plan) return NULL;
    *plan = (@NAME@_plan){-1, NULL};
@CHOICES@    if (plan->inner) return plan;
    free(plan);
    return NULL;
}

int @NAME@_run(@NAME@_plan *plan@PARAMETERS@) {
    switch (plan ? plan->variant : -1) {
@RUNS@    }
    return 1;
}

@SEEK@void @NAME@_destroy(@NAME@_plan *plan) {
    switch (plan ? plan->variant : -1) {
@DESTROYS@    }
    free(plan);
}

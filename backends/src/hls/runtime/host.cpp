#include "@NAME@.h"

#include "tune-host.h"

#ifndef TUNE_XRT
@SIMULATE@
#endif

@TABLES@

struct @NAME@_plan {
    void *own;

    tune::Plan *operator->() const { return static_cast<tune::Plan *>(own); }
};

@NAME@_plan *@NAME@_create(const @NAME@_options *options) {
    const char *xclbin = options && options->xclbin ? options->xclbin : "@NAME@.xclbin";
    @NAME@_plan *plan = nullptr;
    tune::attempt([&] { plan = new @NAME@_plan{new tune::Plan(design, xclbin, options ? options->device : 0)}; });
    return plan;
}

@RUN@ {
    void *const arrays[] = {@ARRAYS@};
    return plan ? (*plan)->run(arrays, @STEPS@) : tune::Plan::refuse(1, "the plan is NULL");
}
@SEEK@

static inline int tune_refuse(int status, const char *why) { return snprintf(tune::error, sizeof tune::error, "%s", why), status; }

const char *@NAME@_error(void) { return tune::error; }

double @NAME@_offchip_bytes(const @NAME@_plan *plan) { return (*plan)->device.traffic; }

void @NAME@_destroy(@NAME@_plan *plan) {
    if (plan) delete plan->operator->();
    delete plan;
}

static __thread const char *tune_failure = "";

static int tune_refuse(int status, const char *why) {
    tune_failure = why;
    return status;
}

static @NAME@_plan *tune_no_plan(@NAME@_plan *plan, const char *why) {
    @NAME@_destroy(plan);
    tune_failure = why;
    return NULL;
}

const char *@NAME@_error(void) { return tune_failure; }

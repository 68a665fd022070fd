static void run_tuned(void **arrays, long steps) {
    (void)steps;
    restore(arrays);
    @NAME@_plan *plan = @NAME@_create(@OPTIONS@);
    if (!plan || @NAME@_run(plan, @ARGUMENTS@)) require(0, @NAME@_error());
    @NAME@_destroy(plan);
}

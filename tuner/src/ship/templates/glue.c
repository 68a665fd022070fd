
/* For the Python and Fortran modules. */
#ifdef __cplusplus
extern "C" {
#endif

/* Tells this export's library from any other of the same name. */
const char *@NAME@_stamp(void) { return "@STAMP@"; }

/* Makes a call fail, for a reason that the module has found. */
int @NAME@_refuse(const char *why) {
    static __thread char kept[400];
    unsigned length = 0;
    for (; why[length] && length + 1 < sizeof kept; length++) kept[length] = why[length];
    kept[length] = 0;
    return tune_refuse(1, kept);
}

#ifdef __cplusplus
}
#endif

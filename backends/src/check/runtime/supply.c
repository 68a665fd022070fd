void @NAME@_tune_fill(int filler, void *const *arrays);
void @NAME@_tune_drop_in(void *const *arrays);
#define TUNE_DROP_IN @NAME@_tune_drop_in

@TABLES@
/* Where each array's data comes from, if not from a range: one of the user's functions, a table above, or a file. */
static const struct {
    int filler;
    const void *cells;
    int is_in_file;
} SUPPLIES[] = {
@SUPPLIES@};

/* Random data will do for a missing file, unless data decides where the program reads, or when it ends. */
static void read_array(int a) {
    char name[300];
    snprintf(name, sizeof name, "%s.raw", ARRAYS[a].name);
    FILE *file = fopen(name, "rb");
    if (!file && !@IS_STEERED@) return;
    const int is_read = file && fread(initial[a], bytes_of(a), 1, file) && getc(file) == EOF;
    if (!is_read) fprintf(stderr, "@NAME@: %s has to hold the %zu bytes of %s, as NumPy's tofile writes them\n", name, bytes_of(a), ARRAYS[a].name);
    require(is_read, "the data that was tuned on is too large for this file, and random data would not suit");
    fclose(file);
}

/* A filler may take long, so what the first call gives is kept. */
static void supply(const struct run *run) {
    static void *kept[COUNT];
    static int is_kept;
    if (!is_kept) {
        for (int a = 0; a < COUNT; a++) {
            if (SUPPLIES[a].filler) memset(initial[a], 0, bytes_of(a));
            if (SUPPLIES[a].cells) memcpy(initial[a], SUPPLIES[a].cells, bytes_of(a));
            if (SUPPLIES[a].is_in_file) read_array(a);
        }
        for (int filler = 1; filler <= @FILLERS@; filler++) {
            restore(working);
            srand(1);
            @NAME@_tune_fill(filler, working);
            for (int a = 0; a < COUNT; a++)
                if (SUPPLIES[a].filler == filler) memcpy(initial[a], working[a], bytes_of(a));
        }
        for (int a = 0; a < COUNT; a++) {
            require((kept[a] = malloc(bytes_of(a))) != NULL, "out of memory");
            memcpy(kept[a], initial[a], bytes_of(a));
        }
        is_kept = 1;
    }
    for (int a = 0; a < COUNT; a++)
        if (run->fills[a].is_given) memcpy(initial[a], kept[a], bytes_of(a));
}

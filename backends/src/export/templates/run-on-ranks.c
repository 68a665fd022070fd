enum { MOST_AXES = 18 };

static const struct shape {
    int rank;
    long extents[MOST_AXES];
} SHAPES[] = {
@SHAPES@
};

struct part {
    long first[MOST_AXES], count[MOST_AXES];
};

/* Copies a part out of the whole array, or into it, and gives its bytes. With no memory it only counts. */
static size_t copy_part(int a, const struct part *part, char *own, char *whole, int outward) {
    const struct shape *shape = &SHAPES[a];
    const size_t size = tune_size(ARRAYS[a].type);
    size_t cells = 1;
    for (int axis = 0; axis < shape->rank; axis++) cells *= part->count[axis];
    for (size_t cell = 0; own && cell < cells; cell++) {
        size_t rest = cell, at = 0, pitch = size;
        for (int axis = shape->rank - 1; axis >= 0; axis--) {
            at += (part->first[axis] + rest % part->count[axis]) * pitch;
            rest /= part->count[axis];
            pitch *= shape->extents[axis];
        }
        memcpy(outward ? own + cell * size : whole + at, outward ? whole + at : own + cell * size, size);
    }
    return cells * size;
}

static void stop_mpi(void) { MPI_Finalize(); }

/* The kernel sees only this rank's part. Every rank then gets all the results, to compare. */
static void run_tuned(void **whole, long steps) {
    int has_started, provided, rank, ranks;
    (void)steps;
    MPI_Initialized(&has_started);
    if (!has_started) {
        MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
        atexit(stop_mpi);
    }
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    restore(whole);
    @NAME@_plan *plan = @NAME@_create(NULL);
    require(plan != NULL, @NAME@_error());
    struct part parts[COUNT];
    void *arrays[COUNT];
    for (int a = 0; a < COUNT; a++) {
        require(!@NAME@_box(plan, a, parts[a].first, parts[a].count), "there is no part");
        require(!!(arrays[a] = malloc(copy_part(a, &parts[a], NULL, NULL, 1))), "out of memory");
        copy_part(a, &parts[a], arrays[a], whole[a], 1);
    }
    if (@NAME@_run(plan, @ARGUMENTS@)) require(0, @NAME@_error());
    @NAME@_destroy(plan);
    for (int a = 0; a < COUNT; a++) {
        for (int owner = 0; owner < ranks; owner++) {
            struct part part = parts[a];
            MPI_Bcast(&part, sizeof part, MPI_BYTE, owner, MPI_COMM_WORLD);
            const size_t bytes = copy_part(a, &part, NULL, NULL, 0), most = 1 << 30;
            char *own = owner == rank ? arrays[a] : malloc(bytes);
            require(own != NULL, "out of memory");
            for (size_t at = 0; at < bytes; at += most)
                MPI_Bcast(own + at, (int)(bytes - at < most ? bytes - at : most), MPI_BYTE, owner, MPI_COMM_WORLD);
            copy_part(a, &part, own, whole[a], 0);
            free(own);
        }
    }
}

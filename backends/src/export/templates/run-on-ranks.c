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

static size_t cells_in(int a, const struct part *part) {
    size_t cells = 1;
    for (int axis = 0; axis < SHAPES[a].rank; axis++) cells *= part->count[axis];
    return cells;
}

/* Copies a part out of the whole array into the cells of `held`, which surround it, or else back. */
static void copy_part(int a, const struct part *part, const struct part *held, char *own, char *whole, int outward) {
    const struct shape *shape = &SHAPES[a];
    const size_t size = tune_size(ARRAYS[a].type), cells = cells_in(a, part);
    for (size_t cell = 0; cell < cells; cell++) {
        size_t rest = cell, near = 0, far = 0, near_pitch = size, far_pitch = size;
        for (int axis = shape->rank - 1; axis >= 0; axis--) {
            const long at = part->first[axis] + (long)(rest % part->count[axis]);
            near += (at - held->first[axis]) * near_pitch, far += at * far_pitch;
            rest /= part->count[axis];
            near_pitch *= held->count[axis], far_pitch *= shape->extents[axis];
        }
        memcpy(outward ? own + near : whole + far, outward ? whole + far : own + near, size);
    }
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
    struct part parts[COUNT][2]; /* our own cells, and those that we pass */
    void *arrays[COUNT];
    for (int a = 0; a < COUNT; a++) {
        require(!@NAME@_box(plan, a, parts[a][0].first, parts[a][0].count), "there is no part");
        require(!@NAME@_padded_box(plan, a, parts[a][1].first, parts[a][1].count), "there is no part");
        require(!!(arrays[a] = malloc(cells_in(a, &parts[a][1]) * tune_size(ARRAYS[a].type))), "out of memory");
        copy_part(a, &parts[a][0], &parts[a][1], arrays[a], whole[a], 1);
    }
    if (@NAME@_run(plan, @ARGUMENTS@)) require(0, @NAME@_error());
    @NAME@_destroy(plan);
    for (int a = 0; a < COUNT; a++) {
        for (int owner = 0; owner < ranks; owner++) {
            struct part part[2] = {parts[a][0], parts[a][1]};
            MPI_Bcast(part, sizeof part, MPI_BYTE, owner, MPI_COMM_WORLD);
            const size_t bytes = cells_in(a, &part[1]) * tune_size(ARRAYS[a].type), most = 1 << 30;
            char *own = owner == rank ? arrays[a] : malloc(bytes);
            require(own != NULL, "out of memory");
            for (size_t at = 0; at < bytes; at += most)
                MPI_Bcast(own + at, (int)(bytes - at < most ? bytes - at : most), MPI_BYTE, owner, MPI_COMM_WORLD);
            copy_part(a, &part[0], &part[1], own, whole[a], 0);
            free(own);
        }
    }
}

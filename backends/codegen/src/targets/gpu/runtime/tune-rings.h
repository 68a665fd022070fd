/* A plan's memory. Each array is a ring of slots, through which a field's levels move.
 * The header of CUDA or of OpenCL includes this, once it has said what memory is. */
#ifndef TUNE_RINGS_H
#define TUNE_RINGS_H

typedef struct {
    size_t bytes; /* of one slot */
    int slots;
    int given; /* how many of the first slots are the caller's array */
} tune_ring;

/* A slot, counted from the one that holds its ring's oldest level. */
typedef struct {
    int ring, level;
} tune_place;

typedef struct {
    tune_device devices[TUNE_DEVICES];
    const tune_ring *rings;
    tune_slot slots[TUNE_DEVICES][TUNE_RINGS][TUNE_SLOTS];
    int turns[TUNE_RINGS];
    /* The caller's arrays, and aligned copies of those that vectors cannot use. */
    tune_memory arrays[TUNE_RINGS], stand_ins[TUNE_RINGS];
    long t;
    int failed;
} tune_state;

static inline int tune_first_own_slot(const tune_state *self, int device, int ring) {
    return device ? 0 : self->rings[ring].given;
}

static inline void tune_allocate_rings(tune_state *self, const tune_ring *rings) {
    self->rings = rings;
    for (int device = 0; device < TUNE_DEVICES; device++)
        for (int ring = 0; ring < TUNE_RINGS; ring++)
            for (int slot = tune_first_own_slot(self, device, ring); slot < rings[ring].slots && !self->failed; slot++)
                self->failed = tune_allocate(&self->devices[device], rings[ring].bytes, &self->slots[device][ring][slot].memory);
}

static inline void tune_release(tune_state *self) {
    for (int device = 0; device < TUNE_DEVICES; device++) {
        for (int ring = 0; self->rings && ring < TUNE_RINGS; ring++)
            for (int slot = tune_first_own_slot(self, device, ring); slot < self->rings[ring].slots; slot++)
                tune_free(self->slots[device][ring][slot].memory);
        tune_close(&self->devices[device]);
    }
    for (int ring = 0; ring < TUNE_RINGS; ring++) tune_free(self->stand_ins[ring]);
}

static inline tune_slot tune_slot_at(const tune_state *self, int device, tune_place place) {
    return self->slots[device][place.ring][(self->turns[place.ring] + place.level) % self->rings[place.ring].slots];
}

static inline void tune_attach(tune_state *self, int ring, tune_memory array) {
    const tune_ring shape = self->rings[ring];
    self->arrays[ring] = array;
    self->turns[ring] = 0;
    if (!tune_is_aligned(array)) {
        if (!self->stand_ins[ring]) self->failed |= tune_allocate(self->devices, shape.given * shape.bytes, &self->stand_ins[ring]);
        const tune_slot from = {array, 0}, to = {self->stand_ins[ring], 0};
        if (!self->failed) self->failed = tune_copy(self->devices, from, to, shape.given * shape.bytes);
        array = to.memory;
    }
    for (int level = 0; level < shape.given; level++) {
        const tune_slot slot = {array, level * shape.bytes};
        self->slots[0][ring][level] = slot;
    }
}

static inline void tune_turn(tune_state *self, int ring, int by) {
    self->turns[ring] = (self->turns[ring] + by) % self->rings[ring].slots;
}

/* Brings an assigned array's levels home. One of the two orders overwrites nothing still wanted. */
static inline void tune_detach(tune_state *self, int ring) {
    const tune_ring shape = self->rings[ring];
    const tune_slot *slots = self->slots[0][ring], home = {self->arrays[ring], 0};
    const int turn = self->turns[ring];
    for (int done = 0; turn && done < shape.given && !self->failed; done++) {
        const int level = turn + shape.given > shape.slots ? shape.given - 1 - done : done;
        self->failed = tune_copy(self->devices, slots[(turn + level) % shape.slots], slots[level], shape.bytes);
    }
    if (slots[0].memory != home.memory && !self->failed) self->failed = tune_copy(self->devices, slots[0], home, shape.given * shape.bytes);
}

static inline int tune_finish(tune_state *self) {
    const int failed = tune_wait(self->devices) || self->failed;
    self->failed = 0;
    return failed ? 3 : 0;
}

#endif

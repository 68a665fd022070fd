/* A group of 64 compute cores on POSIX threads, as strict as the hardware and never kinder.
 *
 * A transfer lands only when its reply is awaited, and until then a get's destination holds NaNs. So a
 * missing wait gives a wrong answer. A transfer out of bounds or out of alignment ends the program, as
 * does using more local memory than a core has. Nothing here has the hardware's speed. */
#define _GNU_SOURCE
#include <link.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "athread.h"
#include "simd.h"
#include "slave.h"

enum { CORES = 64, LOCAL_BYTES = 64 << 10, LEAST_STACK_BYTES = 4 << 10, STACK_BYTES = 6 << 10, WORD = 4, POISON = 0xff };

typedef struct {
    const char *start, *end;
} span_t;

typedef struct {
    char *far, *near;
    long bytes, block, pitch;
    volatile int *reply;
    int is_put;
} transfer_t;

typedef struct {
    int number;
    span_t local;
    char *stack_top;
    transfer_t *pending;
    long pending_count, pending_room;
    double bytes, blocks, stored_bytes;
} __attribute__((aligned(128))) core_t;

static core_t cores[CORES];
/* Not thread-local storage, which would count as the core's. */
static pthread_key_t own_core;
static pthread_barrier_t starting, ending;
static enum { UNSTARTED, IDLE, BUSY, HALTED } state;
static void (*spawned)(void *);
static void *spawned_argument;
static span_t *lent;
static long lent_count;

static void __attribute__((noreturn, format(printf, 1, 2))) fail(const char *format, ...) {
    static pthread_mutex_t one_voice = PTHREAD_MUTEX_INITIALIZER;
    va_list values;
    pthread_mutex_lock(&one_voice);
    va_start(values, format);
    fputs("athread emulator: ", stderr);
    vfprintf(stderr, format, values);
    fputs("\n", stderr);
    _exit(70);
}

static void *resized(void *memory, size_t bytes) {
    if (!(memory = realloc(memory, bytes))) fail("out of memory");
    return memory;
}

static core_t *this_core(void) {
    core_t *core = state == BUSY ? pthread_getspecific(own_core) : NULL;
    if (!core) fail("the host core called a function of the compute cores");
    const long stack = core->stack_top - (char *)__builtin_frame_address(0);
    if (stack > STACK_BYTES) fail("a compute core's stack has grown to %ld bytes, and has room for %d", stack, STACK_BYTES);
    return core;
}

static void *serve(void *core) {
    pthread_setspecific(own_core, core);
    ((core_t *)core)->stack_top = __builtin_frame_address(0);
    for (;;) {
        pthread_barrier_wait(&starting);
        spawned(spawned_argument);
        ((core_t *)core)->pending_count = 0;
        pthread_barrier_wait(&ending);
    }
    return NULL;
}

int athread_init(void) {
    pthread_attr_t attributes;
    pthread_t thread;
    if (state != UNSTARTED) fail("athread_init was called twice");
    state = IDLE;
    pthread_key_create(&own_core, NULL);
    pthread_barrier_init(&starting, NULL, CORES + 1);
    pthread_barrier_init(&ending, NULL, CORES + 1);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 1 << 20);
    for (int number = 0; number < CORES; number++) {
        cores[number].number = number;
        if (pthread_create(&thread, &attributes, serve, &cores[number])) fail("cannot start 64 threads");
    }
    pthread_attr_destroy(&attributes);
    return 0;
}

int tune_emulate_spawn(void (*function)(void *), void *argument) {
    if (state != IDLE) fail("athread_spawn needs athread_init, and athread_join of the spawn before");
    spawned = function;
    spawned_argument = argument;
    state = BUSY;
    pthread_barrier_wait(&starting);
    return 0;
}

int athread_join(void) {
    if (state != BUSY) fail("athread_join follows no spawn");
    pthread_barrier_wait(&ending);
    state = IDLE;
    lent_count = 0;
    return 0;
}

int athread_halt(void) {
    state = HALTED;
    return 0;
}

int athread_get_id(int core) { return core < 0 ? this_core()->number : core; }

void tune_emulate_lend(const void *memory, long bytes) {
    lent = resized(lent, (lent_count + 1) * sizeof *lent);
    lent[lent_count++] = (span_t){memory, (const char *)memory + bytes};
}

static int holds(span_t outer, span_t inner) { return outer.start <= inner.start && inner.end <= outer.end; }

/* A search of the loaded code for the segment, of some type, that holds `wanted`. */
typedef struct {
    unsigned type;
    span_t wanted, found;
} search_t;

static int find_segment(struct dl_phdr_info *module, size_t size, void *context) {
    search_t *search = context;
    (void)size;
    for (const ElfW(Phdr) *segment = module->dlpi_phdr; segment < module->dlpi_phdr + module->dlpi_phnum; segment++) {
        const char *start = segment->p_type == PT_TLS ? module->dlpi_tls_data : (char *)module->dlpi_addr + segment->p_vaddr;
        search->found = (span_t){start, start + segment->p_memsz};
        if (segment->p_type == search->type && start && holds(search->found, search->wanted)) return 1;
    }
    return 0;
}

static void check_local(core_t *core, const char *what, const void *start, long bytes) {
    search_t search = {PT_TLS, {start, (const char *)start + bytes}, {0, 0}};
    if (holds(core->local, search.wanted)) return;
    if (!dl_iterate_phdr(find_segment, &search)) fail("core %d: %s is not within local memory", core->number, what);
    if (search.found.end - search.found.start > LOCAL_BYTES - LEAST_STACK_BYTES)
        fail("the kernel needs %td bytes of local memory, and a core has %d beside its stack",
             search.found.end - search.found.start, LOCAL_BYTES - LEAST_STACK_BYTES);
    core->local = search.found;
}

/* A get may take in the rest of an array's first and last words, which no page can end within. */
static void check_main(const core_t *core, const char *start, long bytes, int is_put) {
    search_t search = {PT_LOAD, {start, start + bytes}, {0, 0}};
    for (long place = 0; place < lent_count; place++) {
        span_t block = lent[place];
        if (!is_put) {
            block.start -= (uintptr_t)block.start % WORD;
            block.end += (0 - (uintptr_t)block.end) % WORD;
        }
        if (holds(block, search.wanted)) return;
    }
    if (is_put || !dl_iterate_phdr(find_segment, &search))
        fail("core %d: a %s over %ld bytes of main memory is out of bounds", core->number, is_put ? "put" : "get", bytes);
}

static int request(dma_mode mode, transfer_t transfer, int stride) {
    core_t *core = this_core();
    if (mode != PE_MODE) fail("only PE_MODE is emulated");
    if (transfer.block == 0 && stride == 0) transfer.block = transfer.bytes;
    if (transfer.bytes <= 0 || transfer.block <= 0 || stride < 0 || transfer.bytes % transfer.block)
        fail("core %d: %ld bytes are no whole number of blocks of %ld", core->number, transfer.bytes, transfer.block);
    if (((uintptr_t)transfer.far | (uintptr_t)transfer.near | transfer.block | stride) % WORD)
        fail("core %d: a transfer is not aligned to %d bytes", core->number, WORD);
    transfer.pitch = transfer.block + stride;
    check_local(core, "a reply word", (const void *)transfer.reply, sizeof *transfer.reply);
    check_local(core, "a transfer's buffer", transfer.near, transfer.bytes);
    check_main(core, transfer.far, transfer.bytes / transfer.block * transfer.pitch - stride, transfer.is_put);
    if (!transfer.is_put) memset(transfer.near, POISON, transfer.bytes);
    if (core->pending_count == core->pending_room)
        core->pending = resized(core->pending, (core->pending_room = 2 * core->pending_room + 64) * sizeof transfer);
    core->pending[core->pending_count++] = transfer;
    core->bytes += transfer.bytes;
    core->blocks += transfer.bytes / transfer.block;
    return 0;
}

int athread_get(dma_mode mode, void *source, void *destination, int bytes, void *reply, char mask, int stride, int block) {
    if (mask) fail("only a mask of 0 is emulated");
    return request(mode, (transfer_t){source, destination, bytes, block, 0, reply, 0}, stride);
}

int athread_put(dma_mode mode, void *source, void *destination, int bytes, void *reply, int stride, int block) {
    return request(mode, (transfer_t){destination, source, bytes, block, 0, reply, 1}, stride);
}

static void land(const transfer_t *transfer) {
    char *far = transfer->far;
    for (long at = 0; at < transfer->bytes; at += transfer->block, far += transfer->pitch)
        memcpy(transfer->is_put ? far : transfer->near + at, transfer->is_put ? transfer->near + at : far, transfer->block);
    ++*transfer->reply;
}

/* The hardware promises no order, so the latest land first. */
void tune_emulate_spin(volatile int *reply, int count) {
    core_t *core = this_core();
    long kept = core->pending_count;
    for (; kept > 0 && *reply < count; kept--) {
        transfer_t *transfer = &core->pending[kept - 1];
        if (transfer->reply != reply) continue;
        land(transfer);
        transfer->reply = NULL;
    }
    if (*reply != count) fail("core %d: it waits for %d replies, and would get %d", core->number, count, *reply);
    for (long place = kept; place < core->pending_count; place++)
        if (core->pending[place].reply) core->pending[kept++] = core->pending[place];
    core->pending_count = kept;
}

void tune_emulate_store(char *cell, char value) {
    core_t *core = this_core();
    check_main(core, cell, 1, 1);
    *cell = value;
    core->stored_bytes++;
}

void tune_emulate_misalignment(void) { fail("a vector's cells are not aligned"); }

void tune_take_dma_counts(double *bytes, double *blocks, double *stored_bytes) {
    *bytes = *blocks = *stored_bytes = 0;
    for (core_t *core = cores; core < cores + CORES; core++) {
        *bytes += core->bytes;
        *blocks += core->blocks;
        *stored_bytes += core->stored_bytes;
        core->bytes = core->blocks = core->stored_bytes = 0;
    }
}

/* As much of CUDA as tune's kernels and their hosts use, for checking them on a CPU. It says nothing of speed.
 *
 * A block's threads are fibers, or real threads under ThreadSanitizer. Blocks run one after another. */
#include <pthread.h>
#include <setjmp.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <vector>

#define __global__
#define __device__
#define __constant__
#define __forceinline__ inline
#define __launch_bounds__(...)

#if defined(__SANITIZE_THREAD__)
#define TUNE_REAL_THREADS
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define TUNE_REAL_THREADS
#endif
#endif

#define tune_fail(...) (fprintf(stderr, __VA_ARGS__), fputc('\n', stderr), _Exit(1))

struct dim3 {
    unsigned x, y, z;
    constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};
static thread_local dim3 threadIdx;
static dim3 blockIdx;

#define TUNE_VECTORS(name, T)                                                        \
    struct name##2 { T x, y; };                                                      \
    struct name##4 { T x, y, z, w; };                                                \
    static inline name##2 make_##name##2(T x, T y) { return {x, y}; }                \
    static inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
TUNE_VECTORS(float, float) TUNE_VECTORS(double, double) TUNE_VECTORS(char, int8_t) TUNE_VECTORS(uchar, uint8_t)
TUNE_VECTORS(short, int16_t) TUNE_VECTORS(ushort, uint16_t) TUNE_VECTORS(int, int32_t) TUNE_VECTORS(uint, uint32_t)
TUNE_VECTORS(long, int64_t) TUNE_VECTORS(ulong, uint64_t)

/* Device memory. Traffic is the 32-byte sectors that each block reads and writes, each counted once for that block. */

enum { TUNE_SECTOR = 32, TUNE_MOST_SHARED = 256 << 10, TUNE_DEFAULT_SHARED = 48 << 10, TUNE_MOST_THREADS = 1024 };

struct tune_allocation {
    char *start;
    size_t bytes;
    uint32_t *last_block[2]; /* for each sector: the last to read it, and the last to write it */
    tune_allocation *next;
};
static tune_allocation *tune_allocations;
static uint32_t tune_blocks_run;
static uint64_t tune_traffic;
static size_t tune_shared_bytes;
alignas(16) static unsigned char tune_shared[TUNE_MOST_SHARED];

static tune_allocation *tune_allocation_of(const char *pointer) {
    for (tune_allocation *found = tune_allocations; found; found = found->next)
        if (found->start <= pointer && pointer < found->start + found->bytes) return found;
    tune_fail("a kernel was given a pointer that is not to device memory");
}

__attribute__((noinline)) static char *tune_touch(tune_allocation *allocation, char *cell, size_t bytes, int writes) {
    const size_t offset = cell - allocation->start;
    if (offset >= allocation->bytes || offset + bytes > allocation->bytes || offset & (bytes - 1))
        tune_fail("block %u %s %zu bytes at offset %td of a buffer of %zu, which is outside it or misaligned", blockIdx.x,
                  writes ? "wrote" : "read", bytes, (ptrdiff_t)offset, allocation->bytes);
    uint32_t *last = &allocation->last_block[writes][offset / TUNE_SECTOR];
    if (__atomic_load_n(last, __ATOMIC_RELAXED) != tune_blocks_run && __atomic_exchange_n(last, tune_blocks_run, __ATOMIC_RELAXED) != tune_blocks_run)
        __atomic_fetch_add(&tune_traffic, TUNE_SECTOR, __ATOMIC_RELAXED);
    return cell;
}

template <class T, int WRITES> struct tune_pointer {
    T *cells;
    tune_allocation *allocation;
    template <class V> V &as(long first) const { return *(V *)tune_touch(allocation, (char *)(cells + first), sizeof(V), WRITES); }
    T &operator[](long cell) const { return as<T>(cell); }
};

#define TUNE_IN(T) const tune_pointer<const T, 0>
#define TUNE_OUT(T) const tune_pointer<T, 1>
#define TUNE_ALONE
#define tune_load(V, array, first) array.as<const V>(first)
#define tune_store(V, array, first, ...) (array.as<V>(first) = make_##V(__VA_ARGS__))

/* Threads. */

static void (*tune_kernel_call)(void *);
static void *tune_kernel_state;
static dim3 tune_block;

static void tune_become(unsigned thread) {
    threadIdx = dim3(thread % tune_block.x, thread / tune_block.x % tune_block.y, thread / tune_block.x / tune_block.y);
}

/* Shared memory. An asynchronous copy spoils its target at once, and lands only when it is waited for. */

template <class V> static inline V *tune_shared_word(void *cell) {
    const size_t offset = (unsigned char *)cell - tune_shared;
    if (offset + sizeof(V) > tune_shared_bytes || offset % sizeof(V))
        tune_fail("block %u used %zu bytes at offset %td of shared memory, which is outside it or misaligned", blockIdx.x, sizeof(V), (ptrdiff_t)offset);
    return (V *)cell;
}

struct tune_copy_under_way {
    void *to;
    const void *from;
    size_t bytes;
    unsigned age; /* in groups */
};
static std::vector<tune_copy_under_way> tune_copies[TUNE_MOST_THREADS];

static inline std::vector<tune_copy_under_way> &tune_own_copies() {
    return tune_copies[threadIdx.x + tune_block.x * (threadIdx.y + tune_block.y * threadIdx.z)];
}

static inline void tune_start_copy(void *to, const void *from, size_t bytes) {
    memset(to, 0xff, bytes);
    tune_own_copies().push_back({to, from, bytes, 0});
}

static inline void tune_await_older(unsigned groups) {
    std::vector<tune_copy_under_way> &copies = tune_own_copies();
    size_t landed = 0;
    for (tune_copy_under_way &copy : copies)
        if (++copy.age > groups) memcpy(copy.to, copy.from, copy.bytes), landed++;
    copies.erase(copies.begin(), copies.begin() + landed);
}

#define tune_load_shared(V, array, first) (*tune_shared_word<V>(array + (first)))
#define tune_store_shared(V, array, first, ...) (tune_load_shared(V, array, first) = make_##V(__VA_ARGS__))
#define tune_copy_async(V, to, first, from, source) tune_start_copy(&tune_load_shared(V, to, first), &tune_load(V, from, source), sizeof(V))

static void tune_begin_block(unsigned block, size_t shared_bytes) {
    tune_shared_bytes = shared_bytes;
    blockIdx = dim3(block, 0, 0);
    tune_blocks_run++;
    memset(tune_shared, 0xff, shared_bytes); /* NaN, so that a read before any write shows */
}

#ifdef TUNE_REAL_THREADS

static pthread_barrier_t tune_barrier, tune_between_blocks;
static unsigned tune_blocks;

static inline void __syncthreads() { pthread_barrier_wait(&tune_barrier); }

static void *tune_thread(void *number) {
    tune_become((uintptr_t)number);
    for (unsigned block = 0; block < tune_blocks; block++) {
        pthread_barrier_wait(&tune_between_blocks);
        tune_kernel_call(tune_kernel_state);
        pthread_barrier_wait(&tune_between_blocks);
    }
    return NULL;
}

static void tune_run_blocks(unsigned blocks, unsigned count, size_t shared_bytes) {
    pthread_t threads[TUNE_MOST_THREADS];
    pthread_barrier_init(&tune_barrier, NULL, count);
    pthread_barrier_init(&tune_between_blocks, NULL, count + 1);
    tune_blocks = blocks;
    for (uintptr_t thread = 0; thread < count; thread++)
        if (pthread_create(&threads[thread], NULL, tune_thread, (void *)thread)) tune_fail("cannot start %u threads", count);
    for (unsigned block = 0; block < blocks; block++) {
        tune_begin_block(block, shared_bytes);
        pthread_barrier_wait(&tune_between_blocks);
        pthread_barrier_wait(&tune_between_blocks);
    }
    for (unsigned thread = 0; thread < count; thread++) pthread_join(threads[thread], NULL);
    pthread_barrier_destroy(&tune_barrier);
    pthread_barrier_destroy(&tune_between_blocks);
}

#else

/* A context only starts a fiber, since switching by contexts costs a system call. */
static struct tune_fiber {
    jmp_buf resume;
    bool has_started, is_waiting;
} tune_fibers[TUNE_MOST_THREADS], *tune_running;
static jmp_buf tune_scheduler;

__attribute__((noinline)) static void tune_yield(bool is_waiting) {
    if (!tune_running) tune_fail("in block %u, a thread came to a barrier that the first thread did not", blockIdx.x);
    tune_running->is_waiting = is_waiting;
    if (!_setjmp(tune_running->resume)) _longjmp(tune_scheduler, 1);
}

static inline void __syncthreads() { tune_yield(true); }

static void tune_fiber_main() {
    for (;;) {
        tune_kernel_call(tune_kernel_state);
        tune_yield(false);
    }
}

static void tune_start_fiber() {
    enum { STACK = 1 << 20 };
    ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_size = STACK;
    context.uc_stack.ss_sp = mmap(NULL, STACK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (context.uc_stack.ss_sp == MAP_FAILED) tune_fail("no memory for a thread's stack");
    makecontext(&context, tune_fiber_main, 0);
    tune_running->has_started = true;
    setcontext(&context);
}

/* Runs a thread to its next barrier, and says so, or to its end. */
__attribute__((noinline)) static bool tune_resume(unsigned thread) {
    tune_become(thread);
    tune_running = &tune_fibers[thread];
    if (!_setjmp(tune_scheduler)) {
        if (!tune_running->has_started) tune_start_fiber();
        _longjmp(tune_running->resume, 1);
    }
    return tune_running->is_waiting;
}

static void tune_run_blocks(unsigned blocks, unsigned count, size_t shared_bytes) {
    for (unsigned block = 0; block < blocks; block++) {
        tune_begin_block(block, shared_bytes);
        bool waits = tune_resume(0);
        if (!waits) {
            tune_running = NULL;
            for (unsigned thread = 1; thread < count; thread++) tune_become(thread), tune_kernel_call(tune_kernel_state);
        }
        /* The order turns round at every barrier, so that a missing one spoils the answer either way. */
        for (unsigned round = 0; waits; round++)
            for (unsigned turn = !round; turn < count; turn++) {
                const bool is_waiting = tune_resume(round % 2 ? count - 1 - turn : turn);
                if (turn && is_waiting != waits) tune_fail("in block %u, some threads ended while others waited at a barrier", block);
                waits = is_waiting;
            }
    }
}

#endif

/* The runtime's functions. */

typedef struct CUstream_st *cudaStream_t;
enum { cudaSuccess, cudaErrorInvalidValue, cudaErrorMemoryAllocation };
enum { cudaMemcpyDeviceToDevice, cudaFuncAttributeMaxDynamicSharedMemorySize };

static int cudaMalloc(void **pointer, size_t bytes) {
    const size_t sectors = bytes / TUNE_SECTOR + 1;
    uint32_t *stamps = (uint32_t *)calloc(2 * sectors, sizeof *stamps);
    if (!stamps || posix_memalign(pointer, 256, bytes)) return cudaErrorMemoryAllocation;
    memset(*pointer, 0xff, bytes);
    tune_allocations = new tune_allocation{(char *)*pointer, bytes, {stamps, stamps + sectors}, tune_allocations};
    return cudaSuccess;
}

/* The process is about to end. */
static inline int cudaFree(void *) { return cudaSuccess; }

static inline int cudaStreamSynchronize(cudaStream_t) { return cudaSuccess; }

static inline int cudaMemcpyAsync(void *to, const void *from, size_t bytes, int, cudaStream_t) {
    memcpy(to, from, bytes);
    tune_traffic += 2 * bytes;
    return cudaSuccess;
}

static struct tune_allowance {
    const void *kernel;
    size_t shared_bytes;
    tune_allowance *next;
} *tune_allowances;

template <class Function> static int cudaFuncSetAttribute(Function *kernel, int, int bytes) {
    tune_allowances = new tune_allowance{(const void *)kernel, (size_t)bytes, tune_allowances};
    return bytes <= TUNE_MOST_SHARED ? cudaSuccess : cudaErrorInvalidValue;
}

static inline int tune_argument(void *value, int *) { return *(int *)value; }

template <class T, int WRITES> static tune_pointer<T, WRITES> tune_argument(void *value, tune_pointer<T, WRITES> *) {
    return {*(T **)value, tune_allocation_of(*(char **)value)};
}

template <class... Parameter> static void tune_run_kernel(void (*kernel)(Parameter...), unsigned blocks, size_t shared_bytes, Parameter... values) {
    auto call = [&] { kernel(values...); };
    tune_kernel_state = &call;
    tune_kernel_call = [](void *state) { (*(decltype(call) *)state)(); };
    tune_run_blocks(blocks, tune_block.x * tune_block.y * tune_block.z, shared_bytes);
}

template <class... Parameter>
static int cudaLaunchKernel(void (*kernel)(Parameter...), dim3 grid, dim3 block, void **arguments, size_t shared_bytes, cudaStream_t) {
    size_t allowed = TUNE_DEFAULT_SHARED;
    for (tune_allowance *found = tune_allowances; found; found = found->next)
        if (found->kernel == (const void *)kernel) allowed = found->shared_bytes;
    if (shared_bytes > allowed || block.x * block.y * block.z > TUNE_MOST_THREADS || !grid.x) return cudaErrorInvalidValue;
    tune_block = block;
    /* Braces take the arguments in order, which a plain call need not. */
    struct launch {
        launch(void (*kernel)(Parameter...), unsigned blocks, size_t shared_bytes, Parameter... values) { tune_run_kernel(kernel, blocks, shared_bytes, values...); }
    };
    launch{kernel, grid.x, shared_bytes, tune_argument(*arguments++, (Parameter *)NULL)...};
    return cudaSuccess;
}

/* Dataflow on the host. Tasks run concurrently, as coroutines, and a FIFO holds only its declared
 * depth. Vitis's own C simulation runs tasks one after another through endless FIFOs, so it cannot
 * deadlock where the hardware would. With blocking reads and writes, the order in which tasks take
 * turns decides nothing: a design that finishes here finishes under every schedule. */
#ifndef TUNE_SIMULATION_H
#define TUNE_SIMULATION_H

#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#pragma GCC diagnostic ignored "-Wunknown-pragmas"
#ifndef __clang__
/* A window is full of whatever was there until its stream arrives, and such cells are never used. */
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#pragma GCC diagnostic ignored "-Wuninitialized"
#endif

namespace tune {

struct Task;

struct Channel {
    const char *name;
    size_t depth, count = 0;
    Task *waiter = nullptr;
};

struct Task {
    /* A task's on-chip memories are its local arrays. Only the pages that it touches are real. */
    static constexpr size_t STACK_BYTES = 256 << 20;

    ucontext_t context;
    void *stack;
    const char *call;
    void (*body)(void *);
    alignas(16) char closure[4096];
    Task *parent, *next_ready, *older;
    int children;
    bool is_joining;
    const Channel *awaited;
};

class Scheduler {
public:
    char complaint[3000];

    static Scheduler &instance() {
        static thread_local Scheduler only;
        return only;
    }

    /* Runs a function and all that it starts. False if they failed, with the reason in `complaint`. */
    template <class Body> bool run(Body body) {
        complaint[0] = 0;
        current = first_ready = newest = nullptr;
        unfinished = 0;
        start("the host", body);
        while (first_ready && !complaint[0]) {
            current = first_ready;
            first_ready = current->next_ready;
            swapcontext(&home, &current->context);
        }
        if (unfinished && !complaint[0]) describe_deadlock();
        while (Task *task = newest) {
            newest = task->older;
            munmap(task->stack, Task::STACK_BYTES);
            free(task);
        }
        return !complaint[0];
    }

    template <class Body> void start(const char *call, Body body) {
        static_assert(sizeof body <= sizeof Task::closure, "a task has too many arguments");
        start(call, [](void *closure) { (*static_cast<Body *>(closure))(); }, &body, sizeof body);
    }

    /* Waits for the tasks that the current one has started. */
    void join() {
        current->is_joining = current->children > 0;
        if (current->is_joining) pause();
    }

    __attribute__((noinline)) void wait_for(Channel &channel) {
        channel.waiter = current;
        current->awaited = &channel;
        pause();
    }

    __attribute__((noinline)) void wake(Channel &channel) {
        channel.waiter->awaited = nullptr;
        make_ready(channel.waiter);
        channel.waiter = nullptr;
    }

    /* Ends the run, from within a task. */
    __attribute__((noinline, noreturn)) void fail(const char *what, const char *name) {
        add("%s `%s`, in %s", what, name, current->call);
        pause();
        abort();
    }

private:
    ucontext_t home;
    Task *current, *first_ready, *last_ready, *newest;
    int unfinished;

    __attribute__((noinline)) void start(const char *call, void (*body)(void *), const void *closure, size_t bytes) {
        Task *task = static_cast<Task *>(calloc(1, sizeof(Task)));
        const int kind = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK;
        void *stack = task ? mmap(nullptr, Task::STACK_BYTES, PROT_READ | PROT_WRITE, kind, -1, 0) : MAP_FAILED;
        if (stack == MAP_FAILED) {
            free(task);
            return add("no memory for the task %s\n", call);
        }
        task->stack = stack, task->call = call, task->body = body, task->parent = current, task->older = newest;
        memcpy(task->closure, closure, bytes);
        getcontext(&task->context);
        task->context.uc_stack.ss_sp = stack;
        task->context.uc_stack.ss_size = Task::STACK_BYTES;
        task->context.uc_link = &home;
        makecontext(&task->context, enter, 0);
        if (current) current->children++;
        newest = task;
        unfinished++;
        make_ready(task);
    }

    static void enter() {
        Scheduler &self = instance();
        Task *task = self.current;
        task->body(task->closure);
        self.unfinished--;
        if (task->parent && --task->parent->children == 0 && task->parent->is_joining) self.make_ready(task->parent);
    }

    void pause() { swapcontext(&current->context, &home); }

    void make_ready(Task *task) {
        task->next_ready = nullptr;
        (first_ready ? last_ready->next_ready : first_ready) = task;
        last_ready = task;
    }

    /* The shallowest of the full FIFOs is the likeliest cause, so it comes first. */
    void describe_deadlock() {
        add("deadlock: every task is waiting");
        for (int full = 1; full >= 0; full--)
            while (Task *task = shallowest(full)) {
                const Channel &channel = *task->awaited;
                add("\n  `%s` is %s (depth %zu), which stops %.*s", channel.name, full ? "full" : "empty", channel.depth,
                    (int)strcspn(task->call, "("), task->call);
                task->awaited = nullptr;
            }
    }

    Task *shallowest(bool full) const {
        Task *found = nullptr;
        for (Task *task = newest; task; task = task->older)
            if (task->awaited && (task->awaited->count > 0) == full && (!found || task->awaited->depth <= found->awaited->depth))
                found = task;
        return found;
    }

    __attribute__((format(printf, 2, 3))) void add(const char *format, ...) {
        const size_t used = strlen(complaint);
        va_list values;
        va_start(values, format);
        vsnprintf(complaint + used, sizeof complaint - used, format, values);
        va_end(values);
    }
};

} // namespace tune

namespace hls {

template <class T, size_t N> struct vector {
    T cells[N];
    T &operator[](size_t lane) { return cells[lane]; }
    const T &operator[](size_t lane) const { return cells[lane]; }
};

template <class T, int DEPTH = 0> class stream;

template <class T> class stream<T, 0> {
public:
    explicit stream(const char *name, size_t depth = 2) : words(static_cast<T *>(malloc(depth * sizeof(T)))) {
        channel.name = name, channel.depth = depth;
        if (!words) tune::Scheduler::instance().fail("no memory for", name);
    }
    stream(const stream &) = delete;

    /* In hardware, what is left would be read by the next launch. */
    __attribute__((noinline)) ~stream() {
        free(words);
        if (channel.count) tune::Scheduler::instance().fail("words were left in", channel.name);
    }

    T read() {
        if (channel.count == 0) tune::Scheduler::instance().wait_for(channel);
        const T word = words[oldest];
        oldest = oldest + 1 == channel.depth ? 0 : oldest + 1;
        channel.count--;
        if (channel.waiter) tune::Scheduler::instance().wake(channel);
        return word;
    }

    void write(const T &word) {
        if (channel.count == channel.depth) tune::Scheduler::instance().wait_for(channel);
        words[vacant] = word;
        vacant = vacant + 1 == channel.depth ? 0 : vacant + 1;
        channel.count++;
        if (channel.waiter) tune::Scheduler::instance().wake(channel);
    }

private:
    tune::Channel channel;
    T *words;
    size_t oldest = 0, vacant = 0;
};

template <class T, int DEPTH> struct stream : stream<T, 0> {
    explicit stream(const char *name) : stream<T, 0>(name, DEPTH) {}
};

} // namespace hls

/* A pointer to device memory that counts its traffic and keeps to its buffer. */
template <class T> struct tune_port {
    T *words;
    size_t bytes;
    const char *name;
    unsigned long long *traffic;

    T &operator[](size_t place) const {
        if (place >= bytes / sizeof(T)) tune::Scheduler::instance().fail("an access outside", name);
        *traffic += sizeof(T);
        return words[place];
    }
};

#define TUNE_TASKS tune::Scheduler &tune_scheduler = tune::Scheduler::instance()
#define TUNE_TASK(...) tune_scheduler.start(#__VA_ARGS__, [&] { __VA_ARGS__; })
#define TUNE_JOIN tune_scheduler.join()

#endif

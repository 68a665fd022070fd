/* A design's device: its buffers, and launches of its passes.
 * With TUNE_XRT the device is a card. Otherwise the kernels are called as functions. */
#ifndef TUNE_HOST_H
#define TUNE_HOST_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef TUNE_XRT
#include <stdexcept>
#include <string>
#include <vector>

#include <xrt/xrt_bo.h>
#include <xrt/xrt_device.h>
#include <xrt/xrt_kernel.h>
#else
#include <sys/resource.h>

#include "tune-hls.h"

namespace tune {
namespace {
struct Buffer;
}
} // namespace tune

static void tune_simulate(tune::Buffer *const *ports, int pass, int t0, int steps);
#endif

namespace tune {
namespace { /* One program may hold a design on a card and another in simulation. */

/* An array or a temporary in device memory, or one stripe or copy of it. */
struct Store {
    const char *name;
    size_t bytes;
    int slots;      /* the buffers that a launch finds, oldest first, and then those that it fills */
    int first_bank; /* of one for each buffer, or -1 for wherever its ports reach */
};

struct Port {
    int store, slot;
};

/* It takes the next of the ports, then the pass, t and the number of steps. */
struct Kernel {
    const char *name;
    int ports;
};

struct Design {
    const Store *stores;
    int store_count;
    const Port *ports;
    const Kernel *kernels;
    int kernel_count;

    int port_count() const {
        int count = 0;
        for (int k = 0; k < kernel_count; k++) count += kernels[k].ports;
        return count;
    }
};

template <class T> struct List {
    T *items;

    explicit List(int count) : items(new T[count]()) {}
    List(const List &) = delete;
    ~List() { delete[] items; }
    T &operator[](int place) { return items[place]; }
};

struct Failure {};

thread_local char error[3000];

[[noreturn]] void fail(const char *why) {
    snprintf(error, sizeof error, "%s", why);
    throw Failure();
}

#ifdef TUNE_XRT

struct Buffer {
    xrt::bo memory;
    char *host;

    void send() { memory.sync(XCL_BO_SYNC_BO_TO_DEVICE); }
    void fetch() { memory.sync(XCL_BO_SYNC_BO_FROM_DEVICE); }
};

struct Device {
    const Design &design;
    xrt::device card;
    std::vector<xrt::kernel> kernels;
    unsigned long long traffic = 0;

    Device(const Design &design, const char *xclbin, int number) try : design(design), card(number) {
        const xrt::uuid loaded = card.load_xclbin(xclbin);
        for (int k = 0; k < design.kernel_count; k++) kernels.emplace_back(card, loaded, design.kernels[k].name);
    } catch (const std::exception &cause) {
        fail((std::string("cannot use the card: ") + cause.what()).c_str());
    }

    void allocate(Buffer &buffer, int store, int slot) {
        const int first = design.stores[store].first_bank;
        buffer.memory = xrt::bo(card, design.stores[store].bytes, first < 0 ? group_of(store) : first + slot);
        buffer.host = buffer.memory.map<char *>();
    }

    int group_of(int store) const {
        const Port *port = design.ports;
        for (int k = 0;; k++)
            for (int argument = 0; argument < design.kernels[k].ports; argument++)
                if (port++->store == store) return kernels[k].group_id(argument);
    }

    /* Kernels feed one another, so all are started before any is waited for. */
    void launch(Buffer *const *ports, int pass, int t, int steps) {
        std::vector<xrt::run> runs(kernels.begin(), kernels.end());
        for (int k = 0; k < design.kernel_count; k++) {
            int argument = 0;
            while (argument < design.kernels[k].ports) runs[k].set_arg(argument++, (*ports++)->memory);
            for (int scalar : {pass, t, steps}) runs[k].set_arg(argument++, scalar);
            runs[k].start();
        }
        for (xrt::run &run : runs)
            if (run.wait() != ERT_CMD_STATE_COMPLETED) fail("a kernel did not complete");
    }
};

#else

struct Buffer {
    char *host = nullptr;
    size_t bytes;
    const char *name;
    unsigned long long *traffic;

    ~Buffer() { free(host); }
    void send() {}
    void fetch() {}

#ifdef TUNE_SIMULATE
    template <class Pointer> operator Pointer() { return Pointer{(decltype(Pointer::words))host, bytes, name, traffic}; }
#else
    template <class Pointer> operator Pointer() { return (Pointer)host; }
#endif
};

struct Device {
    const Design &design;
    unsigned long long traffic = 0;

    Device(const Design &design, const char *, int) : design(design) {}

    void allocate(Buffer &buffer, int store, int) {
        buffer.bytes = design.stores[store].bytes, buffer.name = design.stores[store].name, buffer.traffic = &traffic;
        if (posix_memalign((void **)&buffer.host, 4096, buffer.bytes)) fail("out of memory");
    }

    void launch(Buffer *const *ports, int pass, int t, int steps) {
#ifdef TUNE_SIMULATE
        if (!Scheduler::instance().run([=] { tune_simulate(ports, pass, t, steps); })) fail(Scheduler::instance().complaint);
#else
        /* In Vitis's C simulation, the on-chip memories are on this thread's stack. */
        rlimit stack;
        if (!getrlimit(RLIMIT_STACK, &stack)) stack.rlim_cur = stack.rlim_max, setrlimit(RLIMIT_STACK, &stack);
        launch_on_copies(ports, pass, t, steps);
#endif
    }

    /* Co-simulation gives every pointer memory of its own, and copies each back whole. Ports that
     * share a buffer would undo one another's stores, so each gets a copy, and the changes are merged. */
    void launch_on_copies(Buffer *const *ports, int pass, int t, int steps) {
        const int count = design.port_count();
        List<Buffer> copies(count);
        List<Buffer *> passed(count);
        for (int port = 0; port < count; port++) {
            allocate(*(passed[port] = &copies[port]), design.ports[port].store, 0);
            memcpy(copies[port].host, ports[port]->host, copies[port].bytes);
        }
        tune_simulate(passed.items, pass, t, steps);
        for (int port = 0; port < count; port++)
            for (size_t byte = 0; byte < copies[port].bytes; byte++) copies[port].host[byte] ^= ports[port]->host[byte];
        /* No two ports of a launch store to the same cell. */
        for (int port = 0; port < count; port++)
            for (size_t byte = 0; byte < copies[port].bytes; byte++) ports[port]->host[byte] ^= copies[port].host[byte];
    }
};

#endif

/* Turns exceptions into a status, for callers in C. */
template <class Work> int attempt(Work work) {
    try {
        work();
        return 0;
    } catch (const Failure &) {
#ifdef TUNE_XRT
    } catch (const std::exception &cause) {
        snprintf(error, sizeof error, "%s", cause.what());
#endif
    } catch (...) {
        snprintf(error, sizeof error, "out of memory");
    }
    fprintf(stderr, "%s\n", error);
    return 3;
}

class Plan {
public:
    Device device;

    Plan(const Design &design, const char *xclbin, int number)
        : device(design, xclbin, number), design(design), buffers(first_buffer(design.store_count)), turns(design.store_count) {
        for (int store = 0; store < design.store_count; store++)
            for (int slot = 0; slot < slots(store); slot++) {
                Buffer &own = buffer(store, slot);
                device.allocate(own, store, slot);
                memset(own.host, 0, design.stores[store].bytes);
                own.send();
            }
    }

    Buffer &buffer(int store, int slot) { return buffers[first_buffer(store) + (turns[store] + slot) % slots(store)]; }

    /* These two move an array that lies in device memory as it does on the host. */
    void send(int store, const void *array) {
        memcpy(buffer(store, 0).host, array, design.stores[store].bytes);
        buffer(store, 0).send();
    }

    void fetch(int store, void *array) {
        buffer(store, 0).fetch();
        memcpy(array, buffer(store, 0).host, design.stores[store].bytes);
    }

    void turn(int store, int by) { turns[store] = (turns[store] + by) % slots(store); }

    void launch(int pass, long t, long steps) {
        const int count = design.port_count();
        List<Buffer *> ports(count);
        for (int port = 0; port < count; port++) ports[port] = &buffer(design.ports[port].store, design.ports[port].slot);
        device.launch(ports.items, pass, (int)t, (int)steps);
    }

private:
    const Design &design;
    List<Buffer> buffers;
    /* How far each store's buffers have rotated. */
    List<int> turns;

    int slots(int store) const { return design.stores[store].slots; }

    int first_buffer(int store) const { return store ? first_buffer(store - 1) + slots(store - 1) : 0; }
};

} // namespace
} // namespace tune

/* An exported plan has external linkage, so it cannot name the type. */
#define tune_device(plan) static_cast<tune::Plan *>((plan)->own)

#endif

/* Calls the kernel once, on arguments from files, and writes them back. */
#include <stdio.h>
#include <stdlib.h>

extern "C" void tune_call(void *const *slots);

static const char *const FILES[] = {@FILES@};
static const size_t BYTES[] = {@BYTES@};
enum { COUNT = sizeof BYTES / sizeof *BYTES };

static bool exchange(void *const *slots, bool inward) {
    for (int slot = 0; slot < COUNT; slot++) {
        FILE *file = fopen(FILES[slot], inward ? "rb" : "wb");
        if (!file || (inward ? fread(slots[slot], 1, BYTES[slot], file) : fwrite(slots[slot], 1, BYTES[slot], file)) != BYTES[slot] ||
            fclose(file))
            return false;
    }
    return true;
}

int main() {
    void *slots[COUNT];
    for (int slot = 0; slot < COUNT; slot++)
        if (posix_memalign(&slots[slot], 4096, BYTES[slot])) return 1;
    if (!exchange(slots, true)) return 1;
    tune_call(slots);
    return !exchange(slots, false);
}

/* Calls the check in the library that is its first argument, on the files that are the others. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static void *mapped(const char *path) {
    int file = open(path, O_RDONLY);
    off_t bytes = lseek(file, 0, SEEK_END);
    /* No mapping may be empty. */
    void *cells = mmap(NULL, bytes > 0 ? (size_t)bytes : 1, PROT_READ | PROT_WRITE, MAP_PRIVATE, file, 0);
    if (cells == MAP_FAILED) {
        perror(path);
        exit(@UNSTARTED@);
    }
    close(file);
    return cells;
}

int main(int count, char **words) {
    void *library = dlopen(words[1], RTLD_NOW);
    void **slots = (void **)calloc((size_t)count, sizeof *slots);
    int (*check)(void *const *);
    int word, passed;
    *(void **)&check = library ? dlsym(library, "tune_call") : NULL;
    if (!check) {
        fprintf(stderr, "%s\n", dlerror());
        return @UNSTARTED@;
    }
    for (word = 2; word < count; word++) slots[word - 2] = mapped(words[word]);
    passed = check(slots);
    free(slots);
    return passed ? @PASSED@ : @FAILED@;
}

# `make` builds lib@NAME@.so and a self-test of each kernel in it; `make check` runs the tests.
# These are the compiler and flags that the kernels were tuned with.
HASH := \#
CC = @CC@
CFLAGS = @FLAGS@
KERNELS = @KERNELS@
TESTS = $(KERNELS:=_test)

all: lib@NAME@.so $(TESTS)

lib@NAME@.so: @NAME@.c $(KERNELS:=.c) $(wildcard *.h)
	$(CC) $(CFLAGS) -shared -o $@ @NAME@.c $(KERNELS:=.c) -lm

$(TESTS): %_test: %_test.c %_plain.c %_perturbed.c lib@NAME@.so
	$(CC) $(CFLAGS) -o $@ $*_test.c $*_plain.c $*_perturbed.c -L. -l:lib@NAME@.so -Wl,-rpath,'$$ORIGIN' -lm

check test: $(TESTS)
	for test in $(TESTS); do ./$$test || exit; done

clean:
	rm -f lib@NAME@.so $(TESTS)

.PHONY: all check test clean

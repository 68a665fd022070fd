# `make` builds lib@NAME@.so and a self-test; `make check` runs the test.
# These are the compiler and flags that the kernel was tuned with.
HASH := \#
@TOOLCHAIN@

all: lib@NAME@.so @NAME@_test

lib@NAME@.so: @SOURCES@ $(wildcard *.h)
	$(CC) $(CFLAGS) -shared -o $@ @SOURCES@ -lm

@NAME@_test: @NAME@_test.c @NAME@_plain.c @NAME@_perturbed.c lib@NAME@.so
	$(CC) $(CFLAGS) -o $@ @NAME@_test.c @NAME@_plain.c @NAME@_perturbed.c -L. -l:lib@NAME@.so -Wl,-rpath,'$$ORIGIN' -lm

check test: @NAME@_test
	@LAUNCH@./@NAME@_test

clean:
	rm -f lib@NAME@.so @NAME@_test

.PHONY: all check test clean

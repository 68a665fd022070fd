# `make` builds lib@NAME@.so and a self-test; `make check` runs the test.
CFLAGS = -O2 -fPIC

all: lib@NAME@.so @NAME@_test

# The driver compiles the kernels when a plan is made, so their text goes into the library.
%_kernels.inc: %_kernels.cl tune-device.h
	sed 1d $< | cat tune-device.h - | od -An -v -tu1 | sed 's/[0-9][0-9]*/&,/g' > $@

lib@NAME@.so: @NAME@.c @NAME@_kernels.inc $(wildcard *.h)
	$(CC) $(CFLAGS) -shared -o $@ @NAME@.c -lOpenCL

@NAME@_test: @NAME@_test.c @NAME@_plain.c @NAME@_plain_kernels.inc @NAME@_perturbed.c @NAME@_perturbed_kernels.inc lib@NAME@.so
	$(CC) $(CFLAGS) -o $@ @NAME@_test.c @NAME@_plain.c @NAME@_perturbed.c -L. -l:lib@NAME@.so -Wl,-rpath,'$$ORIGIN' -lOpenCL -lm

check test: @NAME@_test
	./@NAME@_test

clean:
	rm -f lib@NAME@.so @NAME@_test *.inc

.PHONY: all check test clean

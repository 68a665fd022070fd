# `make` builds lib@NAME@.so and a self-test; `make check` runs the test.
CFLAGS = -O2 -fPIC
REFERENCES = @NAME@_plain.c @NAME@_perturbed.c

all: lib@NAME@.so @NAME@_test
@ORIGINALS@
# The driver compiles the kernels when a plan is made, so their text goes into the library.
%_kernels.inc: %_kernels.cl tune-device.h
	sed 1d $< | cat tune-device.h - | od -An -v -tu1 | sed 's/[0-9][0-9]*/&,/g' > $@

lib@NAME@.so: @NAME@.c @NAME@_kernels.inc $(ORIGINALS) $(wildcard *.h)
	$(CC) $(CFLAGS) -shared -o $@ @NAME@.c $(ORIGINALS) -lOpenCL -lm

@NAME@_test: @NAME@_test.c $(REFERENCES) $(REFERENCES:.c=_kernels.inc) lib@NAME@.so
	$(CC) $(CFLAGS) -o $@ @NAME@_test.c $(REFERENCES) -L. -l:lib@NAME@.so -Wl,-rpath,'$$ORIGIN' -lOpenCL -lm

check test: @NAME@_test
	./@NAME@_test

clean:
	rm -f lib@NAME@.so @NAME@_test *.inc *.o

.PHONY: all check test clean

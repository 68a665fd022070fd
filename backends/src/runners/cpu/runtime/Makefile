# `make` builds lib@NAME@.so and a self-test; `make check` runs the test.
# These are the compiler and flags that the kernel was tuned with.
HASH := \#
@TOOLCHAIN@
REFERENCES = @NAME@_plain.c @NAME@_perturbed.c

all: lib@NAME@.so @NAME@_test
@ORIGINALS@
lib@NAME@.so: @SOURCES@ $(ORIGINALS) $(wildcard *.h)
	$(CC) $(CFLAGS) -shared -o $@ @SOURCES@ $(ORIGINALS) -lm

@NAME@_test: @NAME@_test.c $(REFERENCES) lib@NAME@.so
	$(CC) $(CFLAGS) -o $@ @NAME@_test.c $(REFERENCES) -L. -l:lib@NAME@.so -Wl,-rpath,'$$ORIGIN' -lm

check test: @NAME@_test
	@LAUNCH@./@NAME@_test

clean:
	rm -f lib@NAME@.so @NAME@_test $(ORIGINALS) $(filter %.o,$(REFERENCES))

.PHONY: all check test clean

# `make` builds lib@NAME@.so and a self-test of each kernel in it; `make check` runs the tests.
# These are the compiler and flags that the kernels were tuned with.
HASH := \#
CC = @CC@
CFLAGS = @FLAGS@
KERNELS = @KERNELS@
TESTS = $(KERNELS:=_test)
SOURCES = @SOURCES@

all: lib@NAME@.so $(TESTS)
@ORIGINALS@
lib@NAME@.so: $(SOURCES) $(ORIGINALS) $(wildcard *.h)
	$(CC) $(CFLAGS) -shared -o $@ $(SOURCES) $(ORIGINALS) -lm

$(TESTS): %_test: %_test.c @REFERENCES@ lib@NAME@.so
	$(CC) $(CFLAGS) -o $@ $(filter %.c,$^) -L. -l:lib@NAME@.so -Wl,-rpath,'$$ORIGIN' -lm

check test: $(TESTS)
	for test in $(TESTS); do ./$$test || exit; done

clean:
	rm -f lib@NAME@.so $(TESTS) $(ORIGINALS)

.PHONY: all check test clean


# The same test at other sizes, against plain loops that have those sizes compiled in.
all: @NAME@_resized_test
check test: check-resized
clean: clean-resized

@NAME@_resized_test: @NAME@_resized_test.c @NAME@_resized_plain.c @NAME@_resized_perturbed.c lib@NAME@.so
	$(CC) $(CFLAGS) -o $@ $@.c @NAME@_resized_plain.c @NAME@_resized_perturbed.c -L. -l:lib@NAME@.so -Wl,-rpath,'$$ORIGIN' -lm

check-resized: @NAME@_resized_test
	./$<

clean-resized:
	rm -f @NAME@_resized_test

.PHONY: check-resized clean-resized

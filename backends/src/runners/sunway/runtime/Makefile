# `make` builds the library and a self-test; `make check` runs the test.
# With EMULATE=0 that is lib@NAME@.a, for Sunway, which links statically. With EMULATE=1 it is lib@NAME@.so, for this machine.
EMULATE ?= @EMULATE@
HASH := \#

ifeq ($(EMULATE),1)
HOST = @CC@ -fPIC -Iemulated
SLAVE = $(HOST) -DTUNE_SHARED_LDM
LINK = $(HOST) -Wl,-rpath,'$$ORIGIN'
LIBRARIES = -lm
LAUNCH = @MPIRUN@
LIBRARY = lib@NAME@.so
EMULATED = emulated/athread.h emulated/slave.h emulated/simd.h
else
HOST = @HOST@
SLAVE = @SLAVE@
LINK = @LINK@
AR = @AR@
LIBRARIES = @LIBRARIES@
LAUNCH = @BSUB@
LIBRARY = lib@NAME@.a
endif

OBJECTS = @NAME@_host.o $(patsubst %.c,%.o,$(wildcard @NAME@_slave.c)) tune-ldm_slave.o $(ORIGINALS)
REFERENCES = @NAME@_plain_host.o @NAME@_plain_slave.o @NAME@_perturbed_host.o @NAME@_perturbed_slave.o

all: $(LIBRARY) @NAME@_test
@ORIGINALS@
%_slave.o: %_slave.c $(wildcard *.h) $(EMULATED)
	$(SLAVE) -c $< -o $@

%.o: %.c $(wildcard *.h) $(EMULATED)
	$(HOST) -c $< -o $@

emulated/%.h: emulated-%.h
	mkdir -p emulated && cp $< $@

lib@NAME@.a: $(OBJECTS)
	$(AR) rcs $@ $^

lib@NAME@.so: $(OBJECTS) emulated-tune-athread.o
	$(LINK) -shared -Wl,-soname,$@ -o $@ $^ $(LIBRARIES)

@NAME@_test: @NAME@_test.o $(REFERENCES) $(LIBRARY)
	$(LINK) $^ -o $@ $(LIBRARIES)

check test: @NAME@_test
	$(LAUNCH) ./@NAME@_test

clean:
	rm -rf *.o emulated lib@NAME@.a lib@NAME@.so @NAME@_test

.PHONY: all check test clean
.SECONDARY: $(EMULATED)

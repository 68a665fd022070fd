# Without Vitis or a card:
#   make          lib@NAME@.so, which simulates the design on the host, and a self-test
#   make check    runs that test, with every FIFO at its declared depth
# With XRT's headers:
#   make host     lib@NAME@_xrt.so, the same interface on a card, and the host program @NAME@_host
# With Vitis:
#   make synth    C simulation and synthesis. The reports are in *_project/solution/syn/report
#   make cosim    the same, and co-simulation of the RTL
#   make hw_emu   runs the self-test in hardware emulation, in the folder emulation
#   make xclbin   the bitstream, which takes hours
#   make board    runs the self-test on a card
# Each kernel also has a configuration file for the unified flow:
#   v++ -c --mode hls --config KERNEL.cfg --work_dir KERNEL_work
CXXFLAGS = @FLAGS@
PLATFORM = @PLATFORM@
KERNELS = @KERNELS@
VITIS = $(if $(shell command -v vitis-run),vitis-run --mode hls --tcl,vitis_hls -f)
XRT = $(if $(XILINX_XRT),-I$(XILINX_XRT)/include -L$(XILINX_XRT)/lib,-I/usr/include/xrt)

HEADERS = $(wildcard *.h)
REFERENCES = @NAME@_plain.o @NAME@_plain_kernel.o @NAME@_perturbed.o @NAME@_perturbed_kernel.o
TEST = @NAME@_test.o $(REFERENCES)
HERE = -L. -Wl,-rpath,'$$ORIGIN'

all: lib@NAME@.so @NAME@_test
@ORIGINALS@
%.o: %.cpp $(HEADERS)
	$(CXX) $(CXXFLAGS) -DTUNE_SIMULATE -c -o $@ $<

@NAME@_test.o: @NAME@_test.c $(HEADERS)
	$(CC) -O2 -c -o $@ $<

lib@NAME@.so: @NAME@.o @NAME@_kernel.o $(ORIGINALS)
	$(CXX) $(CXXFLAGS) -shared -o $@ $^

@NAME@_test: $(TEST) lib@NAME@.so
	$(CXX) $(CXXFLAGS) -o $@ $(TEST) $(HERE) -l:lib@NAME@.so

check test: @NAME@_test
	./@NAME@_test

lib@NAME@_xrt.so: @NAME@.cpp $(ORIGINALS) $(HEADERS)
	$(CXX) $(CXXFLAGS) -std=c++17 -DTUNE_XRT $(XRT) -shared -o $@ $< $(ORIGINALS) -lxrt_coreutil -pthread

@NAME@_host: $(TEST) lib@NAME@_xrt.so
	$(CXX) $(CXXFLAGS) $(XRT) -o $@ $(TEST) $(HERE) -l:lib@NAME@_xrt.so -lxrt_coreutil

host: @NAME@_host

synth:
	$(VITIS) run.tcl

cosim:
	$(VITIS) cosim.tcl

@NAME@.xclbin: @NAME@_kernel.cpp connectivity.cfg $(HEADERS)
	$(VITIS) package.tcl
	v++ @LINK@ $(KERNELS:=.xo) -o $@

xclbin: @NAME@.xclbin

hw_emu: @NAME@_host
	$(VITIS) package.tcl
	mkdir -p emulation
	v++ @EMULATION_LINK@ $(KERNELS:=.xo) -o emulation/@NAME@.xclbin
	emconfigutil --platform $(PLATFORM)
	cd emulation && XCL_EMULATION_MODE=hw_emu ../@NAME@_host

board: @NAME@_host @NAME@.xclbin
	./@NAME@_host

clean:
	rm -f *.o lib@NAME@.so lib@NAME@_xrt.so @NAME@_test @NAME@_host

.PHONY: all check test host synth cosim hw_emu xclbin board clean

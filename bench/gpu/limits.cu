// Measures what the tuned kernels are held against. Usage: limits COPY_MEBIBYTES MATRIX_SIDE
// Prints the bytes a second of a copy, read and written together, and the seconds of cuBLAS's gemm in plain f32.
#include <dlfcn.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <vector>

static void require(bool holds, const char *what) {
    if (holds) return;
    fprintf(stderr, "cannot %s: %s\n", what, cudaGetErrorString(cudaGetLastError()));
    exit(1);
}

__global__ void copy(const float4 *from, float4 *to, size_t count) {
    const size_t cell = blockIdx.x * (size_t)blockDim.x + threadIdx.x;
    if (cell < count) to[cell] = from[cell];
}

// Values that vary, since zeros draw less power and so run at a higher clock.
__global__ void fill(float *cells, size_t count) {
    const size_t cell = blockIdx.x * (size_t)blockDim.x + threadIdx.x;
    if (cell < count) cells[cell] = (unsigned)(cell * 2654435761u) / 4294967296.0f;
}

static float *filled(size_t count) {
    float *cells;
    require(!cudaMalloc(&cells, count * sizeof *cells), "allocate");
    fill<<<(count + 255) / 256, 256>>>(cells, count);
    return cells;
}

template <class Work> static double median_seconds(Work work) {
    cudaEvent_t before, after;
    require(!cudaEventCreate(&before) && !cudaEventCreate(&after), "make events");
    std::vector<float> milliseconds(21);
    for (float &time : milliseconds) {
        cudaEventRecord(before);
        work();
        cudaEventRecord(after);
        require(!cudaEventSynchronize(after) && !cudaEventElapsedTime(&time, before, after) && !cudaGetLastError(), "time it");
    }
    std::sort(milliseconds.begin(), milliseconds.end());
    return milliseconds[milliseconds.size() / 2] * 1e-3;
}

// Loaded by name, so that a toolkit without cuBLAS still gives the other figure. Its default mode uses no TF32.
static double cublas_seconds(int n) {
    void *library = nullptr, *handle = nullptr;
    for (const char *name : {"libcublas.so", "libcublas.so.13", "libcublas.so.12", "libcublas.so.11"})
        if (!library) library = dlopen(name, RTLD_NOW);
    if (!library) return 0;
    const auto create = (int (*)(void **))dlsym(library, "cublasCreate_v2");
    using Gemm = int (*)(void *, int, int, int, int, int, const float *, const float *, int, const float *, int, const float *, float *, int);
    const auto gemm = (Gemm)dlsym(library, "cublasSgemm_v2");
    require(create && gemm && !create(&handle), "start cuBLAS");
    float *a = filled((size_t)n * n), *b = filled((size_t)n * n), *c = filled((size_t)n * n);
    const float alpha = 1.5f, beta = 1.2f;
    return median_seconds([&] { require(!gemm(handle, 0, 0, n, n, n, &alpha, b, n, a, n, &beta, c, n), "run cuBLAS"); });
}

int main(int count, char **words) {
    require(count == 3, "go on without the two sizes");
    const size_t bytes = atol(words[1]) << 20, vectors = bytes / sizeof(float4);
    float *from = filled(bytes / sizeof(float)), *to = filled(bytes / sizeof(float));
    const double by_kernel = median_seconds([&] { copy<<<(vectors + 255) / 256, 256>>>((float4 *)from, (float4 *)to, vectors); });
    const double by_driver = median_seconds([&] { cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice); });
    printf("%.6g %.6g\n", 2 * bytes / std::min(by_kernel, by_driver), cublas_seconds(atoi(words[2])));
}

// Doubles an array. Two of its settings leave the context unusable, each in its own way.
extern "C" __global__ void twice(const float *in, float *out) {
    const int cell = blockIdx.x * blockDim.x + threadIdx.x;
    if (FAULT == 1) __trap();
    if (FAULT == 2) *(volatile float *)8 = 0;
    out[cell] = 2 * in[cell];
}

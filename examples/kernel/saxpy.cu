// A kernel of one's own, as saxpy.toml runs it. It suits any launch geometry.
extern "C" __global__ void saxpy(unsigned count, float a, const float *x, float *y) {
  for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)
    y[i] = a * x[i] + y[i];
}

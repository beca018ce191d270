// A seven-point stencil over a cube of `side` cells each way. Each block works through tiles of its
// own shape, so any 3-D block and any number of blocks give the same result.
extern "C" __global__ void stencil(unsigned side, const float *in, float *out) {
  unsigned across = (side + blockDim.x - 1) / blockDim.x, down = (side + blockDim.y - 1) / blockDim.y;
  unsigned tiles = across * down * ((side + blockDim.z - 1) / blockDim.z), plane = side * side;
  for (unsigned tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
    unsigned x = tile % across * blockDim.x + threadIdx.x;
    unsigned y = tile / across % down * blockDim.y + threadIdx.y;
    unsigned z = tile / across / down * blockDim.z + threadIdx.z;
    if (x < 1 || y < 1 || z < 1 || x + 1 >= side || y + 1 >= side || z + 1 >= side) continue;
    unsigned at = z * plane + y * side + x;
    out[at] = (in[at] + in[at - 1] + in[at + 1] + in[at - side] + in[at + side] + in[at - plane] + in[at + plane]) / 7;
  }
}

// The Mandelbrot set's escape counts over the square from -2 - 2i to 2 + 2i. Pixels differ widely in
// cost, so warps diverge and blocks end unevenly.
#include "job.cuh"

KERNEL mandelbrot(Job job, u32 *counts, u32 width, u32 limit, float pixel) {
  Block block(job);
  Pace pace(block);
  u64 first_cycle = cycles(), done = 0, stride = u64(block_count()) * thread_count();
  for (u64 at = u64(block_index()) * thread_count() + thread_index(); at < u64(width) * width && pace.go_on(); at += stride) {
    float cx = u32(at) % width * pixel - 2, cy = u32(at) / width * pixel - 2, x = 0, y = 0;
    u32 count = 0;
    for (; count < limit && x * x + y * y <= 4; count++) {
      float next_x = x * x - y * y + cx;
      y = 2 * x * y + cy, x = next_x;
    }
    counts[at] = count, done++;
  }
  block.finish_summed(first_cycle, done);
}

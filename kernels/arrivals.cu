// Stamps each page of a copy as its last byte arrives, and clears that byte for the next copy.
// Every block is one thread, so that no page waits for another in the same warp.
#include "job.cuh"

constexpr u64 PAGE = 4096;

KERNEL watch_pages(Job job, volatile char *destination, u64 size, Ring arrivals, volatile u32 *watching) {
  Block block(job);
  Pace pace(block);
  u64 pages = (size + PAGE - 1) / PAGE, first = job.state->launches * pages;
  if (block_index() == block_count() - 1) *watching = 1;
  for (u64 page = block_index(); page < pages; page += block_count()) {
    volatile char *last_byte = destination + min(size, (page + 1) * PAGE) - 1;
    while (!*last_byte && pace.go_on()) {}
    if (block.stopping) break;
    u64 now = Timer::now();
    *last_byte = 0;
    arrivals.put(first + page, now, now, 0);
  }
  block.finish(0, 0, 0);
}

// How a kernel runs as a job: it is stamped, it can be stopped, and it streams records to the host.
// src/abi.rs declares the same structures for the host.
//
//    host memory                     device memory
//    stop ---- one warp at a time --> state.stop ---- every other warp
//    reports, rings <---------------- each block's first thread
#pragma once
#include "device.cuh"

constexpr u32 REPORT_SLOTS = 8;
constexpr u32 FIRST_INTERVAL = 1, LAST_INTERVAL = 2;

// A stretch of time. `check` lets the host tell a whole entry from one that is half written, so the
// writer needs no fence, which would stall it for microseconds.
struct alignas(16) Entry {
  u64 start, end, sequence;
  u32 tag, check;
};

struct Ring {
  Entry *entries;  // null when nothing is recorded
  u64 mask;

  DEVICE void put(u64 sequence, u64 start, u64 end, u32 tag) const {
    entries[sequence & mask] = entry(sequence, start, end, tag);
  }

  // One more slot follows the ring. It holds an entry that is still `open`, as far as it has got.
  DEVICE void put(u64 sequence, u64 start, u64 end, u32 tag, bool open) const {
    entries[open ? mask + 1 : sequence & mask] = entry(sequence, start, end, tag);
  }

 private:
  DEVICE static Entry entry(u64 sequence, u64 start, u64 end, u32 tag) {
    u64 mixed = start + 3 * end + 5 * sequence + tag;
    return {start, end, sequence, tag, ~u32(mixed ^ mixed >> 32)};
  }
};

// Kept from one launch to the next, so that every launch takes the same arguments.
struct State {
  u64 launches, intervals;
  u64 cycles, work;  // of the blocks that have finished
  u32 stop, finished_blocks;
};

struct Report {
  u64 start, cycles, work, value;  // from the first block, or summed over all
  u64 end, stopped;                // from the last block to finish
};

struct Job {
  const volatile u32 *stop;
  State *state;
  Report *reports;
  Ring intervals, blocks;
  u64 limit;  // ns after which a block gives up, whatever the host does
};
static_assert(sizeof(Job) == 64 && sizeof(Entry) == 32 && sizeof(State) == 40 && sizeof(Report) == 48);

// One block's part in a job. Every thread makes one, and every thread calls finish().
struct Block {
  const Job &job;
  const u64 start = Timer::now();
  u32 stopping = __nvvm_bar0_or(thread_index() == 0 && first_look());

  DEVICE Block(const Job &job) : job(job) {}

  // Starts a read of the stop flag. The caller looks at `stopping` only after its next stretch of
  // work, so it never waits for the read. The host's flag is across the bus, so blocks take turns
  // at it, a millisecond each, through the threads that say they relay.
  DEVICE void poll(u64 now, bool relays) {
    constexpr u32 TURNS = 128;
    u32 turn = u32(now - start) >> 20, turn_mask = block_count() == 1 ? 0 : TURNS - 1;
    bool mine = relays && ((block_index() + turn) & turn_mask) == 0;
    stopping = *(mine ? job.stop : relay());
  }

  DEVICE bool must_stop(u64 now) {
    if (!stopping && now - start < job.limit) return false;
    *relay() = 1;
    return true;
  }

  // Reports the first thread's figures.
  DEVICE void finish(u64 cycles, u64 work, u64 value) const {
    __syncthreads();
    if (thread_index() != 0) return;
    u64 end = Timer::now();
    if (block_index() == 0) report().cycles = cycles, report().work = work, report().value = value;
    leave(end);
  }

  // Reports each block's cycles and each thread's work, summed.
  DEVICE void finish_summed(u64 first_cycle, u64 work) const {
    SHARED u32 halves[2];  // a 64-bit atomic on shared memory is a slow loop
    if (thread_index() == 0) halves[0] = halves[1] = 0;
    __syncthreads();
    __nvvm_atom_add_gen_i((int *)halves, work & 0xFFFFF);
    if (work >> 20) __nvvm_atom_add_gen_i((int *)halves + 1, work >> 20);
    __syncthreads();
    if (thread_index() != 0) return;
    u64 end = Timer::now();
    atomic_add(&job.state->cycles, cycles() - first_cycle);
    atomic_add(&job.state->work, halves[0] + (u64(halves[1]) << 20));
    __nvvm_membar_gl();
    Report &slot = report();
    if (leave(end)) slot.cycles = atomic_take(&job.state->cycles), slot.work = atomic_take(&job.state->work);
  }

 private:
  DEVICE volatile u32 *relay() const { return &job.state->stop; }
  DEVICE Report &report() const { return job.reports[job.state->launches % REPORT_SLOTS]; }

  // Blocks too short ever to poll still end a long grid, since one in 1,024 asks the host.
  DEVICE u32 first_look() const { return *(block_index() % 1024 == 1023 ? job.stop : relay()) && (*relay() = 1); }

  // True in the last block to finish.
  DEVICE bool leave(u64 end) const {
    u64 launch = job.state->launches;
    u32 stopped = *relay(), index = block_index(), blocks = block_count();
    Report &slot = report();
    if (job.blocks.entries) job.blocks.put(launch * blocks + index, start, end, sm_id());
    if (index == 0) slot.start = start;
    if (blocks > 1 && __nvvm_atom_inc_gen_ui(&job.state->finished_blocks, blocks - 1) != blocks - 1) return false;
    slot.end = end, slot.stopped = blocks > 1 ? *relay() : stopped;
    job.state->launches = launch + 1;
    return true;
  }
};

// Makes the compiler produce a result that nobody reads. The store never happens, since a job
// always has a stop flag.
DEVICE void keep(const Job &job, u32 result) {
  if (result == 0x5EED && !job.stop) job.reports->value = result;
}

// For a kernel that can afford to wait for the stop flag once a millisecond.
struct Pace {
  Block &block;
  u64 polled = block.start;

  DEVICE Pace(Block &block) : block(block) {}

  DEVICE bool go_on() {
    if (__builtin_expect(Timer::low() - u32(polled) < 1000000, 1)) return !block.stopping;
    polled = Timer::now();
    block.poll(polled, thread_index() == 0);
    return !(block.stopping = block.must_stop(polled));
  }
};

// A checkpoint tells the host how far the open interval has got, so that a killed process loses
// little of it. A job makes none in its first 134 ms.
constexpr u32 CHECKPOINT_BITS = 27;

// The intervals in which the job's first thread ran without a break.
struct Intervals {
  const Block &block;
  u64 begin = block.start;

  DEVICE Intervals(const Block &block) : block(block) {}

  DEVICE void gap(u64 from, u64 to) { log(from, 0), begin = to; }
  DEVICE void close(u64 end) { log(end, LAST_INTERVAL); }

  // A gap or else a checkpoint. Code of its own for each would spill more registers.
  DEVICE void mark(bool is_gap, u64 last, u64 now) {
    log(is_gap ? last : now, 0, !is_gap);
    if (is_gap) begin = now;
  }

 private:
  DEVICE void log(u64 end, u32 tag, bool open = false) {
    if (thread_index() != 0 || block_index() != 0 || !block.job.intervals.entries) return;
    if (begin == block.start) tag |= FIRST_INTERVAL;
    u64 sequence = block.job.state->intervals;
    block.job.state->intervals = sequence + !open;
    block.job.intervals.put(sequence, begin, end, tag, open);
  }
};

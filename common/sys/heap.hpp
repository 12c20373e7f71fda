#pragma once

#include <malloc.h>

#include "common/sys/event_loop.hpp"

namespace plaunch {

/// Output passes through in large blocks, which the heap must not hand back to the kernel each time.
/// Threads share the one heap, since each of their own would take 64M of a ulimit -v.
inline void tune_heap() {
  mallopt(M_ARENA_MAX, 1);
  mallopt(M_MMAP_THRESHOLD, 4 << 20);
  mallopt(M_TRIM_THRESHOLD, 8 << 20);
}

/// Hands the heap's free pages back a moment after a job, so that a pool does not keep its busiest day's.
inline void trim_heap_soon(Timer& timer) {
  timer.after(500ms, [] { malloc_trim(0); });
}

}  // namespace plaunch

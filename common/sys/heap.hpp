#pragma once

#include <malloc.h>

namespace plaunch {

/// Output passes through in large blocks, which the heap must not hand back to the kernel each time.
inline void keep_large_blocks_on_the_heap() {
  mallopt(M_MMAP_THRESHOLD, 4 << 20);
  mallopt(M_TRIM_THRESHOLD, 8 << 20);
}

}  // namespace plaunch

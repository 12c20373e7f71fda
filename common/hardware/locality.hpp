#pragma once

#include "common/values/text.hpp"

namespace plaunch {

/// For each set of CPUs, the parts of this machine that it touches, as "NM0:SK0:L30:L21:L11:CR1:HT2-3".
/// `synthetic` is hwloc's description of another machine to take. Throws Error.
Strings localities_of(const std::vector<std::vector<uint32_t>>& cpu_sets, const char* synthetic = nullptr);

}  // namespace plaunch

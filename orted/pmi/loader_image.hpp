#pragma once

#include "common/sys/descriptor.hpp"

namespace plaunch {

/// The program in loader/, as a file in memory. Throws Error.
Descriptor open_pmix_loader();

}  // namespace plaunch

#pragma once

#include "common/values/ids.hpp"
#include "tests/unit/support.hpp"

namespace plaunch {

constexpr HostId kN0{0};
constexpr HostId kN1{1};
constexpr HostId kN2{2};

/// When a test of a machine with no clock of its own begins.
constexpr Instant kStart{};

}  // namespace plaunch

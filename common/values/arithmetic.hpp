#pragma once

#include <cstdint>

namespace plaunch {

constexpr uint64_t divide_up(uint64_t amount, uint64_t parts) { return (amount + parts - 1) / parts; }

}  // namespace plaunch

#pragma once

#include "common/wire/message.hpp"

namespace plaunch::wire {

/// The same output, compressed, if that is worth it. LZ4 costs far less than SSH spends on the bytes saved.
std::optional<PackedOutput> pack(const Output& output);
/// Throws Error.
Output unpack(const PackedOutput& packed);

}  // namespace plaunch::wire

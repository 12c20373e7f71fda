#pragma once

#include "common/wire/message.hpp"

namespace plaunch::wire {

/// Compresses any output in the message where that is worth it. LZ4 costs far less than SSH spends on the
/// bytes saved.
void pack(Up& message);
/// Throws Error.
void unpack(Up& message);

}  // namespace plaunch::wire

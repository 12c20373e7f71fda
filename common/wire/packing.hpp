#pragma once

// Large pieces of output are compressed by the first daemon that sends them over SSH, and stay so until they
// reach the controller. LZ4 costs far less than SSH spends on the bytes saved.

#include "common/wire/message.hpp"

namespace plaunch::wire {

/// Compresses any output in the message where that is worth it.
void pack(Up& message);
/// Throws Error if the message claims more output than a link may carry.
void check_packed(Up& message);
/// Both throw Error.
void unpack(Up& message);
void unpack_piece(Output& output);

}  // namespace plaunch::wire

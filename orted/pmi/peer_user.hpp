#pragma once

namespace plaunch {

/// Whether the other end of a loopback TCP connection is this user's, going by the kernel's record.
bool peer_is_this_user(int connection);

}  // namespace plaunch

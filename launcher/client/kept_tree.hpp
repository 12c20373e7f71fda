#pragma once

#include <string>
#include <string_view>

#include "common/wire/tree_messages.hpp"

namespace plaunch {

/// Where a kept tree that was built from `setup` waits, in a folder that only this user can enter. Throws
/// Error.
std::string keep_socket_for(const wire::Setup& setup, std::string_view allocation_id);

}  // namespace plaunch

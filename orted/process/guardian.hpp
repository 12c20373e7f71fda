#pragma once

#include <functional>
#include <string_view>

namespace plaunch {

/// Forks, and returns only in the child. The parent stays as the guardian: should the daemon die, it
/// inherits the ranks' processes, kills them and calls `clean_up`. Either way it ends its stderr with
/// `last_line`.
void fork_guardian(const std::function<void()>& clean_up, std::string_view last_line);

}  // namespace plaunch

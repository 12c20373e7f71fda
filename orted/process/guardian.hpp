#pragma once

#include <functional>

namespace plaunch {

/// Forks, and returns only in the child. The parent stays as the guardian: should the daemon die, it
/// inherits the ranks' processes, kills them and calls `clean_up`.
void fork_guardian(const std::function<void()>& clean_up);

}  // namespace plaunch

#pragma once

#include <string>

namespace plaunch {

/// Forks, and returns only in the child. The parent stays as the guardian: should the daemon die, it
/// inherits the ranks' processes, kills them and removes the job folder.
void fork_guardian(const std::string& job_folder_name);

}  // namespace plaunch

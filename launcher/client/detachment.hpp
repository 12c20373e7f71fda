#pragma once

#include "common/sys/descriptor.hpp"
#include "common/values/text.hpp"

namespace plaunch {

/// For --detach. The job's plaunch is a child in a session of its own, and the process that the shell knows
/// only waits until that detaches or fails.
class Detachment {
 public:
  /// Forks, and returns only in the child. No thread may have been started. Throws Error.
  Detachment();

  /// Lets go of the caller's streams and terminal, and has the parent print `id` and exit.
  void detach(const std::string& id);
  bool is_detached() const { return !to_parent_; }

 private:
  Descriptor to_parent_;
  std::vector<int> inherited_;
};

}  // namespace plaunch

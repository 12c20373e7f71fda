#pragma once

#include <functional>
#include <map>

#include "common/values/fault.hpp"
#include "orted/process/descendants.hpp"

namespace plaunch {

/// A process's memory, with each page divided among those that share it, and without the pages of files,
/// which the kernel can drop. Zero if it has ended.
uint64_t proportional_size(pid_t process);

/// The ranks whose processes together use more than their ceiling, with that use.
std::map<RankSerial, uint64_t> find_over_ceiling(
    const std::vector<Descendant>& processes, const std::map<RankSerial, uint64_t>& ceilings,
    const std::function<uint64_t(pid_t)>& measure = proportional_size);

/// Tells whether the kernel's OOM killer has struck since this was made.
class OomWitness {
 public:
  OomWitness();
  /// Not empty if the OOM killer accounts for this wait status. One kill accounts for one status.
  std::optional<Fault> explain(int status);

 private:
  std::string counter_file_;
  uint64_t kills_accounted_for_ = 0;
};

}  // namespace plaunch

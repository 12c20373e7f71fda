#include "launcher/batch/batch_system.hpp"

#include <unistd.h>

#include <cerrno>

#include "common/values/parse.hpp"

namespace plaunch {

bool BatchSystem::has_ended(const Environment& environment) const {
  const std::string path = value_of(environment, file_variables().at(0));
  return !path.empty() && access(path.c_str(), F_OK) != 0 && errno == ENOENT;
}

std::span<const BatchSystem* const> batch_systems() {
  static const std::array systems{&slurm(), &pbs(), &lsf(), &grid_engine(), &oar()};
  return systems;
}

std::span<const BatchSystem* const> submitting_systems() {
  // Any of them may come with a qsub.
  static const std::array systems{&slurm(), &lsf(), &grid_engine(), &pbs()};
  return systems;
}

const BatchSystem* detect_batch_system(const Environment& environment) {
  for (const BatchSystem* system : batch_systems()) {
    if (system->is_detected(environment)) return system;
  }
  return nullptr;
}

std::optional<Allocation> find_allocation(const Environment& environment) {
  const BatchSystem* system = detect_batch_system(environment);
  if (system == nullptr) return std::nullopt;
  Allocation allocation =
      at_place("cannot read the batch allocation", [&] { return system->read_grant(environment); });
  if (allocation.hosts.empty()) {
    const Strings files = system->file_variables();
    throw Error(formatted("the {} allocation names no host{}", system->name(),
                          files.empty() ? "" : " in " + files.front()));
  }
  return allocation;
}

void check_for_missing_grant(const Environment& environment) {
  for (const BatchSystem* system : batch_systems()) {
    if (const auto why = system->missing_grant(environment))
      throw Error(
          formatted("cannot read the batch allocation: {}; to run on this machine, give -H localhost", *why));
  }
}

}  // namespace plaunch

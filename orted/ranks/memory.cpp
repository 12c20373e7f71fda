#include "orted/ranks/memory.hpp"

#include <sys/wait.h>

#include <csignal>

#include "common/hardware/cgroup_limits.hpp"
#include "common/sys/descriptor.hpp"
#include "common/values/error.hpp"
#include "common/values/text.hpp"

namespace plaunch {
namespace {

constexpr std::string_view kHostWideCounters = "/proc/vmstat";

std::optional<uint64_t> number_after(const std::string& path, std::string_view key) {
  const std::string text = read_file(path).value_or("");
  const auto fields = words(value_after(text, key).value_or(""));
  return fields.empty() ? std::nullopt : to_number<uint64_t>(fields[0]);
}

uint64_t proportional_size(const Descendant& process) {
  const auto kibibytes = number_after(formatted("/proc/{}/smaps_rollup", process.pid), "Pss:");
  return kibibytes ? *kibibytes * 1024 : process.rss;
}

/// Our own cgroup's count where there is one, since the host's also counts other people's processes.
Strings oom_counter_files() {
  Strings files;
  for (const Cgroup& group : own_cgroups()) {
    if (group.path == "/") continue;
    if (group.controllers == "memory")
      files.push_back(formatted("/sys/fs/cgroup/memory{}/memory.oom_control", group.path));
    if (group.controllers.empty()) files.push_back(formatted("/sys/fs/cgroup{}/memory.events", group.path));
  }
  files.emplace_back(kHostWideCounters);
  return files;
}

}  // namespace

std::map<RankSerial, uint64_t> find_over_ceiling(const std::vector<Descendant>& processes,
                                                 const std::map<RankSerial, uint64_t>& ceilings) {
  std::map<RankSerial, uint64_t> use;
  const auto keep_those_over = [&] {
    std::erase_if(use, [&](const auto& entry) { return entry.second <= ceilings.at(entry.first); });
  };
  for (const Descendant& process : processes) {
    if (ceilings.contains(process.serial)) use[process.serial] += process.rss;
  }
  keep_those_over();
  // RSS counts a shared page once for each process. PSS does not, but costs 12 ms a GiB, so it only confirms.
  for (auto& entry : use) entry.second = 0;
  for (const Descendant& process : processes) {
    if (use.contains(process.serial)) use[process.serial] += proportional_size(process);
  }
  keep_those_over();
  return use;
}

OomWitness::OomWitness() {
  for (const std::string& file : oom_counter_files()) {
    if (const auto kills = number_after(file, "oom_kill ")) {
      counter_file_ = file;
      kills_accounted_for_ = *kills;
      return;
    }
  }
}

std::optional<Fault> OomWitness::explain(int status) {
  // This is how a shell around the program passes its death on.
  const bool was_wrapped = WIFEXITED(status) && WEXITSTATUS(status) == exit_status::for_signal(SIGKILL);
  if (!was_wrapped && !(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL)) return std::nullopt;
  if (number_after(counter_file_, "oom_kill ").value_or(0) <= kills_accounted_for_) return std::nullopt;
  ++kills_accounted_for_;
  if (was_wrapped) return Fault{Fault::Kind::oom_behind_wrapper, WEXITSTATUS(status)};
  return Fault{counter_file_ == kHostWideCounters ? Fault::Kind::oom_suspected : Fault::Kind::oom_killed};
}

}  // namespace plaunch

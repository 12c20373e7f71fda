#include "orted/ranks/memory.hpp"

#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include "common/hardware/cgroup_limits.hpp"
#include "common/sys/descriptor.hpp"
#include "common/values/error.hpp"
#include "common/values/text.hpp"

namespace plaunch {
namespace {

constexpr std::string_view kHostWideCounters = "/proc/vmstat";

std::optional<uint64_t> number_in(std::string_view text, std::string_view key) {
  const auto fields = words(value_after(text, key).value_or(""));
  return fields.empty() ? std::nullopt : to_number<uint64_t>(fields[0]);
}

std::optional<uint64_t> number_after(const std::string& path, std::string_view key) {
  return number_in(read_file(path).value_or(""), key);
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

uint64_t proportional_size(pid_t process) {
  const std::string shares = read_file(formatted("/proc/{}/smaps_rollup", process)).value_or("");
  if (const auto anonymous = number_in(shares, "Pss_Anon:"))
    return (*anonymous + number_in(shares, "Pss_Shmem:").value_or(0)) * 1024;
  // Old kernels lack those lines or that file, and a process can forbid us to read it.
  const std::string status = read_file(formatted("/proc/{}/status", process)).value_or("");
  const uint64_t held = number_in(status, "VmRSS:").value_or(0) - number_in(status, "RssFile:").value_or(0);
  return std::min(held, number_in(shares, "Pss:").value_or(held)) * 1024;
}

std::map<RankSerial, uint64_t> find_over_ceiling(const std::vector<Descendant>& processes,
                                                 const std::map<RankSerial, uint64_t>& ceilings,
                                                 const std::function<uint64_t(pid_t)>& measure) {
  std::map<RankSerial, uint64_t> use;
  const auto keep_those_over = [&] {
    std::erase_if(use, [&](const auto& entry) { return entry.second <= ceilings.at(entry.first); });
  };
  for (const Descendant& process : processes) {
    if (ceilings.contains(process.serial)) use[process.serial] += process.rss;
  }
  keep_those_over();
  // RSS counts a shared page once for each process. PSS does not, but costs 12 ms per GiB, so it only
  // confirms. Shares shift as processes fork and end, so one pass can count a page twice. The lesser of two
  // cannot.
  std::map<pid_t, uint64_t> least;
  for (int pass = 0; pass < 2; ++pass) {
    for (auto& entry : use) entry.second = 0;
    for (const Descendant& process : processes) {
      if (!use.contains(process.serial)) continue;
      uint64_t& size = least.try_emplace(process.pid, UINT64_MAX).first->second;
      size = std::min(size, measure(process.pid));
      use[process.serial] += size;
    }
    keep_those_over();
  }
  return use;
}

OomWitness::OomWitness() {
  static const Strings files = oom_counter_files();
  for (const std::string& file : files) {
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

#include "orted/start/slurm_environment.hpp"

#include <algorithm>
#include <array>

namespace plaunch {
namespace {

// Followed by a number: "NAME=hash=NAME=hash=", in parts, since one variable may have only 128 KiB.
constexpr std::string_view kNote = "PLAUNCH_SRUN_HAD_";
constexpr size_t kLongestPart = size_t{64} * 1024;
// Followed by the name of one of the job's variables that the daemons' step must not see, or would overwrite.
constexpr std::string_view kSaved = "PLAUNCH_SAVED_";

/// srun takes these as options, and those that describe the user's tasks would misshape the daemons' step.
bool shapes_a_step(std::string_view name) {
  constexpr std::array<std::string_view, 16> kPrefixes{
      "SRUN_",          "SLURM_CPUS_PER_", "SLURM_GPUS",     "SLURM_NTASKS",       "SLURM_NPROCS",
      "SLURM_CPU_BIND", "SLURM_MEM_BIND",  "SLURM_GPU_BIND", "SLURM_DISTRIBUTION", "SLURM_LABELIO",
      "SLURM_STD",      "SLURM_TRES_",     "SLURM_HOSTFILE", "SLURM_EXACT",        "SLURM_EXCLUSIVE",
      "SLURM_HINT"};
  return std::ranges::any_of(kPrefixes, [&](std::string_view prefix) { return name.starts_with(prefix); });
}

/// Those that say what the job asked for, and so are true of every node.
bool describes_the_request(std::string_view name) {
  return name == "SLURM_JOB_NAME" || name.starts_with("SLURM_TRES_") ||
         (shapes_a_step(name) && contains(name, "_PER_")) || name == "SLURM_GPUS";
}

/// In a batch script, the launcher has these with the values that the nodes get.
bool is_always_slurms(std::string_view name) {
  return name.starts_with("SLURM") || name.starts_with("SLINGSHOT_") || name == "TMPDIR";
}

std::string hash_of(std::string_view value) {
  return formatted("{:x}", std::hash<std::string_view>()(value));
}

}  // namespace

Environment environment_for_srun(const Environment& own) {
  Environment environment;
  Strings parts(1);
  for (const auto& [name, value] : own) {
    if (name.starts_with(kNote) || name.starts_with(kSaved)) continue;
    if (describes_the_request(name)) environment[formatted("{}{}", kSaved, name)] = value;
    if (shapes_a_step(name) || is_gpu_mask(name)) continue;
    if (parts.back().size() > kLongestPart) parts.emplace_back();
    parts.back() += formatted("{}={}=", name, hash_of(value));
    environment[name] = value;
  }
  // Else srun may leave a folder of libraries on each node. As an option, an older Slurm would refuse it.
  environment["SLURM_SEND_LIBS"] = "no";
  for (size_t i = 0; i < parts.size(); ++i) environment[formatted("{}{}", kNote, i)] = std::move(parts[i]);
  return environment;
}

NodeEnvironment what_slurm_changed(const Environment& of_daemon) {
  NodeEnvironment node{of_daemon};
  // These come from the options of the daemons' step.
  for (const char* name : {"SLURM_JOB_NAME", "SLURM_NTASKS_PER_NODE", "SLURM_SEND_LIBS"})
    node.set.erase(name);
  std::erase_if(node.set, [](const auto& entry) { return entry.first.starts_with("SLURM_MEM_BIND"); });
  for (const auto& [own_name, value] : of_daemon) {
    if (own_name.starts_with(kSaved)) {
      node.set[own_name.substr(kSaved.size())] = value;
      node.set.erase(own_name);
    }
    if (!own_name.starts_with(kNote)) continue;
    node.set.erase(own_name);
    const auto fields = split(value, '=');
    for (size_t i = 0; i + 1 < fields.size(); i += 2) {
      const std::string name(fields[i]);
      const auto now = of_daemon.find(name);
      if (now == of_daemon.end()) {
        node.unset.push_back(name);
      } else if (hash_of(now->second) == fields[i + 1] && !is_always_slurms(name)) {
        node.set.erase(name);
      }
    }
  }
  return node;
}

}  // namespace plaunch

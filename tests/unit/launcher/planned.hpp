#pragma once

#include "common/hardware/topology.hpp"
#include "launcher/client/selection.hpp"
#include "tests/unit/scratch_folder.hpp"
#include "tests/unit/support.hpp"

namespace plaunch {

/// A line's plan, on hosts that each have two packages of two NUMA nodes. A node has two L3 caches, with two
/// cores of two threads under each. This machine is called "me".
class PlannedLine {
 public:
  /// In the line, FILE stands for a file with that text.
  explicit PlannedLine(std::string_view line, std::string_view file = "",
                       const Environment& environment = {}) {
    Inventory inventory;
    for (uint32_t core = 0; core < 16; ++core)
      inventory.cores.push_back({{2 * core, 2 * core + 1}, core / 4, core / 8, core / 2, core});
    inventory.gpus = {{.id = "0", .near_cores = {12, 13, 14, 15}}};
    const ScratchFolder folder;
    const Options options =
        parse_options(words_of(replaced(line, "FILE", folder.write("file", file))), environment);
    selection_ = select_hosts(options, environment, {"me"});
    std::vector<Survey> surveys(selection_.hosts.size());
    for (const HostId host : hosts_that_may_be_needed(selection_.request, selection_.hosts))
      surveys[host] = {&inventory};
    plan_ = make_plan(selection_.request, selection_.hosts, surveys, selection_.source);
  }

  /// By rank, run together.
  std::string hosts() const {
    std::string names;
    for (Rank rank = 0; rank < plan_.ranks.size(); ++rank)
      names += selection_.hosts[plan_.host_of(rank)].name;
    return names;
  }

  std::string cpus() const {
    Strings sets;
    for (Rank rank = 0; rank < plan_.ranks.size(); ++rank)
      sets.push_back(plan_.binding_of(rank).cpus.empty() ? "-" : ranges_text(plan_.binding_of(rank).cpus));
    return joined(sets, " ");
  }

  const Strings& warnings() const { return selection_.warnings; }

 private:
  Selection selection_;
  Plan plan_;
};

}  // namespace plaunch

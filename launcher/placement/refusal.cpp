#include "launcher/placement/refusal.hpp"

#include <algorithm>

#include "launcher/hosts/host_names.hpp"

namespace plaunch {
namespace {

using Kind = Dimension::Kind;

class Explainer {
 public:
  Explainer(const FitProblem& problem, const std::string& source) : problem_(problem), source_(source) {}

  /// Why this program would not fit even with no others, when there is `room` for only so many of its ranks.
  std::string alone(size_t program, uint64_t room) const {
    const Demand& demand = problem_.programs[program];
    Portions hosts = *problem_.limits[program];
    std::erase_if(hosts, [&](Portion limit) { return problem_.hosts[limit.host].most_ranks == 0; });
    if (hosts.empty() && demand.per_gpu) {
      return formatted(
          "-pergpu finds no host of {} with {}; plaunch --check shows what each has, and gpus=N in a "
          "hostfile declares them",
          source_, counted(demand.gpus.value_or(1), "GPU"));
    }
    if (hosts.empty()) return formatted("no host of {} can take a rank", source_);
    uint64_t allowed = 0;
    for (const Portion limit : hosts) allowed += limit.ranks;
    if (allowed < *demand.count) {
      const std::string rule = demand.per_host  ? formatted("at {} a host", *demand.per_host)
                               : demand.per_gpu ? "under -pergpu"
                                                : "as they are mapped";
      return formatted("{} do not fit {}: {} take{} only {}", ranks_of(program), rule,
                       counted(hosts.size(), "host"), hosts.size() == 1 ? "s" : "", allowed);
    }
    for (const Dimension& dimension : problem_.dimensions) {
      if (auto reason = short_of(dimension, program, hosts)) return *reason;
    }
    return formatted("only {} of {} fit: {}", room, ranks_of(program), limits_by_host(program, hosts));
  }

  std::optional<std::string> together() const {
    for (const Dimension& dimension : problem_.dimensions) {
      uint64_t needed = 0;
      for (const Demand& demand : problem_.programs) needed += dimension.needed(demand, *demand.count);
      uint64_t total = 0;
      for (const Capacity& host : problem_.hosts)
        total += host.most_ranks > 0 ? dimension.available(host) : 0;
      if (needed <= total) continue;
      return formatted("the programs need {} in all, but the hosts have {}{}", dimension.text(needed),
                       amount(dimension, total),
                       dimension.kind == Kind::slots ? "; use --oversubscribe, or declare more slots" : "");
    }
    return std::nullopt;
  }

 private:
  std::string of_program(size_t program) const {
    return problem_.programs.size() > 1 ? " of " + problem_.programs[program].name : "";
  }
  std::string ranks_of(size_t program) const {
    return counted(*problem_.programs[program].count, "rank") + of_program(program);
  }
  static std::string amount(const Dimension& dimension, uint64_t value) {
    return dimension.kind == Kind::memory ? size_text(value) : std::to_string(value);
  }

  std::optional<std::string> short_of(const Dimension& dimension, size_t program,
                                      const Portions& hosts) const {
    const Demand& demand = problem_.programs[program];
    uint64_t total = 0;
    uint64_t largest = 0;
    uint64_t enough_for = 0;
    for (const Portion limit : hosts) {
      const uint64_t available = dimension.available(problem_.hosts[limit.host]);
      total += available;
      largest = std::max(largest, available);
      enough_for += dimension.enough_for(demand, available);
    }
    if (enough_for >= *demand.count) return std::nullopt;
    if (dimension.kind == Kind::slots) return short_of_slots(program, total, hosts);
    const uint64_t one = dimension.needed(demand, 1);
    const uint64_t all = dimension.needed(demand, *demand.count);
    if (total < all) {
      return formatted("{} need{} {} in all, but the hosts have {}", ranks_of(program),
                       *demand.count == 1 ? "s" : "", dimension.text(all),
                       total == 0 ? "none" : "only " + amount(dimension, total));
    }
    return formatted("a rank{} needs {} on one host; {} are free in all, but {}", of_program(program),
                     dimension.text(one), amount(dimension, total),
                     enough_for == 0 ? formatted("no host has more than {}", amount(dimension, largest))
                                     : formatted("so scattered that only {} of {} fit", enough_for,
                                                 counted(*demand.count, "rank")));
  }

  std::string short_of_slots(size_t program, uint64_t total, const Portions& hosts) const {
    Strings detected;
    bool is_at_maximum = false;
    for (const Portion limit : hosts) {
      const Capacity& capacity = problem_.hosts[limit.host];
      if (!capacity.host->slots) detected.push_back(capacity.host->label);
      is_at_maximum =
          is_at_maximum || (capacity.host->max_slots && capacity.most_ranks == capacity.host->max_slots &&
                            capacity.most_ranks > capacity.slots);
    }
    Strings origins;
    if (detected.size() < hosts.size())
      origins.push_back(formatted("{} {}", is_at_maximum ? "max_slots in" : "from", source_));
    if (!detected.empty()) origins.push_back(formatted("one a core on {}", fold_host_names(detected)));
    return formatted("{} do not fit in {} ({}); {}", ranks_of(program), counted(total, "slot"),
                     joined(origins, ", and "),
                     is_at_maximum ? "raise max_slots" : "use --oversubscribe, or declare more slots");
  }

  std::string limits_by_host(size_t program, const Portions& hosts) const {
    const Demand& demand = problem_.programs[program];
    std::map<std::string, Strings> by_reason;
    for (const Portion limit : hosts) {
      const Capacity& capacity = problem_.hosts[limit.host];
      const uint32_t room = problem_.room_alone(limit, program);
      if (room == limit.ranks) continue;
      const auto tight = std::ranges::find_if(problem_.dimensions, [&](const Dimension& dimension) {
        return dimension.enough_for(demand, dimension.available(capacity)) == room;
      });
      const std::string cause =
          tight != problem_.dimensions.end()
              ? tight->text(tight->available(capacity))
              : formatted("{} of memory, with {} reserved for each vacant core,", size_text(capacity.memory),
                          size_text(problem_.reserve_per_core));
      by_reason[formatted("{} allow {}", cause, room)].push_back(capacity.host->label);
    }
    Strings reasons;
    for (const auto& [reason, names] : by_reason)
      reasons.push_back(formatted("on {}, {}", fold_host_names(names), reason));
    return joined(reasons, "; ");
  }

  const FitProblem& problem_;
  const std::string& source_;
};

std::string explain_misfit(const FitProblem& problem, Fit::Verdict verdict, const std::string& source) {
  const Explainer explainer(problem, source);
  const std::vector<uint64_t> room = problem.room_alone_in_all();
  for (size_t program = 0; program < problem.programs.size(); ++program) {
    if (room[program] < *problem.programs[program].count) return explainer.alone(program, room[program]);
  }
  if (auto reason = explainer.together()) return *reason;
  if (verdict == Fit::Verdict::found_none) {
    return "found no way to fit the programs together before the search reached its limit; one may exist, so "
           "try giving each its hosts with -H";
  }
  Strings counted_things;
  for (const Dimension& dimension : problem.dimensions) {
    counted_things.push_back(dimension.kind == Kind::memory || dimension.kind == Kind::named
                                 ? dimension.name
                                 : dimension.name + "s");
  }
  return formatted(
      "the ranks cannot fit: there is enough in all, but no division among the hosts gives each rank its {} "
      "on one host{}",
      joined(counted_things, ", "), problem.reserve_per_core > 0 ? " and keeps the memory reserve" : "");
}

/// Empty unless the job wants GPUs and a mask hides some.
std::string advice_on_mask(const FitProblem& problem) {
  const auto masked =
      std::ranges::find_if(problem.hosts, [](const Capacity& host) { return !host.gpu_mask.empty(); });
  if (masked == problem.hosts.end() ||
      std::ranges::none_of(problem.programs, [](const Demand& demand) { return demand.gpus > 0U; }))
    return {};
  const std::string& mask = masked->gpu_mask;
  return formatted("; {} hides GPUs on {}: if it was set in this shell, add --unset {}", mask,
                   masked->host->label, mask.substr(0, mask.find('=')));
}

}  // namespace

std::string explain_refusal(const FitProblem& problem, Fit::Verdict verdict, const std::string& source) {
  const bool counts_granted_cores =
      std::ranges::any_of(problem.hosts, &Capacity::has_unnamed_cores) &&
      std::ranges::any_of(problem.programs, [](const Demand& demand) { return demand.cpus.has_value(); });
  return explain_misfit(problem, verdict, source) + advice_on_mask(problem) +
         (counts_granted_cores ? "; only the cores that the batch system granted, or a CPU quota allows, "
                                 "count, unless a hostfile declares cores="
                               : "");
}

}  // namespace plaunch

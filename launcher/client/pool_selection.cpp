#include <algorithm>

#include "common/sys/text_file.hpp"
#include "common/values/error.hpp"
#include "launcher/client/selection.hpp"
#include "launcher/hosts/host_names.hpp"
#include "launcher/hosts/hostfile.hpp"
#include "launcher/hosts/name_index.hpp"
#include "launcher/hosts/rankfile.hpp"

namespace plaunch {
namespace {

Hosts hosts_of(const protocol::PoolStatus& pool) {
  Hosts hosts;
  for (const protocol::PoolHostStatus& status : pool.hosts) {
    Host& host = hosts.emplace_back(status.declared);
    if (status.slots.total > 0) host.slots = static_cast<uint32_t>(status.slots.total);
  }
  return hosts;
}

class PoolSelector {
 public:
  PoolSelector(const Options& options, const protocol::PoolStatus& pool, const std::string& own_name)
      : options_(options),
        own_name_(own_name),
        result_{.hosts = hosts_of(pool),
                .source = "the pool " + options.pool,
                .request = options.placement,
                .is_in_allocation = pool.is_in_allocation},
        index_(result_.hosts) {
    const auto local = std::ranges::find_if(result_.hosts, &Host::is_local);
    if (local != result_.hosts.end()) local_ = static_cast<size_t>(local - result_.hosts.begin());
  }

  Selection run() {
    check_host_lists(options_);
    const bool all_have_lists = std::ranges::none_of(
        options_.programs, [](const auto& program) { return program.host_lists.empty(); });
    if (!all_have_lists)
      choose(options_.hostfile.empty() ? HostListing() : read_hostfile(options_.hostfile), nullptr);
    const size_t shared = result_.chosen.size();
    for (const ProgramOptions& program : options_.programs) {
      Demand& demand = result_.request.programs.emplace_back(program.demand);
      if (!program.host_lists.empty())
        choose(parse_host_lists(program.host_lists), options_.programs.size() > 1 ? &demand : nullptr,
               shared);
    }
    if (result_.chosen.empty())
      throw Error(formatted("none of the chosen hosts of {} can take a rank", result_.source));
    for (const protocol::HostChoice& choice : result_.chosen) limit_slots(choice);
    pin_ranks();
    return std::move(result_);
  }

 private:
  bool is_own_name(const std::string& name) const {
    return name == "localhost" || is_same_or_short_name(name, own_name_);
  }

  /// The hosts that a hostfile's ^ lines mean.
  std::set<size_t> left_out_by(const HostListing& listing) {
    std::set<size_t> left_out;
    std::set<std::string> unmatched;
    for (const std::string& name : listing.left_out) {
      std::vector<size_t> hosts = index_.find_all(name);
      if (hosts.empty() && local_ && is_own_name(name)) hosts = {*local_};
      if (hosts.empty() && listing.unmatched.contains(name)) unmatched.insert(name);
      left_out.insert(hosts.begin(), hosts.end());
    }
    if (!unmatched.empty()) result_.warnings = warnings_for_unmatched(unmatched, options_.hostfile);
    return left_out;
  }

  std::optional<HostId> find(const Host& wanted) const {
    const Hosts& hosts = result_.hosts;
    std::optional<size_t> position = index_.find(wanted.name);
    if (position && (!wanted.user.empty() || wanted.port != 0)) {
      const std::string& name = hosts[*position].name;
      const std::vector<size_t> named = index_.find_all(name);
      const auto found = std::ranges::find_if(named, [&](size_t host) {
        return hosts[host].name == name && (wanted.user.empty() || hosts[host].user == wanted.user) &&
               (wanted.port == 0 || hosts[host].port == wanted.port);
      });
      position = found == named.end() ? std::nullopt : std::optional(*found);
    } else if (!position && is_own_name(wanted.name)) {
      position = local_;
    }
    return position ? std::optional(host_at(*position)) : std::nullopt;
  }

  Error not_in_pool(const Strings& names) const {
    Strings labels;
    for (const Host& host : result_.hosts) labels.push_back(host.label);
    return Error(
        formatted("{} has {}, and not {}", result_.source, fold_host_names(labels), fold_host_names(names)));
  }

  /// Counts add up, except that the first `settled` choices keep theirs.
  void choose(const HostListing& listing, Demand* own, size_t settled = 0) {
    std::vector<protocol::HostChoice> listed;
    Strings outside;
    for (const Host& host : listing.hosts) {
      const auto id = find(host);
      if (id) listed.push_back({*id, host.has_count ? host.slots : std::nullopt});
      if (!id) outside.push_back(host.name);
    }
    if (!outside.empty()) throw not_in_pool(outside);
    result_.names_hosts = result_.names_hosts || !listed.empty();
    for (size_t host = 0; listing.hosts.empty() && host < result_.hosts.size(); ++host)
      listed.push_back({host_at(host)});
    const std::set<size_t> left_out = left_out_by(listing);
    for (const protocol::HostChoice& choice : listed) {
      if (left_out.contains(choice.id) || choice.slots == 0U || result_.hosts[choice.id].slots == 0U)
        continue;
      if (own != nullptr)
        own->only_hosts[choice.id] += choice.slots.value_or(result_.hosts[choice.id].slots.value_or(1));
      const auto [position, is_new] = positions_.try_emplace(choice.id, result_.chosen.size());
      if (is_new) result_.chosen.push_back(choice);
      std::optional<uint32_t>& slots = result_.chosen[position->second].slots;
      if (!is_new && position->second >= settled)
        slots = slots && choice.slots ? std::optional(*slots + *choice.slots) : std::nullopt;
    }
  }

  void limit_slots(const protocol::HostChoice& choice) {
    Host& host = result_.hosts[choice.id];
    if (!choice.slots || !host.slots) return;
    if (*choice.slots > *host.slots && !options_.placement.oversubscribe) {
      throw Error(
          formatted("{} is given {}, but has {} in {}; use --oversubscribe with -np to run more ranks there",
                    host.label, counted(*choice.slots, "slot"), *host.slots, result_.source));
    }
    host.slots = std::min(*host.slots, *choice.slots);
  }

  void pin_ranks() {
    if (options_.rankfile.empty()) return;
    for (const RankfileLine& line :
         parse_rankfile(read_text_file(options_.rankfile, "the rankfile"), options_.rankfile)) {
      const auto position =
          line.host.starts_with("+n") ? to_number<size_t>(line.host.substr(2)) : std::nullopt;
      const auto id = position && *position < result_.chosen.size() ? result_.chosen[*position].id
                                                                    : find({.name = line.host});
      if (!id || !positions_.contains(*id))
        throw Error(formatted("{}: {} is not among the job's hosts in {}", options_.rankfile, line.host,
                              result_.source));
      result_.request.pins.push_back({*id, line.cores});
    }
  }

  const Options& options_;
  const std::string& own_name_;
  Selection result_;
  NameIndex index_;
  std::optional<size_t> local_;
  std::map<HostId, size_t> positions_;  // in `chosen`
};

}  // namespace

Selection select_in_pool(const Options& options, const protocol::PoolStatus& pool,
                         const std::string& own_name) {
  return PoolSelector(options, pool, own_name).run();
}

}  // namespace plaunch

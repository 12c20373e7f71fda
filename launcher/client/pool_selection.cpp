#include <algorithm>

#include "common/sys/text_file.hpp"
#include "common/values/error.hpp"
#include "launcher/client/selection.hpp"
#include "launcher/client/turn_list.hpp"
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
    find_excluded();
    if (options_.needs_shared_hosts()) {
      const HostListing listing = options_.hostfile.empty()
                                      ? HostListing()
                                      : read_hostfile(options_.hostfile, options_.turns.has_value());
      choose(listing, nullptr);
      result_.request.turns = turns_in(listing, ListKind::file);
    }
    const size_t shared = result_.chosen.size();
    for (const ProgramOptions& program : options_.programs) {
      Demand& demand = result_.request.programs.emplace_back(program.demand);
      if (program.host_lists.empty()) continue;
      const HostListing listing = parse_host_lists(program.host_lists, options_.turns.has_value());
      choose(listing, options_.programs.size() > 1 ? &demand : nullptr, shared);
      demand.turns = turns_in(listing, ListKind::option);
    }
    share_turns(result_.request);
    if (options_.turns && !result_.request.has_turns()) take_free_slots();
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

  void find_excluded() {
    std::set<std::string> unmatched;
    for (const std::string& name : options_.excluded) {
      const std::vector<size_t> hosts = hosts_named(name);
      if (hosts.empty()) unmatched.insert(name);
      excluded_.insert(hosts.begin(), hosts.end());
    }
    if (options_.skips_this_machine && local_) excluded_.insert(*local_);
    if (!unmatched.empty()) result_.warnings.push_back(warning_for_unmatched_exclusions(unmatched));
  }

  std::vector<size_t> hosts_named(const std::string& name) const {
    const std::vector<size_t> hosts = index_.find_all(name);
    return hosts.empty() && local_ && is_own_name(name) ? std::vector{*local_} : hosts;
  }

  std::vector<Turn> turns_in(const HostListing& listing, ListKind kind) const {
    if (!options_.turns || !options_.rankfile.empty()) return {};
    return turns_of(listing.mentions, kind, *options_.turns, [&](const Host& host) {
      const auto id = find(host);
      return id && positions_.contains(*id) ? id : std::nullopt;
    });
  }

  /// With no list to deal through, the job waits for free slots like any other.
  void take_free_slots() {
    const TurnRules& rules = options_.turns.value();
    result_.request.oversubscribe = rules.was_oversubscribed;
    result_.request.round_robin = rules.takes_one || rules.is_sequence;
    for (Demand& demand : result_.request.programs) {
      if (!demand.count && options_.programs.size() > 1)
        throw Error("in a pool, each program needs its own -n");
      demand.per_host = rules.per_turn;
      demand.per_host_replaces_slots = true;
    }
  }

  /// The hosts that a hostfile's ^ lines mean.
  std::set<size_t> left_out_by(const HostListing& listing) {
    std::set<size_t> left_out = excluded_;
    std::set<std::string> unmatched;
    for (const std::string& name : listing.left_out) {
      const std::vector<size_t> hosts = hosts_named(name);
      if (hosts.empty() && listing.unmatched.contains(name)) unmatched.insert(name);
      left_out.insert(hosts.begin(), hosts.end());
    }
    std::ranges::move(warnings_for_unmatched(unmatched, options_.hostfile),
                      std::back_inserter(result_.warnings));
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
  std::set<size_t> excluded_;
  std::map<HostId, size_t> positions_;  // in `chosen`
};

}  // namespace

Selection select_in_pool(const Options& options, const protocol::PoolStatus& pool,
                         const std::string& own_name) {
  return PoolSelector(options, pool, own_name).run();
}

}  // namespace plaunch

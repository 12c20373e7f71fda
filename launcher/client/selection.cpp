#include "launcher/client/selection.hpp"

#include <algorithm>

#include "common/sys/account.hpp"
#include "common/sys/name_service.hpp"
#include "common/sys/text_file.hpp"
#include "common/values/parse.hpp"
#include "launcher/client/turn_list.hpp"
#include "launcher/hosts/host_names.hpp"
#include "launcher/hosts/hostfile.hpp"
#include "launcher/hosts/name_index.hpp"
#include "launcher/hosts/rankfile.hpp"

namespace plaunch {
namespace {

Strings names_of(const Hosts& hosts) {
  Strings names;
  for (const Host& host : hosts) names.push_back(host.name);
  return names;
}

class Selector {
 public:
  Selector(const Options& options, const Environment& environment, const LocalIdentity& local)
      : options_(options), environment_(environment), local_(local) {
    const BatchSystem* system =
        options.ignored_batch_systems.empty() ? nullptr : detect_batch_system(environment);
    ignores_allocation_ =
        system != nullptr && std::ranges::count(options.ignored_batch_systems, system->name()) > 0;
    if (!ignores_allocation_) result_.allocation = find_allocation(environment);
    if (result_.allocation && options.transport != Transport::automatic) {
      result_.daemon_start = DaemonStart::by_ssh("--ssh was given");
    } else if (result_.allocation && options.spawn.remote_shell.empty()) {
      result_.daemon_start = result_.allocation->system->daemon_start(environment);
      if (options.keep && !result_.daemon_start.may_outlast_script)
        result_.daemon_start =
            DaemonStart::by_ssh("a kept tree inside the job would cost the job its exit status");
    }
    result_.is_in_allocation = result_.allocation.has_value();
    if (result_.allocation) granted_.emplace(result_.allocation->hosts);
    result_.request = options.placement;
    if (PlacementRequest& request = result_.request; result_.allocation && options.uncounted_job_is_small) {
      request.spread_over = request.small_job.spread_over.value_or(request.spread_over);
      request.bind_level = request.small_job.bind_level.value_or(request.bind_level);
    }
    unmatched_ = options.excluded;
    if (!options.rankfile.empty())
      rankfile_ = parse_rankfile(read_text_file(options.rankfile, "the rankfile"), options.rankfile);
  }

  Selection run() {
    check_host_lists(options_);
    if (options_.needs_shared_hosts()) add_shared_hosts();
    const size_t shared = result_.hosts.size();
    for (const ProgramOptions& program : options_.programs) {
      Demand& demand = result_.request.programs.emplace_back(program.demand);
      if (!demand.cpus && result_.allocation && result_.allocation->cpus_per_task) {
        demand.granted_cpus = result_.allocation->cpus_per_task;
      }
      if (program.host_lists.empty()) continue;
      HostListing listing = parse_host_lists(program.host_lists, options_.turns.has_value());
      for (Host& host : listing.hosts)
        host.has_count = host.has_count || (result_.allocation && options_.lists_keep_their_slots);
      Hosts listed =
          without_excluded(within_allocation(std::move(listing.hosts)), "-H", result_.hosts.empty());
      expect(listed.size());
      for (Host& host : listed) {
        const uint32_t slots = host.slots.value_or(1);
        const HostId id = add(std::move(host), shared);
        if (options_.programs.size() > 1) demand.only_hosts[id] += slots;
      }
      demand.turns = turns_in(listing.mentions, ListKind::option);
      if (result_.source.empty()) result_.source = "-H";
    }
    if (result_.hosts.empty()) add_last_resort();
    share_turns(result_.request);
    if (!unmatched_.empty()) result_.warnings.push_back(warning_for_unmatched_exclusions(unmatched_));
    if (result_.allocation && !options_.placement.oversubscribe) check_granted_slots();
    label_hosts();
    pin_ranks();
    return std::move(result_);
  }

 private:
  void add_shared_hosts() {
    const std::string& hostfile =
        options_.hostfile.empty() && !result_.allocation ? options_.default_hostfile : options_.hostfile;
    if (!hostfile.empty()) {
      result_.source = hostfile;
      HostListing listing = read_hostfile(hostfile, options_.turns.has_value());
      if (listing.hosts.empty() && !result_.allocation)
        throw Error(formatted("{}: it only leaves hosts out; name some too", hostfile));
      if (result_.allocation) apply_to_allocation(listing);
      result_.warnings = warnings_for_unmatched(listing.unmatched, hostfile);
      if (listing.hosts.empty()) throw Error(formatted("{}: its ^ lines leave out every host", hostfile));
      add_all(std::move(listing.hosts));
      result_.request.turns = listing.mentions.empty() && result_.allocation
                                  ? turns_in(result_.allocation->hosts, ListKind::allocation)
                                  : turns_in(listing.mentions, ListKind::file);
    } else if (result_.allocation) {
      result_.source = formatted("the {} allocation", result_.allocation->system->name());
      add_all(result_.allocation->hosts);
      result_.request.turns = turns_in(result_.allocation->hosts, ListKind::allocation);
    }
  }

  void add_last_resort() {
    Strings names;
    for (const RankfileLine& line : rankfile_) {
      if (!line.host.starts_with('+')) names.push_back(line.host);
    }
    if (names.empty() && !ignores_allocation_) check_for_missing_grant(environment_);
    result_.source = names.empty() ? "this machine" : options_.rankfile;
    add_all(names.empty() ? Hosts{{.name = local_.host_name}} : parse_host_lists(names).hosts);
    if (names.empty()) result_.request.turns = turns_in({{.name = local_.host_name}}, ListKind::option);
  }

  std::vector<Turn> turns_in(const Hosts& mentions, ListKind kind) const {
    if (!options_.turns || !rankfile_.empty()) return {};
    return turns_of(mentions, kind, *options_.turns, [&](Host host) -> std::optional<HostId> {
      if (const auto granted = granted_position(host)) host.name = result_.allocation->hosts[*granted].name;
      const auto found = ids_.find(is_this_machine(host) ? "" : identity_of(host));
      return found == ids_.end() ? std::nullopt : std::optional(found->second);
    });
  }

  std::optional<size_t> granted_position(const Host& host) const {
    return granted_ ? granted_->find(host.name == "localhost" ? local_.host_name : host.name) : std::nullopt;
  }

  /// Applies --exclude and -nolocal and, to the job's first list, the dialect's order and --max-vm-size.
  Hosts without_excluded(Hosts hosts, std::string_view source, bool is_first_list) {
    const auto is_here = [&](const Host& host) {
      return is_this_machine(host) ||
             (result_.starts_in_steps() && is_same_or_short_name(host.name, local_.host_name));
    };
    if (!options_.excluded.empty()) {
      const std::set<std::string> unmatched = leave_out(hosts, options_.excluded);
      std::erase_if(unmatched_, [&](const std::string& name) { return !unmatched.contains(name); });
    }
    if (options_.skips_this_machine) std::erase_if(hosts, is_here);
    if (hosts.empty())
      throw Error(formatted("{} leaves out every host of {}",
                            options_.excluded.empty() ? "-nolocal" : "--exclude", source));
    if (is_first_list && options_.sorts_hosts) {
      if (granted_)
        std::ranges::stable_sort(hosts, {}, [&](const Host& host) { return granted_position(host); });
      std::stable_partition(hosts.begin(), hosts.end(), is_here);
    }
    if (options_.most_hosts && hosts.size() > *options_.most_hosts) hosts.resize(*options_.most_hosts);
    return hosts;
  }

  /// The allocation's names for the hosts may differ from the file's, so its ^ lines apply once more.
  void apply_to_allocation(HostListing& listing) const {
    listing.hosts =
        listing.hosts.empty() ? result_.allocation->hosts : within_allocation(std::move(listing.hosts));
    const std::set<std::string> unmatched = leave_out(listing.hosts, listing.left_out);
    std::erase_if(listing.unmatched, [&](const std::string& name) { return !unmatched.contains(name); });
  }

  Hosts within_allocation(Hosts hosts) const {
    if (!result_.allocation) return hosts;
    const Hosts& granted = result_.allocation->hosts;
    Strings outside;
    for (Host& host : hosts) {
      const auto position = granted_position(host);
      if (!position) {
        outside.push_back(host.name);
        continue;
      }
      const Host& grant = granted[*position];

      host.name = grant.name;
      host.granted_gpus = grant.granted_gpus;
      host.granted_cores = grant.granted_cores;
      host.granted_memory = grant.granted_memory;
      host.granted_gpu_count = grant.granted_gpu_count;
      if (!host.has_count) host.slots = grant.slots;
    }
    if (!outside.empty()) {
      throw Error(formatted("the {} allocation has {}, and not {}", result_.allocation->system->name(),
                            fold_host_names(names_of(granted)), fold_host_names(outside)));
    }
    return hosts;
  }

  void check_granted_slots() const {
    const Hosts& granted = result_.allocation->hosts;
    for (const Host& host : result_.hosts) {
      const Host& grant = granted[granted_->find(host.name).value()];
      if (host.slots <= grant.slots) continue;
      throw Error(formatted(
          "{} is given {}, but has {} in the {} allocation; use --oversubscribe to allow that", host.name,
          counted(*host.slots, "slot"), *grant.slots, result_.allocation->system->name()));
    }
  }

  bool is_this_machine(const Host& host) const {
    if (result_.starts_in_steps() || host.port != 0 || (!host.user.empty() && host.user != local_.user))
      return false;
    if (host.name.size() > local_.host_name.size() && is_same_or_short_name(host.name, local_.host_name)) {
      return local_.resolves_here != nullptr && local_.resolves_here(host.name);
    }
    return host.name == "localhost" || host.name == "127.0.0.1" || host.name == "::1" ||
           is_same_or_short_name(host.name, local_.host_name) ||
           std::ranges::count(local_.addresses, host.name) > 0;
  }

  /// Only the first list reserves: room for each later one would cost a copy of all the hosts so far.
  void expect(size_t hosts) {
    if (!ids_.empty()) return;
    ids_.reserve(hosts);
    result_.hosts.reserve(hosts);
  }

  void add_all(Hosts listed) {
    Hosts hosts = without_excluded(std::move(listed), result_.source, true);
    expect(hosts.size());
    for (Host& host : hosts) add(std::move(host), 0);
  }

  /// Slots add up, except that the first `settled` hosts keep what they were declared with.
  HostId add(Host host, size_t settled) {
    if (result_.starts_in_steps() && (host.port != 0 || (!host.user.empty() && host.user != local_.user))) {
      throw Error(formatted("{} has another user or a port, which {} cannot honour; add --ssh system",
                            host.name, result_.daemon_start.command.front()));
    }
    host.is_local = is_this_machine(host);
    // All names of this machine are one host, or two daemons would hand out the same cores.
    const auto [entry, is_new] =
        ids_.try_emplace(host.is_local ? "" : identity_of(host), static_cast<HostId>(result_.hosts.size()));
    if (is_new) {
      result_.hosts.push_back(std::move(host));
    } else if (entry->second >= settled) {
      Host& known = result_.hosts[entry->second];
      if (!result_.allocation || host.has_count) add_mention(known, host);
    }
    return entry->second;
  }

  void label_hosts() {
    std::unordered_map<std::string_view, unsigned> uses(result_.hosts.size());
    for (const Host& host : result_.hosts) ++uses[host.name];
    for (Host& host : result_.hosts) {
      host.label = host.name;
      if (uses[host.name] == 1) continue;
      if (host.port != 0)
        host.label = contains(host.name, ":") ? formatted("[{}]:{}", host.name, host.port)
                                              : formatted("{}:{}", host.name, host.port);
      if (!host.user.empty()) host.label = formatted("{}@{}", host.user, host.label);
    }
  }

  void pin_ranks() {
    if (rankfile_.empty()) return;
    const Hosts& hosts = result_.hosts;
    const NameIndex index(hosts);
    for (const RankfileLine& line : rankfile_) {
      auto position =
          line.host.starts_with("+n") ? to_number<size_t>(line.host.substr(2)) : index.find(line.host);
      if (!position && is_this_machine({.name = line.host}) && ids_.contains("")) position = ids_.at("");
      if (!position || *position >= hosts.size()) {
        throw Error(formatted("{}: {} is not among the hosts, which are {}", options_.rankfile, line.host,
                              fold_host_names(names_of(hosts))));
      }
      result_.request.pins.push_back({static_cast<HostId>(*position), line.cores});
    }
  }

  const Options& options_;
  const Environment& environment_;
  const LocalIdentity& local_;
  std::vector<RankfileLine> rankfile_;
  std::unordered_map<std::string, HostId> ids_;
  Selection result_;
  bool ignores_allocation_ = false;
  std::set<std::string> unmatched_;   // those of --exclude that have left no host out
  std::optional<NameIndex> granted_;  // of the allocation's hosts
};

}  // namespace

std::string warning_for_unmatched_exclusions(const std::set<std::string>& names) {
  return formatted("--exclude {} matches no host, and leaves none out",
                   fold_host_names({names.begin(), names.end()}));
}

void check_host_lists(const Options& options) {
  RangeBudget budget;
  for (const ProgramOptions& program : options.programs) {
    for (const std::string& list : program.host_lists) at_place("-H", [&] { budget.spend(list); });
  }
}

Selection select_hosts(const Options& options, const Environment& environment, const LocalIdentity& local) {
  return Selector(options, environment, local).run();
}

Selection select_hosts_here(const Options& options, const Environment& environment, const std::string& user) {
  const bool names_hosts =
      !options.hostfile.empty() || !options.default_hostfile.empty() || !options.rankfile.empty() ||
      std::ranges::any_of(options.programs,
                          [](const ProgramOptions& program) { return !program.host_lists.empty(); });
  return select_hosts(
      options, environment,
      {own_host_name(), user, names_hosts ? own_addresses() : Strings(), resolves_to_this_machine});
}

}  // namespace plaunch

// plaunch-migrating(7) has these defaults as a table.

#include "launcher/cli/placement_conventions.hpp"

#include <algorithm>
#include <utility>

#include "common/values/parse.hpp"
#include "launcher/cli/option_builder.hpp"
#include "launcher/cli/pinning_variables.hpp"

namespace plaunch {
namespace {

class Conventions {
 public:
  Conventions(Options& options, const Environment& environment)
      : options_(options), request_(options.placement), stated_(options.stated), environment_(environment) {}

  void apply() {
    if (request_.takes_cpu_set_in_order && request_.cpu_set.empty())
      throw Error("ordered takes the cores of --cpu-set or PE-LIST in turn, so give one of those");
    if (!stated_.cpus_per_rank) stated_.cpus_per_rank = stated_.cpus_per_proc;
    if (stated_.per_package) count_by_package();
    settle_turns();
    const Dialect dialect = options_.dialect;
    options_.sorts_hosts = dialect == Dialect::open_mpi4;
    options_.lists_keep_their_slots = options_.is_open_mpi();
    if (!options_.rankfile.empty()) return check_rankfile();
    if (options_.queue) return settle_own();
    if (options_.is_open_mpi()) return settle_open_mpi();
    // Neither Hydra nor Intel MPI has PE=n.
    if (stated_.cpus_per_rank) return settle_own();
    if ((dialect == Dialect::intel || stated_.pinning) && !stated_.binding) return settle_intel();
    if (dialect == Dialect::plaunch) return settle_own();
    if (!stated_.binding && !wants_own_binding()) request_.bind_to = BindTo::none;
    if (request_.bind_to == BindTo::level) bind_in_steps();
  }

 private:
  template <class Test>
  bool any_program(const Test& test) const {
    return std::ranges::any_of(options_.programs,
                               [&](const ProgramOptions& program) { return test(program.demand); });
  }

  bool has_quota() const {
    return request_.per_part || any_program([](const Demand& demand) { return demand.has_quota(); });
  }

  /// plaunch's own options for GPUs and cores bring its own binding along.
  bool wants_own_binding() const {
    return (asks_for_gpus(options_) && !stated_.keeps_default_binding) || request_.bind_nic ||
           any_program([](const Demand& demand) { return demand.cpus.has_value(); });
  }

  void count_by_package() {
    if (request_.per_part || (request_.spread_over != Level::host && request_.spread_over != Level::package))
      throw Error(
          "-npersocket maps by package, so it cannot be combined with another object or ppr in --map-by");
    if (std::exchange(request_.round_robin, false) && request_.rank_by == RankBy::mapping)
      request_.rank_by = RankBy::node;
    request_.per_part = stated_.per_package;
    request_.spread_over = Level::package;
    stated_.mapping = true;
  }

  void check_rankfile() const {
    if (request_.rank_by != RankBy::mapping || !request_.cpu_set.empty() || request_.takes_turns_once)
      throw Error(
          "a rankfile says where each rank goes, so it cannot be combined with --rank-by, --cpu-set or "
          "--map-by seq");
  }

  /// Hydra repeats the last block, and not the whole map.
  void extend_to_all_ranks(std::vector<RankMapBlock>& map) const {
    int64_t left = 0;
    for (const ProgramOptions& program : options_.programs) left += program.demand.count.value_or(0);
    left = std::min<int64_t>(left, kMostRanks);
    for (size_t block = 0; left > 0; ++block) {
      if (block == map.size()) map.push_back(RankMapBlock(map.back()));
      left -= int64_t{map[block].hosts} * map[block].ranks;
    }
  }

  void settle_turns() {
    if (options_.dialect == Dialect::hydra || options_.dialect == Dialect::intel ||
        request_.takes_turns_once) {
      TurnRules& rules = options_.turn_rules();
      rules.is_sequence = request_.takes_turns_once;
      rules.lists_give_cores = options_.dialect == Dialect::intel;
      rules.ignores_counts = rules.lists_give_cores && options_.programs.size() == 1;
    }
    if (!options_.turns) return;
    TurnRules& rules = *options_.turns;
    const bool maps_otherwise = has_quota() || request_.round_robin || request_.rank_by != RankBy::mapping ||
                                request_.walk != HostWalk::own;
    if (rules.is_sequence && (maps_otherwise || options_.queue))
      throw Error(
          "--map-by seq follows the hostfile, so it cannot be combined with -N, --rank-by or a queue");
    if (!rules.rank_map.empty() && (maps_otherwise || options_.queue || !options_.pool.empty() ||
                                    any_program([](const Demand& demand) { return !demand.count; })))
      throw Error("-rankmap needs -n, and cannot be combined with -N, --map-by node, a queue or a pool");
    if (!maps_otherwise && !options_.queue && !options_.look.request) {
      if (!rules.rank_map.empty()) extend_to_all_ranks(rules.rank_map);
      rules.was_oversubscribed = request_.oversubscribe;
      request_.oversubscribe = request_.oversubscribe || !rules.is_sequence;
      return;
    }
    // plaunch's own mapping takes over, with -ppn as it has that.
    for (ProgramOptions& program : options_.programs) {
      if (!program.demand.has_quota()) program.demand.per_host = rules.per_turn;
      program.demand.per_host_replaces_slots = true;
    }
    request_.round_robin = request_.round_robin || rules.takes_one;
    options_.turns.reset();
  }

  /// To other launchers a core has all its hardware threads, whatever is counted.
  void use_rule(BindRule rule) {
    for (Level* level : {&request_.spread_over, &request_.bind_level}) {
      if (*level == Level::core) *level = Level::whole_core;
    }
    if (request_.rank_level == Level::core) request_.rank_level = Level::whole_core;
    if (request_.bind_rule == BindRule::own) request_.bind_rule = rule;
  }

  void bind_in_steps() {
    if (!stated_.mapping || has_quota() || request_.round_robin) {
      if (request_.per_part)
        throw Error("a count in --bind-to, or Hydra's binding, cannot be combined with ppr; use -ppn");
      request_.spread_over = request_.bind_level;
      request_.parts_per_home = request_.parts_per_rank;
    }
    use_rule(BindRule::in_steps);
  }

  /// Counts after an object are Hydra's.
  void settle_own() {
    if (request_.parts_per_rank == 1 && request_.parts_per_home == 1) return;
    if (request_.bind_to != BindTo::level) throw Error("a count in --map-by needs an object in --bind-to");
    bind_in_steps();
  }

  void settle_intel() {
    std::optional<Environment> variables;
    for (const ProgramOptions& program : options_.programs) {
      Environment environment = environment_;
      overlay(environment, options_.environment);
      overlay(environment, program.environment);
      const Environment own = pinning_variables_in(environment);
      if (variables && own != *variables)
        throw Error(
            "the programs of a job are pinned together, so give them all the same I_MPI_PIN variables, or "
            "use a rankfile");
      variables = own;
    }
    const bool is_stated =
        std::ranges::any_of(variables.value(), [](const auto& entry) { return entry.first != "I_MPI_PIN"; });
    const auto pinning = parse_pinning(*variables);
    if (pinning && !is_stated && wants_own_binding()) return;
    request_.bind_to = pinning ? BindTo::level : BindTo::none;
    if (!pinning) return;
    request_.bind_level = Level::host;
    request_.binding_requested = is_stated;
    request_.bind_rule = BindRule::domains;
    request_.pinning = *pinning;
  }

  void settle_open_mpi() {
    const bool is_4 = options_.dialect == Dialect::open_mpi4;
    const bool binds_own_way = stated_.binding ? request_.bind_to == BindTo::share : wants_own_binding();
    if (request_.walk != HostWalk::span || request_.spread_over == Level::host)
      request_.walk = !request_.round_robin ? HostWalk::fill : is_4 ? HostWalk::even_up : HostWalk::even_down;
    if (binds_own_way || request_.parts_per_rank > 1 || request_.parts_per_home > 1) return settle_own();
    use_rule(is_4 ? BindRule::least_used : BindRule::first_free);
    if (request_.bind_level == Level::hwthread) {
      request_.use_hwthreads = true;
      stated_.hardware_threads = stated_.hardware_threads || is_4;
    }
    request_.has_slot_per_whole_core = request_.use_hwthreads && !stated_.hardware_threads;
    request_.allows_overload = request_.allows_overload || (is_4 && request_.oversubscribe);
    request_.cpus_per_rank = stated_.cpus_per_rank.value_or(1);
    const Level unit = request_.use_hwthreads ? Level::hwthread : Level::whole_core;
    // Both refuse to map by what is too small for a rank.
    if (request_.cpus_per_rank > 1 && request_.spread_over == unit && !request_.per_part)
      request_.spread_over = Level::host;
    if (is_4) settle_open_mpi4(unit);
    if (!is_4) settle_open_mpi5(unit);
    if (request_.cpus_per_rank > 1 && request_.bind_to == BindTo::level &&
        !is_core_or_thread(request_.bind_level))
      throw Error("PE=n binds each rank to n cores, so --bind-to can only be core, hwthread or none");
    // The cores then limit the fit only where each rank is to have its own.
    if (request_.bind_to == BindTo::none || request_.allows_overload) stated_.cpus_per_rank.reset();
  }

  bool maps_by_object() const { return request_.spread_over != Level::host && !request_.per_part; }

  void bind_by_default(Level unit, bool binds_to_home) {
    if (stated_.binding) return;
    request_.bind_to = request_.cpu_set.empty() || stated_.cpus_per_rank ? BindTo::level : BindTo::none;
    request_.binding_requested = stated_.cpus_per_rank.has_value();
    request_.bind_level = stated_.cpus_per_rank ? unit : binds_to_home ? request_.spread_over : Level::numa;
    if (!stated_.cpus_per_rank && !binds_to_home) request_.small_job.bind_level = unit;
  }

  void settle_open_mpi4(Level unit) {
    std::ranges::sort(request_.cpu_set);
    options_.uncounted_job_is_small = !any_program([](const Demand& demand) {
      return demand.count || demand.has_quota();
    }) && !(request_.per_part &&
            (request_.spread_over == Level::host || request_.spread_over == Level::package));
    if (request_.rank_by == RankBy::mapping && maps_by_object()) request_.rank_by = RankBy::part;
    bind_by_default(unit, maps_by_object());
    if (stated_.mapping || (has_quota() && request_.cpus_per_rank == 1)) return;
    request_.spread_over = Level::numa;
    if (request_.cpus_per_rank == 1) request_.small_job.spread_over = unit;
  }

  void settle_open_mpi5(Level unit) {
    const bool is_unbound = stated_.binding && request_.bind_to == BindTo::none;
    if (!stated_.mapping && !has_quota() && request_.cpus_per_rank == 1 && !is_unbound)
      request_.spread_over = stated_.binding ? request_.bind_level : unit;
    if (request_.rank_by == RankBy::mapping && maps_by_object() && !options_.turns)
      request_.rank_by = request_.walk == HostWalk::span ? RankBy::span : RankBy::fill;
    bind_by_default(unit, request_.spread_over != Level::host);
    if (!stated_.binding && request_.cpus_per_rank == 1 && request_.oversubscribe)
      request_.bind_to = BindTo::none;
  }

  Options& options_;
  PlacementRequest& request_;
  Stated& stated_;
  const Environment& environment_;
};

}  // namespace

void apply_placement_conventions(Options& options, const Environment& environment) {
  Conventions(options, environment).apply();
}

}  // namespace plaunch

// Places a spawn:
//
// 1. The hosts that it names must be up. Those that are not yet are asked for, and a bad one fails it.
// 2. It is planned on the job's hosts that are up, beside the ranks that run there.
// 3. If it does not fit, more of the listed hosts are asked for, as many as have the missing slots.
// 4. With none left, it goes beyond the slots if the job allows --oversubscribe.

#include "launcher/control/spawn_placer.hpp"

#include "common/values/parse.hpp"
#include "launcher/hosts/host_names.hpp"
#include "launcher/hosts/host_table.hpp"
#include "launcher/hosts/name_index.hpp"
#include "launcher/placement/spawn_plan.hpp"

namespace plaunch {
namespace {

using State = Roster::State;

class SpawnPlacer {
 public:
  SpawnPlacer(const SpawnRequest& spawn, const SpawningJob& parent, const Commons& commons)
      : spawn_(spawn),
        parent_(parent),
        commons_(commons),
        hosts_(commons.is_pool() ? commons.tree.hosts : parent.request.declared) {
    if (commons.is_pool()) listed_ = parent.request.chosen;
    for (HostId id{}; !commons.is_pool() && id < hosts_.size(); id = host_at(id + 1)) {
      if (hosts_[id].slots != 0U) listed_.push_back({id});
    }
    if (!parent.request.spec.description.shipped_name.empty())
      std::erase_if(listed_,
                    [&](const protocol::HostChoice& host) { return !parent.shipped.contains(host.id); });
  }

  /// Throws Error if it does not fit.
  std::variant<HostsNeeded, PoolPlan, Cause> run() {
    PlacementRequest request = make_request();
    if (HostsNeeded named = not_yet_up(request, std::nullopt); !named.hosts.empty()) return named;
    if (BadHosts bad = bad_named_hosts(request); !bad.hosts.empty()) return Cause(std::move(bad));
    const std::vector<SpawnHost> hosts = hosts_for(request);
    try {
      return plan_spawn(request, hosts, parent_.request.source);
    } catch (const Error&) {
      if (HostsNeeded more = not_yet_up(request, slots_missing(hosts)); !more.hosts.empty()) return more;
      if (!parent_.request.placement.oversubscribe) throw;
    }
    request.oversubscribe = true;
    return plan_spawn(request, hosts, parent_.request.source);
  }

 private:
  /// Each new rank asks for what the caller did.
  PlacementRequest make_request() const {
    PlacementRequest request = parent_.request.placement;
    Demand demand =
        std::exchange(request.programs, {}).at(parent_.job.placement().plan.ranks[spawn_.caller].program);
    demand.per_host = demand.least = request.per_part = std::nullopt;
    demand.per_gpu = false;
    request.pins.clear();
    request.earlier = {};
    // These count from an empty host, where new ranks would land on their parents' cores.
    request.turns = demand.turns = {};
    request.cpu_set.clear();
    request.takes_cpu_set_in_order = false;
    if (std::exchange(request.bind_rule, BindRule::own) != BindRule::own) {
      if (request.bind_to == BindTo::level) request.bind_to = BindTo::share;
      request.binding_requested = false;
    }
    request.oversubscribe = false;
    if (request.gpu_bind == GpuBind::map) request.gpu_bind = GpuBind::closest;
    for (size_t program = 0; program < spawn_.counts.size(); ++program) {
      demand.name = spawn_.spec.description.programs[program].arguments.front();
      demand.count = spawn_.counts[program];
      demand.only_hosts =
          at_place("its info key 'host'", [&] { return hosts_in(spawn_.host_lists[program]); });
      request.programs.push_back(demand);
    }
    return request;
  }

  std::map<HostId, uint32_t> hosts_in(const std::string& list) const {
    if (list.empty()) return {};
    std::map<HostId, uint32_t> named;
    const NameIndex index(hosts_);
    for (const Host& host : parse_host_lists({list}).hosts) {
      const std::optional<size_t> id =
          host.name == "localhost" ? size_t{spawn_.asker.host} : index.find(host.name);
      if (!id || std::ranges::count(listed_, host_at(*id), &protocol::HostChoice::id) == 0) {
        Strings labels;
        for (const protocol::HostChoice& choice : listed_) labels.push_back(hosts_[choice.id].label);
        throw Error(
            formatted("{} is not among the job's hosts, which are {}", host.name, fold_host_names(labels)));
      }
      named[host_at(*id)] = host.has_count ? host.slots.value() : kMostRanks;
    }
    return named;
  }

  static bool is_named(const PlacementRequest& request, HostId host) {
    return std::ranges::any_of(request.programs,
                               [&](const Demand& demand) { return demand.only_hosts.contains(host); });
  }

  static bool takes_any_host(const PlacementRequest& request) {
    return std::ranges::any_of(request.programs,
                               [](const Demand& demand) { return demand.only_hosts.empty(); });
  }

  /// At least one, since something else may be what is short.
  int64_t slots_missing(const std::vector<SpawnHost>& hosts) const {
    int64_t missing = 0;
    for (const uint32_t count : spawn_.counts) missing += count;
    for (const SpawnHost& place : hosts)
      missing -= std::max<int64_t>(0, place.host.slots - std::ssize(place.own));
    return std::max<int64_t>(missing, 1);
  }

  /// The next hosts that have the `missing` slots or, without that, those that are named. A pool looks after
  /// its own.
  HostsNeeded not_yet_up(const PlacementRequest& request, std::optional<int64_t> missing) const {
    HostsNeeded needed;
    if (commons_.is_pool() || (missing && !takes_any_host(request))) return needed;
    for (const protocol::HostChoice& choice : listed_) {
      const State state = commons_.roster[choice.id].state;
      if (state == State::up || state == State::down ||
          (missing ? *missing <= 0 : !is_named(request, choice.id)))
        continue;
      needed.hosts.push_back(choice.id);
      if (missing) *missing -= slots_for_sure(hosts_[choice.id], request);
    }
    return needed;
  }

  BadHosts bad_named_hosts(const PlacementRequest& request) const {
    std::vector<HostId> named;
    for (const protocol::HostChoice& choice : listed_) {
      if (is_named(request, choice.id)) named.push_back(choice.id);
    }
    return commons_.roster.bad_among(named);
  }

  PoolHost offer(const protocol::HostChoice& choice) {
    if (commons_.is_pool()) return parent_.placer.pool_host(choice);
    const protocol::Submit& job = parent_.request;
    const Machine& machine = machines_.emplace_back(
        make_machine(hosts_[choice.id], commons_.roster.survey(choice.id, job.spec.description, job.topology),
                     job.placement, commons_.roster.believes_masks()));
    return {choice.id, &machine, machine.capacity.slots, machine.usable.gpus};
  }

  /// The job's own part is that of the ranks that run now, so those that have ended make room.
  std::vector<SpawnHost> hosts_for(const PlacementRequest& request) {
    std::map<HostId, std::vector<SpawnHost::OwnRank>> own;
    for (const Resident& rank : parent_.job.residents())
      own[rank.host].push_back({rank.binding, &parent_.request.placement.programs[rank.program]});
    std::vector<SpawnHost> hosts;
    for (const protocol::HostChoice& choice : listed_) {
      if (commons_.roster[choice.id].state != State::up ||
          !(takes_any_host(request) || is_named(request, choice.id)))
        continue;
      SpawnHost& host =
          hosts.emplace_back(SpawnHost{offer(choice), own[choice.id], {}, commons_.leases.on(choice.id)});
      for (const RunId run : parent_.runs) {
        for (const auto& lease : commons_.leases.held_by(run, choice.id)) {
          std::erase(host.others, lease.second);
          std::ranges::copy(lease.second->slots, std::back_inserter(host.leased_slots));
        }
      }
    }
    return hosts;
  }

  const SpawnRequest& spawn_;
  const SpawningJob& parent_;
  const Commons& commons_;
  const Hosts& hosts_;
  std::vector<protocol::HostChoice> listed_;
  std::deque<Machine> machines_;
};

}  // namespace

std::variant<HostsNeeded, PoolPlan, Cause> place_spawn(const SpawnRequest& spawn, const SpawningJob& parent,
                                                       const Commons& commons) {
  try {
    return SpawnPlacer(spawn, parent, commons).run();
  } catch (const Error& error) {
    return Cause(NoFit{error.what()});
  }
}

}  // namespace plaunch

#include "launcher/control/placer.hpp"

#include <algorithm>
#include <set>

#include "common/sys/sockets.hpp"
#include "common/values/parse.hpp"

namespace plaunch {

using State = Roster::State;

Placer::Placer(Commons& commons, const protocol::Submit& job, std::vector<protocol::HostChoice> hosts,
               Ticket ticket, RunId run)
    : commons_(commons), job_(job), hosts_(std::move(hosts)), ticket_(ticket), run_(run) {}

std::vector<HostId> Placer::hosts_in(State state) const {
  std::vector<HostId> found;
  if (commons_.roster.count(state) == 0) return found;
  for (const protocol::HostChoice& host : hosts_) {
    if (commons_.roster[host.id].state == state) found.push_back(host.id);
  }
  return found;
}

std::vector<HostId> Placer::spares(const Plan& plan) const {
  std::set<HostId> planned;
  for (const NodePlan& node : plan.nodes) planned.insert(node.host);
  std::vector<HostId> spares = hosts_in(State::up);
  std::erase_if(spares, [&](HostId host) { return planned.contains(host); });
  return spares;
}

bool Placer::has_own_size() const {
  return !job_.spec.queue && std::ranges::all_of(job_.placement.programs, [](const Demand& demand) {
    return demand.count && !demand.least;
  });
}

BadHosts Placer::skipped(bool is_refused) const {
  if (commons_.is_pool()) return has_own_size() && !is_refused ? BadHosts() : bad_hosts();
  return job_.skip_bad_hosts && !job_.check_only && !hosts_in(State::up).empty() ? bad_hosts() : BadHosts();
}

Placer::Result Placer::try_to_place() { return commons_.is_pool() ? place_in_pool() : place_alone(); }

Placer::Result Placer::place_alone() const {
  if (commons_.roster.count(State::awaited) > 0) return NotYet{};
  const std::vector<HostId> up = hosts_in(State::up);
  if (BadHosts bad = bad_hosts(); !bad.hosts.empty() && (!job_.skip_bad_hosts || up.empty()))
    return Cause(std::move(bad));
  if (job_.check_only) return Placement{};
  std::vector<Survey> surveys(job_.declared.size());
  for (const HostId host : up)
    surveys[host] = commons_.roster.survey(host, job_.spec.description, job_.topology);
  try {
    return placement_of(make_plan(job_.placement, job_.declared, surveys, job_.source));
  } catch (const Error& error) {
    return Cause(NoFit{error.what()});
  }
}

PoolHost Placer::pool_host(const protocol::HostChoice& choice) const {
  const Roster& roster = commons_.roster;
  const Machine& whole = roster.machine(choice.id);
  PoolHost host{choice.id, &whole, std::min(whole.capacity.slots, choice.slots.value_or(kMostRanks))};
  if (!job_.placement.wants_devices()) return host;
  // The job's own masks can narrow the pool's GPUs, and never widen them.
  const Survey survey = roster.survey(choice.id, job_.spec.description, commons_.tree.topology);
  Machine masked = make_machine(commons_.tree.hosts[choice.id], survey, {}, roster.believes_masks());
  host.gpus = std::move(masked.usable.gpus);
  if (host.gpus.size() < whole.usable.gpus.size()) host.gpu_mask = masked.capacity.gpu_mask;
  std::erase_if(host.gpus, [&](const Gpu& gpu) {
    return std::ranges::count(whole.usable.gpus, gpu_key(gpu), gpu_key) == 0;
  });
  return host;
}

std::vector<PoolHost> Placer::pool_hosts(bool with_those_down) const {
  std::vector<PoolHost> hosts;
  for (const protocol::HostChoice& choice : hosts_) {
    const Roster::Record& record = commons_.roster[choice.id];
    if (record.inventory && (record.state == State::up || with_those_down))
      hosts.push_back(pool_host(choice));
  }
  return hosts;
}

std::optional<Placer::Result> Placer::size_against_pool() {
  const auto plan_idle = [&](const std::vector<PoolHost>& hosts) {
    return plan_in_pool(
        sized_, hosts, [](HostId) { return std::vector<const Claim*>(); }, job_.source);
  };
  idle_.reset();
  commons_.line.wait(ticket_, {});
  // Hosts are absent between the loss of the head daemon and the start of the next.
  const bool awaits_hosts = !hosts_in(State::awaited).empty() || !hosts_in(State::absent).empty();
  if (awaits_hosts && !has_own_size()) return NotYet{};
  sized_ = job_.placement;
  if (sized_.queued_tasks) sized_.queued_tasks = kMostRanks;
  const std::vector<HostId> down = hosts_in(State::down);
  // A job that is as large as the hosts that it names needs them all.
  const bool needs_all = job_.names_hosts && !has_own_size() && !job_.spec.queue && !job_.skip_bad_hosts &&
                         !job_.placement.programs.front().least;
  up_ = pool_hosts(false);
  try {
    if (down.empty() || !needs_all) idle_ = plan_idle(up_);
  } catch (const Error& error) {
    if (awaits_hosts) return NotYet{};
    if (down.empty()) return Cause(NoFit{error.what()});
  }
  if (!idle_) {
    // Nothing is known of a host that has never been up.
    if (needs_all && std::ranges::any_of(down, [&](HostId host) { return !commons_.roster[host].inventory; }))
      return Cause(bad_hosts());
    try {
      plan_idle(pool_hosts(true));
      return protocol::Waiting{.down = down};
    } catch (const Error& error) {
      return Cause(NoFit{error.what()});
    }
  }
  // Only ranks that were asked for may go beyond the free slots.
  if (!has_own_size() && !sized_.programs.front().has_quota() && !sized_.per_part &&
      !sized_.programs.front().least)
    sized_.oversubscribe = false;
  sized_.earlier.must_stay = keeps_hosts(idle_->plan);
  for (Demand& demand : sized_.programs) {
    demand.count = 0;
    demand.least.reset();
  }
  for (const RankPlan& rank : idle_->plan.ranks) ++*sized_.programs[rank.program].count;
  if (!job_.spec.queue) commons_.line.wait(ticket_, idle_->claims);
  return std::nullopt;
}

bool Placer::keeps_hosts(const Plan& plan) const {
  const EarlierRun& earlier = job_.placement.earlier;
  if (earlier.ranks.size() != plan.ranks.size()) return false;
  std::set<HostId> kept;
  for (const PoolHost& host : up_) kept.insert(host.id);
  for (const HostId host : earlier.suspects) kept.erase(host);
  for (Rank rank = 0; rank < plan.ranks.size(); ++rank) {
    if (kept.contains(earlier.ranks[rank].host) && earlier.ranks[rank].host != plan.host_of(rank))
      return false;
  }
  return true;
}

Placer::Result Placer::place_in_pool() {
  if (!idle_ || sized_at_ != commons_.roster.version()) {
    sized_at_ = commons_.roster.version();
    if (auto result = size_against_pool()) return std::move(*result);
  }
  if (job_.spec.queue) return placement_of(idle_->plan);
  const auto all_free = [this](const PoolPlan& plan) {
    return std::ranges::all_of(plan.claims, [this](const Claim& claim) { return is_free(claim); });
  };
  if (all_free(*idle_)) return take(*idle_);
  protocol::Waiting waiting = why_waiting();
  if (!waiting.shortages.empty()) return waiting;
  try {
    PoolPlan found = plan_in_pool(
        sized_, up_, [this](HostId host) { return held_on(host); }, job_.source);
    if (all_free(found)) return take(std::move(found));
  } catch (const Error&) {
    // It fits in the idle pool, so this only means "not now".
  }
  return waiting;
}

protocol::Waiting Placer::why_waiting() const {
  uint64_t slots = 0;
  for (const Claim& claim : idle_->claims) slots += claim.slots.size();
  return {shortages_in_pool(sized_,
                            sized_.oversubscribe ? 1
                            : job_.spec.queue    ? job_.placement.ranks_per_task
                                                 : slots,
                            up_, [this](HostId host) { return held_on(host); }),
          {},
          commons_.line.reserved_against(ticket_).has_value()};
}

std::vector<const Claim*> Placer::reserved_on(HostId host) const {
  const auto owner = commons_.line.reserved_against(job_.spec.queue ? WaitingLine::kLatest : ticket_);
  const Claim* claim = owner && owner != ticket_ ? commons_.line.reservation(*owner, host) : nullptr;
  return claim != nullptr ? std::vector{claim} : std::vector<const Claim*>();
}

std::vector<const Claim*> Placer::held_on(HostId host) const {
  std::vector<const Claim*> held = commons_.leases.on(host);
  std::ranges::copy(reserved_on(host), std::back_inserter(held));
  return held;
}

bool Placer::is_free(const Claim& claim) const {
  return commons_.roster[claim.host].state == State::up &&
         commons_.leases.is_free(run_, claim, commons_.roster.machine(claim.host).capacity,
                                 reserved_on(claim.host));
}

Placement Placer::take(PoolPlan found) {
  std::vector<HostId> hosts;
  for (Claim& claim : found.claims) {
    hosts.push_back(claim.host);
    commons_.leases.take(run_, static_cast<uint32_t>(hosts.size()), std::move(claim));
  }
  commons_.line.leave(ticket_);
  commons_.line.on_started(ticket_, hosts);
  return placement_of(std::move(found.plan));
}

void Placer::step_aside() {
  commons_.line.leave(ticket_);
  sized_at_.reset();
}

bool Placer::is_free_for(Rank seat, const Claim& claim) const {
  // A queue's tasks share only what their seats were planned to share.
  return is_free(claim) &&
         std::ranges::none_of(commons_.leases.held_by(run_, claim.host), [&](const auto& other) {
           return Overlap(*other.second, claim).exceeds({idle_->claims[other.first], idle_->claims[seat]});
         });
}

std::optional<PlacedSeat> Placer::other_place_for(Rank seat) {
  const HostId host = idle_->claims[seat].host;
  const uint64_t version = 1 + commons_.leases.version_of(host) + commons_.line.version();
  if (commons_.roster[host].state != State::up || full_at_[host] == version) return std::nullopt;
  auto moved =
      move_seat({idle_->claims[seat], idle_->plan.binding_of(seat)}, sized_,
                pool_host(*std::ranges::find(hosts_, host, &protocol::HostChoice::id)), held_on(host));
  if (!moved) full_at_[host] = version;
  return moved && is_free_for(seat, moved->claim) ? moved : std::nullopt;
}

bool Placer::lease_seats_from(Rank first) {
  for (Rank seat = first; seat < first + job_.placement.ranks_per_task; ++seat) {
    if (!is_free_for(seat, idle_->claims[seat])) {
      while (seat > first) commons_.leases.cancel(run_, --seat);
      return false;
    }
    commons_.leases.take(run_, seat, idle_->claims[seat]);
  }
  return true;
}

std::optional<SeatGrant> Placer::lease_seat(Rank seat) {
  SeatGrant grant;
  if (!commons_.is_pool() || !job_.spec.queue) return grant;
  if (!lease_seats_from(seat)) {
    auto moved = job_.spec.queue->ranks_per_task ? std::nullopt : other_place_for(seat);
    if (!moved) return std::nullopt;
    commons_.leases.take(run_, seat, std::move(moved->claim));
    grant.binding = std::make_shared<const Binding>(std::move(moved->binding));
  }
  std::vector<HostId> hosts;
  for (Rank own = seat; own < seat + job_.placement.ranks_per_task; ++own)
    hosts.push_back(idle_->claims[own].host);
  commons_.line.leave(ticket_);
  commons_.line.on_started(WaitingLine::kLatest, hosts);
  return grant;
}

void Placer::release_seat(Rank seat) {
  for (Rank own = seat; own < seat + job_.placement.ranks_per_task; ++own) commons_.leases.release(run_, own);
}

protocol::Waiting Placer::wait_for_a_seat(const std::deque<Rank>& seats) {
  const auto first = std::ranges::find(
      seats, State::up, [&](Rank seat) { return commons_.roster[idle_->claims[seat].host].state; });
  const uint32_t together = job_.placement.ranks_per_task;
  if (first != seats.end())
    commons_.line.wait(
        ticket_, std::vector(idle_->claims.begin() + *first, idle_->claims.begin() + *first + together));
  up_ = pool_hosts(false);
  sized_.programs.front().count = together;
  return why_waiting();
}

uint32_t Placer::universe() const {
  if (job_.placement.universe) return *job_.placement.universe;
  const Roster& roster = commons_.roster;
  uint64_t slots = 0;
  for (const PoolHost& host : up_) slots += host.slots;
  for (HostId id{}; !commons_.is_pool() && id < job_.declared.size(); id = host_at(id + 1)) {
    const Host& host = job_.declared[id];
    if (roster[id].state == State::down) continue;
    slots += host.slots || roster[id].state != State::up
                 ? slots_for_sure(host, job_.placement)
                 : make_machine(host, roster.survey(id, job_.spec.description, job_.topology), job_.placement,
                                false)
                       .capacity.slots;
  }
  return static_cast<uint32_t>(std::min<uint64_t>(slots, kMostRanks));
}

Placement Placer::placement_of(Plan plan) const {
  const Roster& roster = commons_.roster;
  const Hosts& hosts = commons_.is_pool() ? commons_.tree.hosts : job_.declared;
  const HostId first = plan.nodes.front().host;
  Placement placement{.master_address = plan.nodes.size() == 1 ? "127.0.0.1" : roster[first].address,
                      .applies_binding = !job_.topology && !commons_.tree.topology};
  for (const NodePlan& node : plan.nodes) placement.node_labels.push_back(hosts[node.host].label);
  // This machine may have many addresses; the one that a child saw us come from is known to work.
  const auto witness = std::ranges::find_if(plan.nodes, [&](const NodePlan& node) {
    const Roster::Record& child = roster[node.host];
    return !child.lineage->parent && !child.parent_address.empty() && !is_loopback(child.parent_address);
  });
  if (hosts[first].is_local && witness != plan.nodes.end())
    placement.master_address = roster[witness->host].parent_address;
  placement.stands_for_a_step =
      !commons_.tree.setup.slurm_steps.empty() || job_.spec.description.forwarded.contains("SLURM_JOB_ID");
  placement.plan = std::move(plan);
  return placement;
}

}  // namespace plaunch

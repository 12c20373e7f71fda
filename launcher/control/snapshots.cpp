#include "launcher/control/snapshots.hpp"

#include <algorithm>

namespace plaunch {

using namespace protocol;

std::vector<HostView> view_hosts(const Commons& commons, const Submit& job) {
  const std::optional<Inventory>& topology = commons.is_pool() ? commons.tree.topology : job.topology;
  const auto assumed = topology ? std::make_shared<const Inventory>(*topology) : nullptr;
  std::vector<HostView> views;
  for (const HostChoice& choice : job.chosen) {
    const Roster::Record& record = commons.roster[choice.id];
    const Host& host = commons.is_pool() ? commons.tree.hosts[choice.id] : job.declared[choice.id];
    HostView& view = views.emplace_back(HostView{choice.id, record.state, record.lineage, {}, host.slots});
    if (record.failure) view.fault = record.failure->fault;
    if (!record.inventory || !record.lineage) continue;
    if (commons.is_pool())
      view.slots = choice.slots.value_or(commons.roster.machine(choice.id).capacity.slots);
    if (view.slots && !job.wants_inventories) continue;
    const Survey survey = commons.roster.survey(choice.id, job.spec.description, topology);
    if (!view.slots) view.slots = make_machine(host, survey, job.placement, false).capacity.slots;
    if (!job.wants_inventories) continue;
    view.inventory = assumed && !job.check_only ? assumed : record.inventory;
    view.gpu_masks = survey.gpu_masks;
  }
  return views;
}

std::vector<PoolHostStatus> view_pool(const Commons& commons) {
  std::vector<PoolHostStatus> hosts;
  for (HostId id{}; id < commons.roster.size(); id = host_at(id + 1)) {
    const Roster::Record& record = commons.roster[id];
    PoolHostStatus& host =
        hosts.emplace_back(PoolHostStatus{commons.tree.hosts[id], record.state, record.failure});
    if (!record.inventory) continue;
    const Capacity& whole = commons.roster.machine(id).capacity;
    const std::vector<const Claim*> held = commons.leases.on(id);
    const Vacancy vacancy(whole, held);
    const std::set<std::string> held_gpus(vacancy.held_gpus.begin(), vacancy.held_gpus.end());
    host.slots = {vacancy.slots.size(), whole.slots};
    host.cores = {vacancy.free_cores(), whole.cores};
    host.memory = {vacancy.memory, whole.memory};
    host.gpus = {whole.gpus - std::min<uint64_t>(whole.gpus, held_gpus.size()), whole.gpus};
    for (const auto& [name, count] : whole.host->resources)
      host.resources[name] = {vacancy.resources.at(name), count};
  }
  return hosts;
}

}  // namespace plaunch

#include "launcher/control/roster.hpp"

#include <algorithm>
#include <utility>

namespace plaunch {
namespace {

constexpr Millis kFirstRetryDelay = 1s;
constexpr Millis kLongestRetryDelay = 10s;
// Refused logins show in the host's logs, and may get this machine locked out.
constexpr Millis kFirstDelayAfterRefusal = 15s;
constexpr Millis kLongestDelayAfterRefusal = 15min;

}  // namespace

Environment inherited_gpu_masks(const wire::JobDescription& job, LinkKind link,
                                const Environment& of_daemon) {
  Environment masks = of_daemon;
  overlay(masks, gpu_masks_in(job.forwarded));
  if (link == LinkKind::local) overlay(masks, gpu_masks_in(job.launcher.environment));
  if (link == LinkKind::dial) overlay(masks, of_daemon);
  if (!job.programs.empty()) overlay(masks, gpu_masks_in(job.programs.front().environment));
  return masks;
}

Roster::Roster(const TreeSpec& tree)
    : tree_(tree),
      records_(tree.hosts.size()),
      counts_{records_.size()},
      believes_masks_(!tree.topology || tree.topology->gpus.empty()) {}

Roster::Record& Roster::set_state(HostId host, State state) {
  Record& record = records_.at(host);
  --counts_.at(static_cast<size_t>(std::exchange(record.state, state)));
  ++counts_.at(static_cast<size_t>(state));
  ++version_;
  return record;
}

std::vector<HostId> Roster::want(const std::vector<HostId>& hosts) {
  std::vector<HostId> added;
  for (const HostId host : hosts) {
    if (records_.at(host).is_in_tree) continue;
    Record& record = set_state(host, State::awaited);
    record.is_in_tree = true;
    record.lineage.reset();
    record.failure.reset();
    added.push_back(host);
  }
  return added;
}

std::vector<HostId> Roster::take_retries(Instant now) {
  std::vector<HostId> due;
  for (; has_passed(next_retry(), now); retries_.erase(retries_.begin())) {
    const HostId host = retries_.begin()->second;
    if (records_[host].state == State::down && !std::exchange(records_[host].is_in_tree, true))
      due.push_back(host);
  }
  return due;
}

void Roster::schedule_retry(HostId host, Millis least, Millis most, Instant now) {
  if (tree_.lifetime != Lifetime::pool) return;
  Millis& delay = records_[host].retry_delay;
  delay = std::clamp(delay * 2, least, most);
  retries_.emplace(now + delay, host);
}

void Roster::on_joined(const wire::Joined& joined) {
  std::erase_if(inventories_,
                [&](const auto& entry) { return inventories_.size() > size() && entry.second.expired(); });
  for (const wire::Joined::Group& group : joined.groups) {
    if (believes_masks_ && !tree_.topology && !group.inventory.gpus.empty()) {
      believes_masks_ = false;
      machines_.clear();
    }
    Inventory inventory = group.inventory;
    for (const wire::Joined::Member& member : group.members) {
      // One that joins below a signalled daemon is about to go with it.
      const DaemonId parent = member.lineage.parent;
      const bool is_leaving =
          records_.at(member.host).is_leaving || (parent && records_.at(*parent).is_leaving);
      Record& record = set_state(member.host, is_leaving ? State::awaited : State::up);
      inventory.memory = member.memory;
      std::weak_ptr<const Inventory>& known = inventories_[inventory];
      std::shared_ptr<const Inventory> shared = known.lock();
      if (!shared) known = shared = std::make_shared<const Inventory>(inventory);
      record = {record.state,          member.lineage, shared, group.gpu_masks, member.address,
                member.parent_address, std::nullopt,   true,   is_leaving};
      machines_.erase(member.host);
    }
  }
}

void Roster::on_failed(const wire::HostFailed& failed, Instant now) {
  Record& record = records_.at(failed.host);
  if (record.state != State::down) set_state(failed.host, State::down);
  record.failure = failed;
  record.is_in_tree = record.is_leaving = false;
  if (failed.fault.kind == Fault::Kind::refused)
    return schedule_retry(failed.host, kFirstDelayAfterRefusal, kLongestDelayAfterRefusal, now);
  schedule_retry(failed.host, kFirstRetryDelay, kLongestRetryDelay, now);
}

void Roster::on_unfit(const wire::HostUnfit& unfit) {
  Record& record = set_state(unfit.host, State::down);
  record.failure = {unfit.host, {}, unfit.fault};
  record.inventory.reset();
}

void Roster::on_lost(const wire::HostLost& lost, Instant now) {
  const auto set_absent = [&](HostId host) {
    Record& record = set_state(host, State::absent);
    record.is_in_tree = record.is_leaving = false;
  };
  for (const HostId host : lost.below) set_absent(host);
  if (records_.at(lost.host).is_leaving) return set_absent(lost.host);
  on_failed({lost.host, {lost.parent}, lost.fault}, now);
}

std::vector<HostId> Roster::on_signalled(const wire::HostSignalled& signalled) {
  // One that is being tried again still has the lineage of its last daemon.
  const auto has_joined = [](const Record& record) {
    return record.is_in_tree && record.lineage && record.state != State::down;
  };
  std::vector<HostId> leaving;
  for (HostId host{}; host < size(); host = host_at(host + 1)) {
    if (!records_[host].is_in_tree) continue;
    DaemonId above = host;
    while (above && above != signalled.host && has_joined(records_[*above]))
      above = records_[*above].lineage->parent;
    if (!signalled.is_head && above != signalled.host) continue;
    set_state(host, State::awaited).is_leaving = true;
    leaving.push_back(host);
  }
  return leaving;
}

void Roster::on_head_lost() {
  for (HostId host{}; host < size(); host = host_at(host + 1)) {
    if (!records_[host].is_in_tree) continue;
    Record& record = set_state(host, State::absent);
    record.is_in_tree = record.is_leaving = false;
  }
}

BadHosts Roster::bad_among(const std::vector<HostId>& hosts) const {
  BadHosts bad;
  for (const HostId host : hosts) {
    if (records_[host].state == State::down) bad.hosts.push_back(*records_[host].failure);
  }
  return bad;
}

Survey Roster::survey(HostId host, const wire::JobDescription& job,
                      const std::optional<Inventory>& topology) const {
  const Record& record = records_.at(host);
  const LinkKind link = tree_.hosts[host].is_local        ? LinkKind::local
                        : tree_.setup.slurm_steps.empty() ? LinkKind::libssh2
                                                          : LinkKind::dial;
  return {topology ? &*topology : record.inventory.get(), inherited_gpu_masks(job, link, record.gpu_masks)};
}

const Machine& Roster::machine(HostId host) const {
  const auto known = machines_.find(host);
  if (known != machines_.end()) return known->second;
  return machines_[host] = make_machine(tree_.hosts[host], survey(host, tree_.masks, tree_.topology),
                                        {.default_slots = tree_.default_slots}, believes_masks_);
}

}  // namespace plaunch

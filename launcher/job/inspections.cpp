#include "launcher/job/inspections.hpp"

namespace plaunch {

bool Inspections::begin(const wire::Inspect& request, const std::vector<HostId>& hosts, Instant now) {
  const Millis work = request.stacks ? wire::Inspect::kStackTimeLimit
                      : request.gpus ? wire::Inspect::kGpuTimeLimit
                                     : 0ms;
  return open_.try_emplace(request.request, Open{{hosts.begin(), hosts.end()}, {}, now + work + 2s}).second;
}

void Inspections::add(wire::Inspection answer) {
  const auto open = open_.find(answer.request);
  if (open != open_.end() && open->second.awaited.extract(answer.host))
    open->second.answers.push_back(std::move(answer));
}

void Inspections::forget(const std::vector<HostId>& hosts) {
  for (auto& entry : open_) {
    for (const HostId host : hosts) entry.second.awaited.erase(host);
  }
}

std::vector<Inspected> Inspections::take_finished(Instant now, bool all) {
  std::vector<Inspected> finished;
  for (auto entry = open_.begin(); entry != open_.end();) {
    Open& open = entry->second;
    if (all) open.awaited.clear();
    if (open.awaited.empty() || open.due <= now) {
      finished.push_back({entry->first,
                          Phase::running,
                          std::move(open.answers),
                          {open.awaited.begin(), open.awaited.end()}});
      entry = open_.erase(entry);
    } else {
      ++entry;
    }
  }
  return finished;
}

Deadline Inspections::deadline() const {
  Deadline soonest;
  for (const auto& entry : open_) soonest = earliest({soonest, entry.second.due});
  return soonest;
}

}  // namespace plaunch

#include "launcher/job/roster.hpp"

#include <algorithm>
#include <utility>

#include "launcher/hosts/host_names.hpp"

namespace plaunch {

Roster::Roster(const Hosts& hosts, const std::vector<HostId>& contacted)
    : hosts_(hosts), records_(hosts.size()), awaited_(contacted.size()) {
  for (const HostId host : contacted) records_[host].state = State::awaited;
}

void Roster::add(wire::Ready ready) {
  Record& record = records_.at(ready.host);
  if (record.state != State::awaited) return;
  --awaited_;
  record.state = State::ready;
  record.inventory = &*inventories_.insert(std::exchange(ready.inventory, {})).first;
  record.ready = std::move(ready);
}

void Roster::mark_bad(HostId host, std::string cause, std::vector<HostId> tried_from) {
  Record& record = records_.at(host);
  if (record.state == State::awaited) --awaited_;
  record.state = State::bad;
  record.cause = std::move(cause);
  record.tried_from = std::move(tried_from);
}

std::vector<HostId> Roster::in_state(State state) const {
  std::vector<HostId> found;
  for (HostId host = 0; host < records_.size(); ++host) {
    if (records_[host].state == state) found.push_back(host);
  }
  return found;
}

std::vector<Survey> Roster::surveys() const {
  std::vector<Survey> surveys(records_.size());
  for (const HostId host : in_state(State::ready))
    surveys[host] = {records_[host].inventory, records_[host].ready.gpu_masks};
  return surveys;
}

std::string Roster::names_of(const std::vector<HostId>& hosts) const {
  Strings names;
  for (const HostId host : hosts) names.push_back(name_of(host));
  return fold_host_names(names);
}

std::string Roster::describe_bad_hosts() const {
  std::map<std::string_view, std::vector<HostId>> by_cause;
  for (const HostId host : in_state(State::bad)) by_cause[records_[host].cause].push_back(host);
  std::map<HostId, std::string> lines;
  for (const auto& [cause, hosts] : by_cause) {
    std::set<HostId> parents;
    for (const HostId host : hosts)
      parents.insert(records_[host].tried_from.begin(), records_[host].tried_from.end());
    const bool from_here = parents.erase(kHead) > 0;
    const std::string tried =
        parents.empty() ? ""
                        : formatted(" (tried from {}{})", names_of({parents.begin(), parents.end()}),
                                    from_here ? ", then from here" : "");
    lines[hosts.front()] = formatted("cannot reach {}: {}{}", names_of(hosts), cause,
                                     tried.empty() && from_here ? " (tried from here)" : tried);
  }
  Strings in_order;
  for (auto& entry : lines) in_order.push_back(std::move(entry.second));
  return joined(in_order, "\n");
}

}  // namespace plaunch

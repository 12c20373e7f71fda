#pragma once

#include <set>

#include "launcher/job/facts.hpp"

namespace plaunch {

/// Gathers the hosts' answers to each request to inspect the ranks, within a time limit.
class Inspections {
 public:
  /// False if a request of that number is still open. A host is listed once for each answer that it will
  /// give.
  bool begin(const wire::Inspect& request, const std::vector<HostId>& hosts, Instant now);
  void add(wire::Inspection answer);
  void forget(const std::vector<HostId>& hosts);
  /// The requests that are answered or overdue; with `all`, every one, and nobody is blamed for its silence.
  std::vector<Inspected> take_finished(Instant now, bool all = false);

  bool is_open(uint64_t request) const { return open_.contains(request); }
  Deadline deadline() const;

 private:
  struct Open {
    std::multiset<HostId> awaited;
    std::vector<wire::Inspection> answers;
    Instant due;
  };

  std::map<uint64_t, Open> open_;
};

}  // namespace plaunch

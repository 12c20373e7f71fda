#pragma once

#include <set>

#include "common/wire/job_messages.hpp"
#include "launcher/hosts/host.hpp"
#include "launcher/placement/machine.hpp"

namespace plaunch {

/// What the launcher has heard about each host.
class Roster {
 public:
  enum class State : uint8_t { not_contacted, awaited, ready, bad };

  struct Record {
    State state = State::not_contacted;
    wire::Ready ready;  // its inventory is moved to `inventory`
    const Inventory* inventory = nullptr;
    std::string cause;
    std::vector<HostId> tried_from;
  };

  Roster(const Hosts& hosts, const std::vector<HostId>& contacted);
  Roster(const Roster&) = delete;

  void add(wire::Ready ready);
  void mark_bad(HostId host, std::string cause, std::vector<HostId> tried_from = {});

  const Hosts& hosts() const { return hosts_; }
  const Record& operator[](HostId host) const { return records_.at(host); }
  size_t awaited() const { return awaited_; }
  std::vector<HostId> in_state(State state) const;
  std::vector<Survey> surveys() const;

  /// A host's label; the head daemon is "this machine".
  std::string name_of(HostId host) const { return host == kHead ? "this machine" : hosts_.at(host).label; }
  std::string names_of(const std::vector<HostId>& hosts) const;
  /// One line for each cause, with like failures folded; empty if no host is bad.
  std::string describe_bad_hosts() const;

 private:
  const Hosts& hosts_;
  std::vector<Record> records_;
  std::set<Inventory> inventories_;  // a cluster has many hosts but few kinds
  size_t awaited_;
};

}  // namespace plaunch

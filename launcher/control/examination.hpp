#pragma once

#include <map>
#include <set>

#include "launcher/control/errand.hpp"

namespace plaunch {

/// What --check asks of the hosts that are up: their health, and whether they reach rank 0's address.
class Examination final : public Errand {
 public:
  /// The first host stands for rank 0's, and `address` is the one that the ranks would get.
  Examination(Send send, RunId run, wire::JobDescription job, std::vector<HostId> hosts, std::string address);

  /// Every host has answered once.
  bool has_answers() const { return has_asked_; }
  std::vector<Fault> findings_of(HostId host) const;

 private:
  void receive(wire::JobUp message) override;
  void on_fault(HostId host, const Fault& fault) override;
  void go_on();

  wire::Examine question_;
  std::set<HostId> awaited_;
  std::set<HostId> ready_;
  std::map<HostId, std::vector<Fault>> findings_;
  bool has_asked_ = false;
};

}  // namespace plaunch

#pragma once

#include "launcher/control/errand.hpp"

namespace plaunch {

/// Keeps other jobs from changing a shipped folder between a job's runs.
class FolderHold final : public Errand {
 public:
  FolderHold(Send send, RunId run, wire::JobDescription job, std::vector<HostId> hosts)
      : Errand(std::move(send), run, without_health_check(std::move(job)), std::move(hosts)) {
    Errand::send(wire::Recheck{});
  }

 private:
  static wire::JobDescription without_health_check(wire::JobDescription job) {
    job.health_check.clear();
    return job;
  }

  // Each run finds out for itself what is wrong with a host.
  void receive(wire::JobUp /*message*/) override {}
  void on_fault(HostId /*host*/, const Fault& /*fault*/) override {}
};

}  // namespace plaunch

#pragma once

#include <set>

#include "launcher/job/facts.hpp"
#include "launcher/placement/plan.hpp"

namespace plaunch {

/// The hosts' answers to Prepare, and whether a plan can start with them.
class StartChecks {
 public:
  struct Refusal {
    int status = 0;
    Cause cause;
  };

  void add(const wire::Ready& ready);
  /// In place of an answer.
  void add(HostId host, const Fault& fault);
  /// They may join the tree again, and will then answer again.
  void forget(const std::vector<HostId>& hosts);
  /// They are all asked again. Those that have failed stay so.
  void forget_answers() { answers_.clear(); }
  /// From here on, waits for the plan's hosts.
  void expect(const Plan& plan);

  /// True if any of these has yet to answer.
  bool expect(const std::vector<HostId>& hosts);
  const std::set<HostId>& awaited() const { return awaited_; }
  /// These need every answer.
  std::optional<Refusal> refusal(const Plan& plan) const;
  /// Those of the plan's hosts and the spares that have answered badly. None if all have, since the job is
  /// then at fault.
  std::vector<Unfit> unfit(const Plan& plan, const std::vector<HostId>& spares) const;
  std::optional<AtHome> hosts_at_home(const Plan& plan) const;
  const wire::Ready::Member& answer_of(HostId host) const { return answers_.at(host).room; }

 private:
  struct Answer {
    wire::Ready::Member room;
    std::shared_ptr<const std::vector<wire::ProgramCheck>> programs;
  };

  template <class Use>
  void for_each_check(const Plan& plan, const Use& use) const;

  std::map<HostId, Answer> answers_;
  std::map<HostId, Fault> faults_;
  std::set<HostId> gone_;
  std::set<HostId> awaited_;
};

}  // namespace plaunch

#pragma once

#include <list>
#include <memory>

#include "common/wire/framing.hpp"
#include "common/wire/message.hpp"
#include "tests/sim/scenario.hpp"
#include "tests/sim/scheduler.hpp"

namespace plaunch::sim {

/// What really happened on the hosts in one run of a job.
struct RunTruth {
  std::map<Rank, std::string> written;  // by every rank that has started
  std::map<Rank, uint32_t> starts;
  std::string input_read;
};

/// What a living rank uses.
struct Use {
  RunId run{};
  const JobShape* shape = nullptr;
  std::vector<uint32_t> cpus;
  std::string gpus;
  bool is_unknowable = false;  // its host was cut off as a daemon above it went
};

/// A process, as its links see it.
struct Process {
  /// Takes this much of its time, and returns when it will be done.
  Instant spend(Instant now, Clock::duration cost) {
    Process& owner = runs_in != nullptr ? *runs_in : *this;
    return owner.busy_until = std::max(owner.busy_until, now) + cost;
  }

  Instant busy_until;
  bool is_cut_off = false;
  bool is_head = false;
  Process* runs_in = nullptr;  // the controller's, for the client of a plain run
};

/// What every simulated process shares.
struct Stage {
  explicit Stage(const Scenario& given)
      : scenario(given), clock(given.seed), uses(given.hosts), down_until(given.hosts) {}

  void require(bool holds, std::string_view invariant) {
    if (!holds && summary.violations.size() < 5) summary.violations.emplace_back(invariant);
  }

  /// Checks that the host is not overbooked with it.
  std::list<Use>::iterator add_use(HostId host, Use use);
  /// Runs an event of this process, and charges it the real CPU time if the costs say so.
  void work(Process& process, const std::function<void()>& event);
  /// Charges what the event has taken so far.
  void charge_work();

  const Scenario& scenario;
  Scheduler clock;
  Summary summary;
  std::map<RunId, RunTruth> runs;
  std::vector<std::list<Use>> uses;  // by host, whichever of its daemons started them
  std::vector<Instant> down_until;
  int64_t daemons_alive = 0;
  Process* at_work = nullptr;
  Clock::duration cpu_time{};  // at the last charge
};

/// One end of a link. Bytes arrive late and in any pieces, but in order.
class LinkEnd : public std::enable_shared_from_this<LinkEnd> {
 public:
  struct Handlers {
    std::function<void()> heard;
    std::function<void(std::string_view body)> message;
    std::function<void()> closed;
  };

  LinkEnd(Stage& stage, Process& owner) : stage_(stage), owner_(owner) {}
  /// Returns the far end.
  std::shared_ptr<LinkEnd> connect_to(Process& other);

  void attach(Handlers handlers) { handlers_ = std::move(handlers); }
  void send(std::string frame);
  void close();

 private:
  void travel(std::function<void(LinkEnd&)> arrive);
  void receive(const std::string& bytes);

  Stage& stage_;
  Process& owner_;
  std::weak_ptr<LinkEnd> peer_;
  Handlers handlers_;
  wire::FrameReader frames_;
  Instant last_arrival_;
  bool is_open_ = true;
};

}  // namespace plaunch::sim

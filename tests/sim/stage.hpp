#pragma once

#include <memory>

#include "common/wire/framing.hpp"
#include "tests/sim/scenario.hpp"
#include "tests/sim/scheduler.hpp"

namespace plaunch::sim {

/// What every simulated process shares.
struct Stage {
  explicit Stage(const Scenario& given) : scenario(given), clock(given.seed) {}

  void require(bool holds, std::string_view invariant) {
    if (!holds && summary.violations.size() < 5) summary.violations.emplace_back(invariant);
  }

  const Scenario& scenario;
  Scheduler clock;
  Summary summary;
  std::map<Rank, std::string> written;  // by every rank that has started
  std::string input_read;
  int64_t ranks_alive = 0;
  int64_t daemons_alive = 0;
};

/// A process, as its links see it.
struct Process {
  /// Takes this much of its time, and returns when it will be done.
  Instant spend(Instant now, Micros cost) { return busy_until = std::max(busy_until, now) + cost; }

  Instant busy_until;
  bool is_cut_off = false;
  bool is_head = false;
};

/// One end of a link. Bytes arrive late and in any pieces, but in order.
class LinkEnd : public std::enable_shared_from_this<LinkEnd> {
 public:
  struct Handlers {
    std::function<void()> heard;
    std::function<void(wire::Message)> message;
    std::function<void()> closed;
  };

  LinkEnd(Stage& stage, Process& owner) : stage_(stage), owner_(owner) {}
  /// Returns the far end.
  std::shared_ptr<LinkEnd> connect_to(Process& other);

  void attach(Handlers handlers) { handlers_ = std::move(handlers); }
  void send(const wire::Message& message);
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

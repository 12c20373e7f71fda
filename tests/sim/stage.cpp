#include "tests/sim/stage.hpp"

#include <algorithm>
#include <ctime>
#include <utility>

namespace plaunch::sim {
namespace {

Clock::duration own_cpu_time() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

}  // namespace

std::list<Use>::iterator Stage::add_use(HostId host, Use use) {
  std::list<Use>& here = uses.at(host);
  uint32_t gibibytes = use.shape->gibibytes;
  uint32_t licences = use.shape->licences;
  uint32_t slots = 1;
  for (const Use& other : here) {
    if (other.is_unknowable) continue;
    ++slots;
    gibibytes += other.shape->gibibytes;
    licences += other.shape->licences;
    const auto gpus = split(use.gpus, ',');
    const auto others_gpus = split(other.gpus, ',');
    require(use.gpus.empty() || std::ranges::find_first_of(gpus, others_gpus) == gpus.end(),
            "never overbooked: GPUs");
    const bool is_exclusive =
        scenario.slots <= scenario.cores || use.shape->cpus > 0 || other.shape->cpus > 0;
    const bool shares_a_core = use.cpus.empty() || other.cpus.empty() ||
                               std::ranges::find_first_of(use.cpus, other.cpus) != use.cpus.end();
    require(other.run == use.run || !is_exclusive || !shares_a_core, "never overbooked: cores");
  }
  require(slots <= scenario.slots, "never overbooked: slots");
  require(gibibytes <= scenario.gibibytes, "never overbooked: memory");
  require(licences <= scenario.licences, "never overbooked: named resources");
  return here.insert(here.end(), std::move(use));
}

void Stage::work(Process& process, const std::function<void()>& event) {
  if (!scenario.costs.adds_cpu_time || at_work != nullptr) return event();
  cpu_time = own_cpu_time();
  at_work = &process;
  event();
  charge_work();
  at_work = nullptr;
}

void Stage::charge_work() {
  if (at_work == nullptr) return;
  const Clock::duration before = std::exchange(cpu_time, own_cpu_time());
  at_work->spend(clock.now(), cpu_time - before);
}

std::shared_ptr<LinkEnd> LinkEnd::connect_to(Process& other) {
  auto far = std::make_shared<LinkEnd>(stage_, other);
  far->peer_ = weak_from_this();
  peer_ = far;
  return far;
}

void LinkEnd::travel(std::function<void(LinkEnd&)> arrive) {
  const auto peer = peer_.lock();
  if (!peer || !is_open_) return;
  const Costs& costs = stage_.scenario.costs;
  // The controller's links are local sockets.
  const bool is_local = owner_.is_head && peer->owner_.is_head;
  const Micros delay = (is_local ? 0us : costs.latency) + stage_.clock.up_to(costs.jitter);
  // Within one process, a message is a call.
  const bool is_call = owner_.runs_in == &peer->owner_ || peer->owner_.runs_in == &owner_;
  const Micros cost = is_call ? 0us : costs.message;
  stage_.charge_work();
  last_arrival_ = std::max(last_arrival_, owner_.spend(stage_.clock.now(), cost) + delay);
  stage_.clock.at(last_arrival_, [peer, cost, &sender = owner_, arrive = std::move(arrive)]() mutable {
    if (sender.is_cut_off || peer->owner_.is_cut_off) return;
    Scheduler& clock = peer->stage_.clock;
    clock.at(peer->owner_.spend(clock.now(), cost), [peer, arrive = std::move(arrive)] {
      if (peer->is_open_) peer->stage_.work(peer->owner_, [&] { arrive(*peer); });
    });
  });
}

void LinkEnd::send(std::string frame) {
  ++stage_.summary.messages;
  const auto peer = peer_.lock();
  if (peer && owner_.is_head != peer->owner_.is_head) ++stage_.summary.head_messages;
  while (!frame.empty()) {
    const size_t size = stage_.scenario.split_reads && stage_.clock.one_in(2)
                            ? 1 + stage_.clock.below(frame.size())
                            : frame.size();
    travel([piece = frame.substr(0, size)](LinkEnd& far) { far.receive(piece); });
    frame.erase(0, size);
  }
}

void LinkEnd::receive(const std::string& bytes) {
  handlers_.heard();
  frames_.feed(bytes);
  for (std::optional<std::string_view> body; is_open_ && (body = frames_.next_body());)
    handlers_.message(*body);
  frames_.feed({});
}

void LinkEnd::close() {
  travel([](LinkEnd& far) {
    far.is_open_ = false;
    far.handlers_.closed();
  });
  is_open_ = false;
}

}  // namespace plaunch::sim

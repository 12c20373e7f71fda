#include <algorithm>
#include <csignal>
#include <deque>

#include "common/values/error.hpp"
#include "launcher/control/controller.hpp"
#include "tests/sim/referee.hpp"
#include "tests/sim/sim_client.hpp"
#include "tests/sim/sim_daemon.hpp"

namespace plaunch::sim {
namespace {

using namespace protocol;

constexpr Millis kLongestRun = 3h;
constexpr Millis kRebootTime = 40s;

TreeSpec describe_tree(const Scenario& scenario) {
  TreeSpec tree{.lifetime = scenario.lifetime,
                .setup = {.is_head = true, .options = scenario.spawn},
                .skip_bad_hosts = scenario.skip_bad_hosts};
  if (scenario.first_host_is_local) tree.setup.self = HostId{0};
  for (HostId host{}; host < scenario.hosts; host = host_at(host + 1)) {
    const std::string name = formatted("n{}", uint32_t{host});
    tree.hosts.push_back(
        {.name = name, .slots = scenario.slots, .is_local = host == tree.setup.self, .label = name});
    if (scenario.licences > 0) tree.hosts.back().resources["example.com/licence"] = scenario.licences;
    // With a key, so that routes have their real size.
    if (host != tree.setup.self)
      tree.routes.push_back({.host = host,
                             .name = name,
                             .address = name,
                             .user = "user",
                             .keys = {{{}, std::string(51, 'k')}}});
  }
  return tree;
}

/// Drives a real Controller as ControllerRunner does, and has its clients come and go.
class SimController final : Controller::Actions {
 public:
  SimController(Stage& stage, SimDaemon::Registry& daemons)
      : stage_(stage),
        daemons_(daemons),
        referee_(stage),
        controller_(*this, describe_tree(stage.scenario)),
        alarm_(stage.clock, [this] { handle([this] { controller_.on_time(now()); }); }) {
    if (is_pool())
      handle([this] { controller_.from_client(kFirstClient, DescribePool{.awaits_start = true}, now()); });
    for (size_t job = 0; job < stage.scenario.jobs.size(); ++job) {
      clients_.emplace_back(stage, job, controller_.tree().hosts);
      stage.clock.after(stage.scenario.jobs[job].arrives_at, [this, job] { accept(job); });
    }
    if (is_pool()) stop_when_settled();
  }

  SimClient& client(size_t number) { return clients_[number % clients_.size()]; }

  void stop() {
    if (!is_pool()) return;
    handle([this] {
      referee_.on_stop();
      controller_.from_client(kFirstClient, StopPool{}, now());
    });
  }

  void die() {
    if (std::exchange(is_gone_, true)) return;
    if (head_) head_->close();
    for (auto& entry : links_) entry.second->close();
  }

  void check() {
    const Scenario& scenario = stage_.scenario;
    stage_.require(is_gone_, "the controller ends");
    for (size_t job = 0; job < clients_.size(); ++job) {
      const SimClient& each = clients_[job];
      stage_.require(each.is_finished(), "every job ends");
      if (each.status()) each.check_output(stage_.runs[referee_.last_run(job)]);
      const uint32_t most = most_ranks(each.shape());
      const bool is_too_large = each.shape().count > most && !each.shape().is_queue;
      const bool may_drop_hosts = scenario.skip_bad_hosts && each.shape().restarts > 0;
      if ((pool_started_whole_ && !may_drop_hosts) || !scenario.has_faults())
        stage_.require(!each.was_refused() || is_too_large || most == 0,
                       "only a job that can never fit is refused");
      if (scenario.has_faults() || (scenario.lifetime == Lifetime::kept && job > 0 && !each.status()))
        continue;
      stage_.require(each.was_refused() || !is_too_large, "a job that can never fit is refused");
      stage_.require(each.status() == 0 || each.was_refused() || !each.shape().exit_codes.empty(),
                     "a job without a fault succeeds");
    }
    stage_.summary.status = clients_[0].status().value_or(0);
    stage_.summary.error = clients_[0].error();
  }

 private:
  Instant now() const { return stage_.clock.now(); }
  bool is_pool() const { return stage_.scenario.lifetime == Lifetime::pool; }
  ClientId id_of(size_t job) const { return ClientId{kFirstClient + job + (is_pool() ? 1 : 0)}; }

  uint32_t most_ranks(const JobShape& shape) const {
    const Scenario& has = stage_.scenario;
    const auto times = [&](uint32_t amount, uint32_t each) { return each == 0 ? has.slots : amount / each; };
    return has.hosts * std::min({has.slots, times(has.cores, shape.cpus), times(has.gpus, shape.gpus),
                                 times(has.gibibytes, shape.gibibytes), times(has.licences, shape.licences)});
  }

  void handle(const std::function<void()>& event) {
    if (is_gone_) return;
    stage_.work(process_, event);
    alarm_.set(controller_.deadline());
  }

  void accept(size_t job) {
    if (is_gone_ || !(is_listening_ || job == 0 || is_pool())) return clients_[job].die();
    const ClientId id = id_of(job);
    auto& link = links_[id] = clients_[job].connect(process_);
    link->attach({[] {},
                  [this, job, id](std::string_view body) {
                    Request request = wire::Frames<Request>::decode(body);
                    referee_.on_request(job, request);
                    handle([&] { controller_.from_client(id, std::move(request), now()); });
                  },
                  [this, id] { handle([&] { controller_.on_client_gone(id, now()); }); }});
    // One that died before it came never says a word.
    if (clients_[job].is_finished())
      stage_.clock.after(0us, [this, id] { handle([&] { controller_.on_client_gone(id, now()); }); });
  }

  /// A pool that never settles is never stopped, which the checks then find.
  void stop_when_settled() {
    if (is_gone_) return;
    const Commons& commons = controller_.commons();
    const auto is_as_it_should_be = [&](uint32_t host) {
      const auto answer = stage_.scenario.answers.find(host);
      const bool is_bad = answer != stage_.scenario.answers.end() && is_fatal(answer->second);
      return is_bad || commons.roster[host_at(host)].state == HostState::up;
    };
    bool is_settled = std::ranges::all_of(clients_, &SimClient::is_finished) && controller_.jobs() == 0 &&
                      commons.leases.empty();
    for (uint32_t host = 0; host < stage_.scenario.hosts; ++host)
      is_settled = is_settled && is_as_it_should_be(host);
    if (is_settled) return stop();
    stage_.clock.after(2s, [this] { stop_when_settled(); });
  }

  void start_head() override {
    head_ = std::make_shared<LinkEnd>(stage_, process_);
    daemons_.emplace(std::nullopt, std::make_unique<SimDaemon>(stage_, daemons_, std::nullopt, *head_));
    head_->attach(
        {[this] { controller_.heard_head(); },
         [this](std::string_view body) {
           wire::Up message = wire::Frames<wire::Up>::decode(body);
           referee_.on_up(message);
           handle([&] { controller_.from_head(std::move(message), now()); });
         },
         [this] {
           handle([this] { controller_.on_head_closed({Fault::Kind::link_closed, 0, "closed"}, now()); });
         }});
  }
  void to_head(const wire::Down& message) override {
    referee_.on_down(message);
    head_->send(wire::to_frame(message));
  }
  void hang_up_on_head() override {
    referee_.on_head_lost();
    head_->close();
  }
  void to_client(ClientId client, Event event) override {
    if (const auto* pool = std::get_if<PoolStatus>(&event))
      pool_started_whole_ =
          std::ranges::count(pool->hosts, HostState::up, &PoolHostStatus::state) == stage_.scenario.hosts;
    const auto link = links_.find(client);
    if (link == links_.end()) return;
    referee_.on_event(client - id_of(0), event);
    link->second->send(wire::to_frame(event));
  }
  void log(const LogRecord& /*record*/) override {}
  void find_routes(const std::vector<HostId>& /*hosts*/) override {}
  void remember_key(const Route& /*route*/, const std::string& /*blob*/) override {}
  bool listen() override {
    stage_.require(stage_.scenario.lifetime == Lifetime::kept, "a tree that is not to be kept ends");
    return is_listening_ = true;
  }
  void stop_listening() override { is_listening_ = false; }
  void exit() override { die(); }

  Stage& stage_;
  SimDaemon::Registry& daemons_;
  Referee referee_;
  Controller controller_;
  Process process_{.is_head = true};
  Alarm alarm_;
  std::shared_ptr<LinkEnd> head_;
  std::deque<SimClient> clients_;
  std::map<ClientId, std::shared_ptr<LinkEnd>> links_;
  bool pool_started_whole_ = false;  // so it knows what each host has, even while that is down
  bool is_listening_ = false;
  bool is_gone_ = false;
};

void strike(const Mishap& mishap, Stage& stage, SimController& controller, SimDaemon::Registry& daemons) {
  using Kind = Mishap::Kind;
  const auto each_daemon = [&](DaemonId host, void (SimDaemon::*act)()) {
    for (auto [entry, end] = daemons.equal_range(host); entry != end; ++entry) (entry->second.get()->*act)();
  };
  SimClient& client = controller.client(mishap.victim);
  switch (mishap.kind) {
    case Kind::launcher_dies: return controller.die();
    case Kind::pool_is_stopped: return controller.stop();
    case Kind::client_dies: return client.die();
    case Kind::interrupt: return client.interrupt(SIGINT);
    case Kind::pause:
      client.interrupt(SIGTSTP);
      return stage.clock.after(1min, [&client] { client.interrupt(SIGCONT); });
    case Kind::head_dies: return each_daemon(std::nullopt, &SimDaemon::die);
    case Kind::host_reboots:
      stage.down_until[mishap.victim] = stage.clock.now() + kRebootTime;
      [[fallthrough]];
    case Kind::daemon_dies: return each_daemon(host_at(mishap.victim), &SimDaemon::die);
    case Kind::host_is_cut_off: return each_daemon(host_at(mishap.victim), &SimDaemon::cut_off);
    case Kind::daemon_is_signalled:
      return each_daemon(mishap.victim == 0 ? DaemonId() : host_at(mishap.victim), &SimDaemon::signal);
  }
}

}  // namespace

Summary simulate(const Scenario& scenario) {
  Stage stage(scenario);
  stage.summary.daemons_started.resize(scenario.hosts);
  SimDaemon::Registry daemons;
  SimController controller(stage, daemons);
  try {
    do {
      for (const Mishap& mishap : scenario.mishaps) {
        if (mishap.at_event == stage.clock.events_run()) strike(mishap, stage, controller, daemons);
      }
      if (stage.daemons_alive > 0) stage.summary.events = stage.clock.events_run();
    } while (stage.clock.run_one() && stage.clock.now() < Instant(kLongestRun));
  } catch (const std::exception& error) {
    stage.require(false, error.what());
  }
  controller.check();
  stage.require(std::ranges::all_of(stage.uses, &std::list<Use>::empty), "no rank is left");
  stage.require(stage.daemons_alive == 0, "no daemon is left");
  stage.require(!scenario.mishaps.empty() || std::ranges::max(stage.summary.daemons_started) <= 1,
                "no host is started twice, unless its daemon or one above it was lost");
  return std::move(stage.summary);
}

}  // namespace plaunch::sim

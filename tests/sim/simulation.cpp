#include <algorithm>
#include <csignal>
#include <numeric>

#include "common/values/error.hpp"
#include "launcher/job/job.hpp"
#include "tests/sim/sim_daemon.hpp"

namespace plaunch::sim {
namespace {

using namespace wire;

constexpr Millis kLongestRun = 24h;

/// Drives a real Job as JobRunner does, and keeps its own account of what the job should conclude.
class SimLauncher final : Job::World {
 public:
  SimLauncher(Stage& stage, SimDaemon::Registry& daemons)
      : stage_(stage),
        link_(std::make_shared<LinkEnd>(stage, process_)),
        alarm_(stage.clock, [this] { handle([this] { job_->on_time(now()); }); }) {
    daemons.emplace(kHead, std::make_unique<SimDaemon>(stage, daemons, kHead, *link_));
    link_->attach({[this] { job_->heard_head(); },
                   [this](Message message) { handle([&] { on_message(std::move(message)); }); },
                   [this] { handle([this] { on_head_closed(); }); }});
    job_.emplace(static_cast<Job::World&>(*this), hosts_, make_spec(), now());
    handle([] {});
  }

  void interrupt(int signal) {
    if (signal == SIGINT && !is_over()) expect(exit_status::for_signal(SIGINT));
    handle([&] { job_->on_signal(signal, now()); });
  }

  void die() {
    is_dead_ = true;
    link_->close();
  }

  void check() {
    if (is_dead_) return;
    stage_.require(is_over(), "the job ends");
    Summary& summary = stage_.summary;
    summary.status = job_->outcome().status;
    summary.error = job_->outcome().error;
    stage_.require(summary.status == expected_status_.value_or(0),
                   "the status is that of the first failure heard");
    stage_.require((summary.status == 0) == summary.error.empty(), "a failure has a message");
    for (const auto& [rank, text] : received_)
      stage_.require(stage_.written[rank].starts_with(text), "output is not changed or reordered");
    if (summary.status == 0) {
      for (const auto& [rank, text] : stage_.written)
        stage_.require(received_[rank] == text, "no byte of a good job is lost");
      stage_.require(stage_.input_read.size() == stage_.scenario.stdin_bytes, "all of stdin arrives");
    }
    if (stage_.scenario.has_faults()) return;
    stage_.require(summary.status == 0, "a job without a fault succeeds");
    stage_.require(stage_.written.size() == size_t{stage_.scenario.hosts} * stage_.scenario.ranks_per_host,
                   "every rank runs");
  }

 private:
  Instant now() const { return stage_.clock.now(); }
  bool is_over() const { return job_->phase() == Job::Phase::over; }
  void expect(int status) { expected_status_ = expected_status_.value_or(status); }

  JobSpec make_spec() {
    const Scenario& scenario = stage_.scenario;
    JobSpec spec{
        .setup = Setup{.self = scenario.first_host_is_local ? 0 : kHead,
                       .is_head = true,
                       .output_window = kLocalWindow,
                       .options = scenario.spawn},
        .prepare = {.programs = {{{"program"}}}, .grace = 10s},
        .heartbeat_timeout = scenario.spawn.heartbeat_timeout,
        .stdin_target = {scenario.stdin_bytes > 0 ? StdinTarget::Kind::rank : StdinTarget::Kind::none},
        .skip_bad_hosts = scenario.skip_bad_hosts};
    for (HostId host = 0; host < scenario.hosts; ++host) {
      const std::string name = formatted("n{}", host);
      hosts_.push_back({.name = name, .slots = scenario.ranks_per_host, .label = name});
      spec.contacted.push_back(host);
      // With a key, so that routes have their real size.
      if (host != spec.setup->self)
        spec.setup->share.push_back({.host = host,
                                     .name = name,
                                     .address = name,
                                     .user = "user",
                                     .keys = {{{}, std::string(51, 'k')}}});
    }
    return spec;
  }

  void handle(const std::function<void()>& event) {
    if (is_dead_ || is_over()) return;
    const bool was_spawning = job_->phase() == Job::Phase::spawning;
    event();
    // Bad hosts become a failure only once all have been heard from.
    if (was_spawning && job_->phase() >= Job::Phase::finishing &&
        !job_->roster().in_state(Roster::State::bad).empty())
      expect(exit_status::kOwnFailure);
    alarm_.set(job_->deadline());
    if (!is_over()) return;
    stage_.summary.took = now().time_since_epoch();
    link_->close();
  }

  void on_message(Message message) {
    if (const auto* exit = std::get_if<RankExit>(&message);
        exit != nullptr && exit->code != 0 && !exit->ended_by_plaunch)
      expect(exit->code);
    if (std::holds_alternative<HostLost>(message) && job_->phase() != Job::Phase::spawning)
      expect(exit_status::kOwnFailure);
    tree_is_done_ = tree_is_done_ || std::holds_alternative<Done>(message);
    job_->on_message(std::move(message), now());
  }

  void on_head_closed() {
    if (!tree_is_done_) expect(exit_status::kOwnFailure);
    job_->on_head_lost("closed", now());
  }

  void send(Message message) override { link_->send(message); }
  void say(const std::string& /*text*/) override {}
  std::optional<FilePiece> next_file_piece() override { return std::nullopt; }
  Plan make_plan(const Roster& roster) override {
    return plaunch::make_plan({.programs = {{}}}, hosts_, roster.surveys(), "the simulation");
  }

  void write(Output output) override {
    stage_.require(!cut_line_of_ || *cut_line_of_ == output.rank,
                   "nothing comes between the pieces of a line");
    stage_.require(output.continues || output.data.ends_with('\n') || stage_.scenario.has_faults(),
                   "lines arrive whole");
    cut_line_of_ = output.continues ? std::optional(output.rank) : std::nullopt;
    received_[output.rank] += output.data;
    const uint64_t cost = cost_of(output);
    unwritten_ += cost;
    stage_.require(unwritten_ <= kLocalWindow, "the launcher holds at most one window");
    stage_.clock.after(stage_.clock.up_to(stage_.scenario.slowest_write), [this, cost] {
      unwritten_ -= cost;
      handle([&] { job_->on_written(cost, now()); });
    });
  }

  void read_input() override {
    stage_.clock.after(0us, [this] {
      const size_t size = std::min<size_t>(65536, stage_.scenario.stdin_bytes - input_sent_);
      input_sent_ += size;
      stage_.require(input_sent_ - stage_.input_read.size() <= SendWindow::kSize + 65536,
                     "stdin stays within its window");
      handle([&] { job_->on_input(std::string(size, 'i'), now()); });
    });
  }

  Stage& stage_;
  Process process_{.is_head = true};
  std::shared_ptr<LinkEnd> link_;
  Alarm alarm_;
  Hosts hosts_;
  std::optional<Job> job_;
  std::map<Rank, std::string> received_;
  std::optional<Rank> cut_line_of_;
  std::optional<int> expected_status_;
  uint64_t unwritten_ = 0;
  size_t input_sent_ = 0;
  bool tree_is_done_ = false;
  bool is_dead_ = false;
};

void strike(const Mishap& mishap, Stage& stage, SimLauncher& launcher, SimDaemon::Registry& daemons) {
  using Kind = Mishap::Kind;
  if (mishap.kind == Kind::launcher_dies) return launcher.die();
  if (mishap.kind == Kind::interrupt) return launcher.interrupt(SIGINT);
  if (mishap.kind == Kind::pause) {
    launcher.interrupt(SIGTSTP);
    return stage.clock.after(1min, [&launcher] { launcher.interrupt(SIGCONT); });
  }
  for (auto [entry, end] = daemons.equal_range(mishap.kind == Kind::head_dies ? kHead : mishap.host);
       entry != end; ++entry) {
    mishap.kind == Kind::host_is_cut_off ? entry->second->cut_off() : entry->second->die();
  }
}

}  // namespace

Summary simulate(const Scenario& scenario) {
  Stage stage(scenario);
  stage.summary.daemons_started.resize(scenario.hosts);
  stage.summary.parents.resize(scenario.hosts, kHead);
  SimDaemon::Registry daemons;
  SimLauncher launcher(stage, daemons);
  try {
    do {
      for (const Mishap& mishap : scenario.mishaps) {
        if (mishap.at_event == stage.clock.events_run()) strike(mishap, stage, launcher, daemons);
      }
      if (stage.daemons_alive > 0) stage.summary.events = stage.clock.events_run();
    } while (stage.clock.run_one() && stage.clock.now() < Instant(kLongestRun));
  } catch (const std::exception& error) {
    stage.require(false, error.what());
  }
  launcher.check();
  stage.require(stage.ranks_alive == 0, "no rank is left");
  stage.require(stage.daemons_alive == 0, "no daemon is left");
  stage.require(std::ranges::max(stage.summary.daemons_started) <= 1, "no host is started twice");
  return std::move(stage.summary);
}

}  // namespace plaunch::sim

#include "tests/sim/sim_client.hpp"

#include "common/values/overloaded.hpp"
#include "common/wire/credit.hpp"

namespace plaunch::sim {
namespace {

using namespace protocol;

Submit describe(const Scenario& scenario, size_t index, const Hosts& hosts) {
  const JobShape& shape = scenario.jobs[index];
  const bool reads_stdin = scenario.stdin_bytes > 0 && !shape.is_queue;
  Demand demand{.count = shape.count};
  if (shape.cpus > 0) demand.cpus = {shape.cpus, shape.cpus};
  if (shape.gpus > 0) demand.gpus = shape.gpus;
  if (shape.gibibytes > 0) demand.memory = {uint64_t{shape.gibibytes} << 30, uint64_t{shape.gibibytes} << 30};
  if (shape.licences > 0) demand.resources["example.com/licence"] = shape.licences;
  Submit job{.spec = {.description = {.job_id = std::to_string(index),
                                      .programs = {{{"program"}}},
                                      .grace = 10s,
                                      .is_queue = shape.is_queue},
                      .end = {.restarts = shape.restarts},
                      .stdin_target = {reads_stdin ? StdinTarget::Kind::rank : StdinTarget::Kind::none},
                      .has_files = shape.file_pieces > 0},
             .placement = {.programs = {demand}},
             .declared = scenario.lifetime == Lifetime::pool ? Hosts() : hosts,
             .source = "the simulation",
             .skip_bad_hosts = scenario.skip_bad_hosts,
             .wants_plan = index % 2 == 1};
  if (shape.copies) {
    job.spec.description.shipped_name = "folder";
    job.spec.carried = job.spec.collected = {"*"};
  }
  if (scenario.lifetime == Lifetime::kept) job.keep_for = 1min;
  if (shape.is_queue)
    job.spec.queue = {job.placement.queued_tasks.emplace(shape.count.value()), {}, shape.retries};
  for (size_t host = 0; host < hosts.size(); ++host) job.chosen.push_back({host_at(host)});
  return job;
}

}  // namespace

SimClient::SimClient(Stage& stage, size_t index, const Hosts& hosts)
    : stage_(stage),
      index_(index),
      shape_(stage.scenario.jobs[index]),
      hosts_(hosts),
      request_(describe(stage.scenario, index, hosts)),
      link_(std::make_shared<LinkEnd>(stage, process_)) {
  link_->attach({[] {}, [this](std::string_view body) { on_event(wire::Frames<Event>::decode(body)); },
                 [this] { finish(); }});
}

std::shared_ptr<LinkEnd> SimClient::connect(Process& controller) {
  if (stage_.scenario.lifetime == Lifetime::job) process_.runs_in = &controller;
  auto far = link_->connect_to(controller);
  send(request_);
  return far;
}

void SimClient::interrupt(int signal) { send(Interrupt{signal}); }

void SimClient::die() { finish(); }

void SimClient::finish() {
  is_finished_ = true;
  link_->close();
}

void SimClient::on_event(Event event) {
  match(
      event, [](const PoolStatus&) {}, [](Accepted) {}, [&](const Declined&) { finish(); },
      [&](const JobEvent& of_job) {
        if (const auto* output = std::get_if<wire::Output>(&of_job)) on_output(*output);
        if (const auto* wanted = std::get_if<WantsData>(&of_job)) provide(wanted->feed);
        if (const auto* pulled = std::get_if<wire::Pulled>(&of_job); pulled != nullptr && !pulled->fault)
          send(Collected{pulled->host});
      },
      [&](const Notice& notice) {
        if (std::holds_alternative<Waiting>(notice)) ++stage_.summary.jobs_that_waited;
        if (!std::holds_alternative<Restarting>(notice)) return;
        ++stage_.summary.restarts;
        received_.clear();
      },
      [&](const Placed&) { send(AcceptPlan{}); }, [](const Progress&) {}, [](const Results&) {},
      [](const LogRecord&) {}, [&](const RunEnded& ended) { on_run_ended(ended); },
      [&](Ended ended) {
        status_ = ended.status;
        if (index_ == 0) stage_.summary.took = stage_.clock.now().time_since_epoch();
        finish();
      });
}

void SimClient::on_output(const wire::Output& output) {
  stage_.require(!cut_line_of_ || *cut_line_of_ == output.rank, "nothing comes between the pieces of a line");
  stage_.require(output.continues || output.data.ends_with('\n') || stage_.scenario.has_faults() ||
                     !shape_.exit_codes.empty(),
                 "lines arrive whole");
  cut_line_of_ = output.continues ? std::optional(output.rank) : std::nullopt;
  received_[output.rank] += output.data;
  const uint64_t cost = wire::cost_of(output);
  unwritten_ += cost;
  stage_.require(unwritten_ <= wire::kLocalWindow, "a client holds at most one window");
  const Instant unblocked =
      std::max(stage_.clock.now(), Instant(shape_.arrives_at + shape_.reader_blocked_for));
  stage_.clock.at(unblocked + stage_.clock.up_to(stage_.scenario.slowest_write), [this, cost] {
    unwritten_ -= cost;
    send(Written{cost});
  });
}

void SimClient::provide(wire::Feed feed) {
  if (feed == wire::Feed::shipped) {
    if (auto piece = folder_.next()) send(std::move(*piece));
    return;
  }
  if (feed == wire::Feed::files) {
    if (pieces_sent_++ == shape_.file_pieces) return send(NextPiece{});
    return send(
        NextPiece{wire::FilePiece{"file", 0, std::string(shape_.file_pieces > 2 ? 200'000 : 10, 'f')}});
  }
  const size_t size = std::min<size_t>(65536, stage_.scenario.stdin_bytes - input_sent_);
  input_sent_ += size;
  send(wire::Input{std::string(size, 'i')});
}

void SimClient::on_run_ended(const RunEnded& ended) {
  const std::optional<Cause>& cause = ended.outcome.failure.cause;
  was_refused_ = cause && std::holds_alternative<NoFit>(*cause);
  if (ended.outcome.status != 0) {
    const HostNames names(hosts_);
    error_ = Wording(names, request_.spec, {}).of(ended.outcome.failure);
    stage_.require(!error_.empty(), "a failure has a message");
  }
  input_sent_ = pieces_sent_ = 0;
  folder_ = {};
  cut_line_of_.reset();
  if (ended.awaits_accept) send(AcceptEnd{});
}

void SimClient::check_output(const RunTruth& last_run) const {
  for (const auto& [rank, text] : received_)
    stage_.require(last_run.written.contains(rank) && last_run.written.at(rank).starts_with(text),
                   "output is not changed or reordered");
  if (status_ != 0) return;
  for (const auto& [rank, text] : last_run.written)
    stage_.require(text.empty() || (received_.contains(rank) && received_.at(rank) == text),
                   "no byte of a good job is lost");
  stage_.require(shape_.is_queue || last_run.input_read.size() == stage_.scenario.stdin_bytes,
                 "all of stdin arrives");
  const size_t all_slots = size_t{stage_.scenario.hosts} * stage_.scenario.slots;
  const bool takes_all_slots =
      !stage_.scenario.has_faults() && shape_.cpus + shape_.gpus + shape_.gibibytes + shape_.licences == 0;
  stage_.require(
      last_run.written.size() == shape_.count.value_or(takes_all_slots ? all_slots : last_run.written.size()),
      "every rank runs");
}

}  // namespace plaunch::sim

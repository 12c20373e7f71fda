#include "launcher/client/job_runner.hpp"

#include <csignal>

#include "launcher/client/displays.hpp"

namespace plaunch {
namespace {

constexpr Millis kProgressDelay = 1s;
constexpr Millis kProgressInterval = 200ms;
constexpr Millis kTreeExitPatience = 5s;
constexpr Millis kStopPatience = 5s;

}  // namespace

JobRunner::JobRunner(const Surroundings& around, std::unique_ptr<HeadDaemon> head, JobSpec spec,
                     PreloadSource files)
    : around_(around),
      head_(std::move(head)),
      link_(std::make_shared<DescriptorLink>(around.loop, head_->take_socket())),
      files_(std::move(files)),
      contacted_(spec.contacted.size()),
      is_queue_(spec.queue.has_value()),
      channel_(std::in_place, around.loop, link_, handlers()),
      job_(*this, around.selection.hosts, std::move(spec), Clock::now()),
      job_timer_(around.loop),
      progress_timer_(around.loop),
      failure_timer_(around.loop),
      exit_timer_(around.loop) {
  around_.console.listen({[this](uint64_t cost) {
                            job_.on_written(cost, Clock::now());
                            settle();
                          },
                          [this](Stream stream, int error) {
                            if (error == EPIPE) return fail_output(exit_status::for_signal(SIGPIPE), {});
                            fail_output(
                                exit_status::kOwnFailure,
                                formatted("cannot write to {}: {}",
                                          stream == Stream::out ? "stdout" : "stderr", error_text(error)));
                          }});
  if (around_.console.shows_progress()) progress_timer_.after(kProgressDelay, [this] { show_progress(); });
}

Channel::Handlers JobRunner::handlers() {
  return {.message = [this](wire::Message&& message) { on_message(std::move(message)); },
          .closed = [this](const std::string& cause) { on_head_closed(cause); },
          .greeting =
              [this](const std::string& line) {
                if (wire::marked_line(line) == wire::hello_line()) return true;
                on_head_closed("it is another version than this plaunch");
                return false;
              },
          .heard = [this] { job_.heard_head(); }};
}

void JobRunner::run() {
  settle();
  around_.loop.run();
  // The loop runs again for others, and nothing of ours may then stop it.
  around_.console.listen({});
  around_.input.forget_callback();
  for (Timer* timer : {&job_timer_, &progress_timer_, &failure_timer_, &exit_timer_}) timer->cancel();
  around_.console.show_progress({});
  channel_.reset();
  // Now, and not when the link is destroyed, so that a tree that we give up on ends at once.
  link_->hang_up();
}

void JobRunner::settle() {
  job_timer_.at(job_.deadline(), [this] {
    job_.on_time(Clock::now());
    settle();
  });
  if (job_.phase() != Job::Phase::over) return;
  // The link closes when the last daemon has gone, and a caller may count on finding none left.
  const bool awaits_tree = channel_ && job_.outcome().tree_is_leaving;
  if (!exit_timer_.is_set() || !awaits_tree)
    exit_timer_.after(awaits_tree ? kTreeExitPatience : 0ms, [this] { around_.loop.stop(); });
}

void JobRunner::on_message(wire::Message&& message) {
  const Roster& roster = job_.roster();
  if (const auto* step = std::get_if<wire::HostStep>(&message)) {
    around_.log.note(
        formatted("{}: {} (from {})", roster.name_of(step->host), step->text, roster.name_of(step->parent)));
  } else if (const auto* ready = std::get_if<wire::Ready>(&message);
             ready != nullptr && around_.options.look.verbose) {
    around_.log.note(formatted("{}: ready, over a {} link that took {:.0f} ms", roster.name_of(ready->host),
                               name_of(ready->lineage.link), to_seconds(ready->lineage.login_time) * 1000));
  } else if (const auto* learned = std::get_if<wire::KeyLearned>(&message)) {
    try {
      around_.routes.remember_key(learned->host, learned->blob);
    } catch (const Error& error) {
      say(error.what());
    }
  }
  job_.on_message(std::move(message), Clock::now());
  settle();
}

void JobRunner::on_head_closed(const std::string& cause) {
  const std::string last_words = head_->last_words();
  job_.on_head_lost(last_words.empty() ? cause : last_words, Clock::now());
  channel_.reset();
  settle();
}

void JobRunner::on_signal(int signal) {
  job_.on_signal(signal, Clock::now());
  // We are about to stop, and the message may be queued behind stdin.
  if (signal == SIGTSTP) link_->flush_within(kStopPatience);
  settle();
}

void JobRunner::send(wire::Message message) {
  if (std::holds_alternative<wire::Start>(message)) {
    around_.log.note("starting the ranks");
    around_.console.show_progress({});
  }
  if (channel_) channel_->send(message);
}

void JobRunner::say(const std::string& text) {
  // The table of --check already tells what is wrong with each host.
  if (!around_.options.look.check || !text.starts_with("cannot reach")) around_.console.say(text);
}

void JobRunner::write(wire::Output output) {
  const std::string& host = around_.selection.hosts[job_.ledger().host_of(output.rank)].label;
  if (const auto error = output_->write(std::move(output), host)) {
    failure_timer_.soon([this, error] { fail_output(exit_status::kOwnFailure, *error); });
  }
}

void JobRunner::fail_output(int status, const std::string& message) {
  job_.on_output_failure(status, message, Clock::now());
  settle();
}

void JobRunner::read_input() {
  around_.input.read([this](std::string data) {
    job_.on_input(std::move(data), Clock::now());
    settle();
  });
}

std::vector<Survey> JobRunner::surveys() const {
  std::vector<Survey> surveys = job_.roster().surveys();
  for (Survey& survey : surveys) {
    if (survey.inventory != nullptr && around_.topology) survey.inventory = &*around_.topology;
  }
  return surveys;
}

Plan JobRunner::make_plan(const Roster& roster) {
  const Selection& selection = around_.selection;
  const LookOptions& look = around_.options.look;
  const std::vector<Survey> surveys = this->surveys();
  if (look.tree) say(describe_tree(roster));
  if (look.allocation) say(describe_allocation(selection, surveys));
  Plan plan = plaunch::make_plan(selection.request, selection.hosts, surveys, selection.source);
  if (look.map) say(describe_map(plan, selection, surveys));
  if (look.bindings) say(describe_bindings(plan, selection.hosts));
  if (around_.topology && (look.map || look.bindings)) say("with --topology, no CPU binding is applied");
  output_.emplace(around_.console, around_.options.output,
                  selection.request.queued_tasks.value_or(static_cast<uint32_t>(plan.ranks.size())),
                  job_.restart() > 0);
  return plan;
}

void JobRunner::show_progress() {
  const Roster& roster = job_.roster();
  const Ledger& ledger = job_.ledger();
  if (job_.phase() == Job::Phase::spawning) {
    around_.console.show_progress(
        formatted("{} of {} ready; waiting for {}", roster.in_state(Roster::State::ready).size(),
                  counted(contacted_, "host"), roster.names_of(roster.in_state(Roster::State::awaited))));
  } else if (job_.phase() == Job::Phase::staging) {
    around_.console.show_progress("copying the preloaded files");
  } else if (job_.phase() == Job::Phase::running && is_queue_) {
    constexpr size_t kWidth = 24;
    const size_t total = ledger.entries().size();
    const size_t done = total - ledger.running() - ledger.waiting();
    around_.console.show_progress(formatted("[{:<{}}] {}/{} tasks done, {} running, {} failed",
                                            std::string(done * kWidth / total, '#'), kWidth, done, total,
                                            ledger.running(), job_.failed_tasks()));
  } else {
    return around_.console.show_progress({});
  }
  progress_timer_.after(kProgressInterval, [this] { show_progress(); });
}

}  // namespace plaunch

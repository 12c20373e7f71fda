#include "launcher/client/job_client.hpp"

#include <csignal>

#include "common/sys/account.hpp"
#include "common/values/overloaded.hpp"
#include "launcher/client/diagnosis.hpp"
#include "launcher/client/displays.hpp"
#include "launcher/client/job_description.hpp"
#include "launcher/client/own_signals.hpp"

namespace plaunch {
namespace {

using namespace protocol;

constexpr Millis kProgressDelay = 1s;
constexpr Millis kProgressInterval = 200ms;
constexpr Millis kControllerPatience = 5s;

std::vector<int> signals_for(const Options& options) {
  std::vector<int> signals = signals_to_watch();
  if (options.terminal_rank) signals.push_back(SIGWINCH);
  return signals;
}

}  // namespace

JobClient::JobClient(Context context, Submit request, Strings files, Detachment* detachment,
                     const Environment& environment)
    : context_(context),
      request_(std::move(request)),
      wording_(context.facts.names, request_.spec, context.options.pool),
      detachment_(detachment),
      signals_(context.loop, signals_for(context.options), [this](int signal) { on_signal(signal); }),
      input_(context.loop, context.console, std::move(files), context.shipment,
             context.options.terminal_rank.has_value(),
             [this](Request request) { send(std::move(request)); }),
      progress_timer_(context.loop),
      watch_timer_(context.loop),
      threads_timer_(context.loop),
      patience_(context.options.spawn.launch_timeout) {
  watch_threads();
  const JobStatus status{describe_command(context.options),
                         context.options.pool,
                         milliseconds_of(std::chrono::system_clock::now()),
                         {},
                         context.facts.names.labels(),
                         detachment != nullptr ? formatted("{}/{}", records_folder(environment),
                                                           request_.spec.description.job_id)
                                               : ""};
  try {
    observers_.emplace(context.loop, request_.spec.description.job_id, status,
                       [this](Request asked) { send(std::move(asked)); });
  } catch (const Error& error) {
    if (detachment != nullptr) throw Error(formatted("cannot detach: {}", error.what()));
    context.log.note(formatted("plaunch-ctl will not see this job: {}", error.what()));
  }
  if (detachment != nullptr) make_record(status, environment);
  output_.emplace(context.loop, context.console, record_ ? &*record_ : nullptr, context.options,
                  context.facts.names, context.inputs, [this](const Error& error) { on_own_failure(error); });
  attach_files();
  context.console.listen(
      {.written = [this](uint64_t cost) { send(Written{cost}); },
       .failed =
           [this](Stream stream, int error) {
             if (error == EPIPE) return give_up(exit_status::for_signal(SIGPIPE), {});
             give_up(exit_status::kOwnFailure,
                     formatted("cannot write to {}: {}", stream == Stream::out ? "stdout" : "stderr",
                               error_text(error)));
           },
       .writing =
           [this](Stream stream, std::string_view bytes) {
             if (observers_) observers_->on_text(stream, bytes);
           },
       .saying =
           [this](std::string_view text, bool is_news) {
             if (record_)
               record_->write({.time = std::chrono::system_clock::now(), .data = std::string(text)}, 0);
             if (is_news) context_.log.write({protocol::Level::warning, {}, std::string(text)});
           },
       .idle =
           [this] {
             if (is_detaching_) detach();
           }});
}

void JobClient::attach_files() {
  const auto on_idle = [this] {
    if (awaits_files_) context_.loop.stop();
  };
  if (context_.task_log != nullptr) {
    context_.task_log->listen([this, on_idle](const std::optional<Error>& error) {
      if (error) on_own_failure(*error);
      on_idle();
    });
  }
  if (request_.spec.collected.empty()) return;
  collector_.emplace(context_.loop, context_.options.files.collect_to, context_.facts.names,
                     Collector::Handlers{[this](Collected answer) { send(answer); },
                                         [this](const std::string& failure) {
                                           say(failure);
                                           context_.facts.add_error(failure);
                                         },
                                         on_idle});
}

bool JobClient::are_files_idle() const {
  return output_->is_idle() && (!collector_ || collector_->is_idle()) &&
         (context_.task_log == nullptr || context_.task_log->is_idle());
}

void JobClient::ask_for_progress_soon() {
  if (context_.console.shows_progress())
    progress_timer_.after(kProgressDelay, [this] { send(AskProgress{}); });
}

void JobClient::make_record(const JobStatus& status, const Environment& environment) {
  const RecordHeader header{request_.spec.description.job_id,
                            own_host_name(),
                            getpid(),
                            process_identity(getpid()),
                            status.submitted,
                            status.command,
                            status.pool,
                            context_.options.output};
  record_.emplace(context_.loop, records_folder(environment), header,
                  [this](uint64_t cost, int error) { on_record_progress(cost, error); });
  for (const Demand& demand : request_.placement.programs) record_status_.ranks += demand.count.value_or(0);
}

void JobClient::on_record_progress(uint64_t cost, int error) {
  if (error != 0) {
    record_error_ = formatted("cannot write {}/output: {}", record_->folder(), error_text(error));
    give_up(exit_status::kOwnFailure, record_error_);
  }
  if (cost > 0) send(Written{cost});
  if (awaits_record_ && record_->is_idle()) context_.loop.stop();
}

std::optional<std::string> JobClient::run(ControllerLink& link) {
  const Instant now = Clock::now();
  link_ = &link;
  stage_ = Stage::submitted;
  declined_.reset();
  time_before_submit_ = std::chrono::duration_cast<Micros>(now - context_.began);
  link.listen({[this](Event&& event) { on_event(std::move(event)); },
               [this](const std::optional<Error>& error) { on_closed(error); }});
  if (const auto timeout = request_.spec.end.timeout) {
    request_.time_left = std::chrono::ceil<Millis>(context_.began + *timeout - now);
    watch_controller(*request_.time_left, exit_status::kTimeout);
  }
  send(request_);
  if (ending_signal_ != 0) send(Interrupt{ending_signal_});
  ask_for_progress_soon();
  while (stage_ != Stage::closed) context_.loop.run();
  link.listen({[](Event&&) {}, [](const std::optional<Error>&) {}});
  link_ = nullptr;
  return declined_;
}

void JobClient::send(Request request) {
  if (stage_ < Stage::ended) link_->send(std::move(request));
}

void JobClient::say(const std::string& text) {
  if (!text.empty()) context_.console.say(text);
}

void JobClient::give_up(int status, std::string message) { send(GiveUp{status, {std::move(message)}}); }

// The job may be over, or ending for another cause, and then the controller would not tell of this one.
void JobClient::on_own_failure(const Error& error) {
  if (own_failures_.empty()) own_failures_.push_back(error);
  give_up(error.status(), error.what());
}

void JobClient::watch_threads() {
  threads_timer_.after(Patience::kInterval, [this] {
    watch_threads();
    const Instant now = Clock::now();
    const auto timeout = context_.options.end.timeout;
    const bool is_late = timeout && now >= context_.began + *timeout;
    for (const Patience::Verdict& verdict :
         patience_.judge(Blocking::all_waits(), is_urgent_ || is_late, now)) {
      if (verdict.is_overdue) on_stuck(verdict, is_late);
      if (!verdict.is_overdue) say(verdict.text());
    }
  });
}

void JobClient::on_stuck(const Patience::Verdict& verdict, bool is_late) {
  const std::thread::id thread = verdict.wait.thread;
  output_->give_up_on(thread);
  if (collector_) collector_->give_up_on(thread);
  if (context_.task_log != nullptr) context_.task_log->give_up_on(thread);
  context_.console.give_up_on(thread);
  context_.log.give_up_on(thread);
  if (record_) record_->give_up_on(thread);
  if (record_ && record_->was_given_up() && record_error_.empty()) record_error_ = verdict.text();
  const int status = is_late ? exit_status::kTimeout : exit_status::kOwnFailure;
  if (has_finished_files_) {
    say(verdict.text());
    return add_failure(verdict.text(), status);
  }
  own_failures_.emplace_back(verdict.text(), status);
  give_up(status, (is_late ? time_out_text(*context_.options.end.timeout) + "; " : "") + verdict.text());
  if (awaits_files_) context_.loop.stop();
}

std::vector<Error> JobClient::finish_files() {
  output_->close([this] {
    if (awaits_files_) context_.loop.stop();
  });
  if (collector_) collector_->close();
  if (collector_ && collector_->has_found_nothing())
    say(formatted("no host has anything that matches --collect {}", joined(request_.spec.collected, " or ")));
  for (awaits_files_ = true; !are_files_idle();) context_.loop.run();
  awaits_files_ = false;
  has_finished_files_ = true;
  std::vector<Error> untold = std::exchange(own_failures_, {});
  std::erase_if(untold, [this](const Error& error) { return contains(context_.facts.error, error.what()); });
  return untold;
}

void JobClient::on_event(Event&& event) {
  has_heard_ = true;
  if (stage_ >= Stage::ended) return;
  match(
      event, [](const PoolStatus&) {}, [&](Accepted) { stage_ = Stage::accepted; },
      [&](const Declined& declined) {
        declined_ = declined.detail;
        finish();
      },
      [&](JobEvent& of_job) { on_job_event(std::move(of_job)); },
      [&](const Notice& notice) { on_notice(notice); }, [&](const Placed& placed) { on_placed(placed); },
      [&](const Progress& progress) { on_progress(progress); },
      [&](Results& results) { observers_->on_results(std::move(results)); },
      [&](const LogRecord& record) { context_.log.write(record); },
      [&](RunEnded& ended) { on_run_ended(std::move(ended)); },
      [&](const Ended& ended) {
        context_.facts.exit_code = ended.status;
        stage_ = Stage::ended;
        if (observers_) observers_->on_job_over(context_.facts.run);
        // The link closes when the last daemon has gone, and a caller may count on finding none left.
        if (!ended.tree_is_leaving) finish();
      });
}

void JobClient::on_job_event(JobEvent&& event) {
  match(
      event, [&](wire::Output& output) { output_->write(std::move(output)); },
      [&](const JobNotice& notice) {
        if (std::holds_alternative<Failure>(notice)) ranks_may_run_ = false;
        if (const auto* world = std::get_if<Spawned>(&notice)) {
          wording_.on_spawned(*world);
          output_->add_ranks(world->first_rank, world->size);
        }
        say(wording_.of(notice));
      },
      [&](Inspected& answer) {
        if (answer.request != 0) return observers_->on_inspected(std::move(answer));
        if (std::exchange(awaits_process_table_, false))
          return say(describe_processes(answer, context_.facts.names));
        say(describe_ranks(answer, context_.facts.names));
      },
      [&](Running running) {
        record_status_.ranks = running.ranks;
        awaits_process_table_ = context_.options.look.process_table;
        if (awaits_process_table_) send(wire::Inspect{});
        detach();
      },
      [&](const WantsData& wanted) { input_.provide(wanted); },
      [&](InputClosed) { input_.on_input_closed(); },
      [&](const TaskEnded& end) { context_.task_log->add(end, context_.facts.names.of(end.host)); },
      [&](wire::Pulled& pulled) { collector_->take(std::move(pulled)); });
}

void JobClient::on_notice(const Notice& notice) {
  const std::string text = wording_.of(notice);
  say(text);
  if ((std::holds_alternative<RestartCancelled>(notice) ||
       std::holds_alternative<CollectionCancelled>(notice)) &&
      !text.empty())
    context_.facts.add_error(text);
  if (std::holds_alternative<Waiting>(notice)) detach();
  if (!std::holds_alternative<Restarting>(notice)) return;
  wording_.on_restart();
  ask_for_progress_soon();
  ranks_may_run_ = true;
  only_ranks_are_stopped_ = false;
  if (!input_.rewind()) say("stdin is not a file, so what the last run read of it is gone");
}

void JobClient::on_placed(const Placed& placed) {
  const LookOptions& look = context_.options.look;
  const Selection& selection = context_.selection;
  const Snapshot& run = placed.snapshot;
  const std::vector<Survey> surveys = surveys_in(run.hosts, selection.hosts.size());
  if (look.tree) say(describe_tree(run.hosts, context_.facts.names));
  if (look.allocation) say(describe_allocation(selection, surveys));
  if (run.plan.ranks.empty()) return;
  if (look.map) say(describe_map(run.plan, selection, surveys));
  if (look.bindings) say(describe_bindings(run.plan, selection.hosts));
  if (!run.applies_binding && (look.map || look.bindings)) say("with --topology, no CPU binding is applied");
  output_->open(selection.request.queued_tasks.value_or(static_cast<uint32_t>(run.plan.ranks.size())),
                placed.restart > 0, [this, run = runs_ended_] {
                  if (run == runs_ended_) send(AcceptPlan{});
                });
}

void JobClient::on_progress(const Progress& progress) {
  if (observers_) observers_->on_progress(progress);
  if (!context_.console.shows_progress()) return;
  const std::string text = wording_.of(progress);
  context_.console.show_progress(text);
  if (!text.empty()) progress_timer_.after(kProgressInterval, [this] { send(AskProgress{}); });
}

void JobClient::on_run_ended(RunEnded&& ended) {
  input_.finish();
  output_->finish();
  context_.console.show_progress({});
  context_.log.note("the job is over");
  const Outcome& outcome = ended.outcome;
  const Failure& failure = outcome.failure;
  is_urgent_ = is_urgent_ || outcome.is_urgent;
  std::string error = wording_.of(failure);
  // The table of --check already tells what is wrong with each host.
  const bool is_in_table =
      request_.check_only && failure.cause && std::holds_alternative<BadHosts>(*failure.cause);
  if (failure.began_with_a_rank && output_->has_scrolled_away(failure.ranks.front())) {
    say(formatted("{}\n{}", error, wording_.last_words(failure.ranks.front())));
  } else if (!outcome.was_announced && !is_in_table) {
    say(error);
  }
  // A closed pipe ends the job quietly.
  for (const std::string& line : error.empty() ? Strings() : wording_.later_losses(outcome)) {
    say(line);
    error += "\n" + line;
  }
  if (failure.began_with_a_rank && !std::exchange(has_given_gpu_advice_, true))
    say(advice_on_gpu_visibility(request_));
  if (collector_ && outcome.is_urgent && outcome.had_started && ending_signal_ != 0)
    say("collecting the files; another Ctrl-C leaves them");
  if (!ended.was_moved) add_attempt(ended, error);
  ReportFacts& facts = context_.facts;
  // A restart that finds too few hosts makes sense only beside the failure that took them.
  if (!outcome.had_started && !facts.error.empty()) error = facts.error + (error.empty() ? "" : "\n" + error);
  facts.error = std::move(error);
  facts.run = std::move(ended.snapshot);
  if (context_.options.look.exit_codes) say(describe_exit_codes(facts.run.ranks));
  if (runs_ended_++ == 0) facts.run.spawn_time += time_before_submit_;
  if (ended.awaits_accept) send(AcceptEnd{});
  if (collector_ || ended.was_moved) ask_for_progress_soon();
}

void JobClient::add_attempt(const RunEnded& ended, const std::string& error) {
  const Snapshot& run = ended.snapshot;
  const Micros length = run.spawn_time + run.run_time;
  Attempt attempt{milliseconds_of(std::chrono::system_clock::now() - length), length, ended.outcome.status,
                  error};
  attempt.hosts = hosts_of(run.plan);
  if (observers_) observers_->on_attempt(attempt);
  context_.facts.attempts.push_back(std::move(attempt));
}

void JobClient::on_closed(const std::optional<Error>& error) {
  const std::string& pool = context_.options.pool;
  if (stage_ == Stage::submitted) declined_ = error ? error->what() : "its controller has ended";
  if (stage_ != Stage::accepted) return finish();
  fail_without_controller(
      exit_status::kOwnFailure,
      formatted("lost the controller of {}: it was killed, or has crashed; its daemons end the ranks",
                pool.empty() ? "the kept tree" : "the pool " + pool));
}

// A controller in another process keeps every deadline itself, unless it is stopped. So once the job should
// be ending, it is asked now and then whether it still runs.
void JobClient::watch_controller(Millis delay, int status) {
  if (stage_ == Stage::closed || link_->is_in_this_process()) return;
  watch_timer_.after(delay, [this, status] {
    if (stage_ == Stage::ended) return watch_timer_.after(kControllerPatience, [this] { finish(); });
    has_heard_ = false;
    send(AskProgress{});
    watch_timer_.after(kControllerPatience, [this, status] {
      if (has_heard_ || stage_ == Stage::ended) return watch_controller(1s, status);
      fail_without_controller(status, "the controller does not answer; the ranks end when it next runs");
    });
  });
}

void JobClient::fail_without_controller(int status, const std::string& message) {
  output_->finish();
  say(message);
  context_.facts.exit_code = status;
  context_.facts.error = message;
  if (observers_) observers_->on_job_over(context_.facts.run);
  finish();
}

void JobClient::finish() {
  stage_ = Stage::closed;
  input_.finish();
  progress_timer_.cancel();
  watch_timer_.cancel();
  context_.console.show_progress({});
  context_.loop.stop();
}

void JobClient::on_signal(int signal) {
  if (ends_the_job(signal)) {
    if (std::exchange(ending_signal_, signal) == 0) watch_controller(1s, exit_status::for_signal(signal));
    is_urgent_ = true;
    ranks_may_run_ = false;
    if (stage_ == Stage::closed) context_.loop.stop();
  }
  if (signal == SIGQUIT) return send(wire::Inspect{.stacks = true});
  if (signal == SIGWINCH) return send(own_window());
  if (signal == SIGCONT || (signal == SIGTSTP && only_ranks_are_stopped_)) {
    only_ranks_are_stopped_ = false;
    input_.resume();
    return send(Interrupt{SIGCONT});
  }
  if (signal != SIGTSTP) return send(Interrupt{signal});
  input_.release_terminal();
  const bool was_stopped = stop_until_continued([this] {
    send(Interrupt{SIGTSTP});
    // We are about to stop, and the message may be queued behind stdin.
    if (link_ != nullptr) link_->flush();
  });
  if (was_stopped || stage_ >= Stage::ended || !ranks_may_run_) return;
  only_ranks_are_stopped_ = true;
  say("there is no shell to return to, so only the ranks are stopped; Ctrl-Z resumes them");
}

void JobClient::detach() {
  if (detachment_ == nullptr) return;
  if (!std::exchange(is_detaching_, true)) {
    context_.console.show_progress({});
    context_.console.mute();
  }
  // What has been said must reach the caller first.
  if (!context_.console.is_idle()) return;
  try {
    record_->set_status(record_status_);
  } catch (const Error& error) {
    give_up(error.status(), error.what());
  }
  if (!detachment_->is_detached()) detachment_->detach(request_.spec.description.job_id);
}

void JobClient::add_failure(const std::string& message, int status) {
  ReportFacts& facts = context_.facts;
  if (facts.exit_code == 0) facts.exit_code = status;
  if (!contains(facts.error, message))
    facts.error = message + (facts.error.empty() ? "" : "\n" + facts.error);
}

void JobClient::close() {
  const ReportFacts& facts = context_.facts;
  if (record_ && !is_detaching_ && !record_->has_rank_output()) {
    record_->remove();
  } else if (record_) {
    if (!is_detaching_)
      say(formatted("what its ranks wrote is in plaunch-ctl logs {}", request_.spec.description.job_id));
    for (awaits_record_ = true; !record_->is_idle();) context_.loop.run();
    context_.console.drain();
    if (!record_error_.empty()) add_failure(record_error_);
    try {
      if (!record_->was_given_up()) record_->set_report(report_text(facts, true));
    } catch (const Error& error) {
      if (record_error_.empty()) add_failure(record_error_ = error.what());
    }
    record_->set_status({facts.exit_code, facts.error,
                         std::max<uint64_t>(record_status_.ranks, facts.run.ranks.size()),
                         record_error_.empty()});
  }
  if (observers_) observers_->close(*facts.exit_code, facts.error);
}

}  // namespace plaunch

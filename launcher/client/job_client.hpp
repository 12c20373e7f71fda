#pragma once

#include "launcher/client/collector.hpp"
#include "launcher/client/controller_link.hpp"
#include "launcher/client/detachment.hpp"
#include "launcher/client/job_input.hpp"
#include "launcher/client/job_output.hpp"
#include "launcher/client/log.hpp"
#include "launcher/client/observers.hpp"
#include "launcher/client/patience.hpp"
#include "launcher/client/report.hpp"
#include "launcher/client/selection.hpp"
#include "launcher/client/task_log_file.hpp"

namespace plaunch {

/// Holds the terminal for one job: it passes signals and input to the controller, and shows what comes back.
/// It makes no decisions about the job.
class JobClient {
 public:
  struct Context {
    EventLoop& loop;
    Console& console;
    Log& log;
    const Options& options;
    const Selection& selection;
    const Inputs& inputs;
    Instant began;
    ReportFacts& facts;  // what it learns goes here
    const std::optional<Shipment>& shipment;
    TaskLogFile* task_log;  // null without --joblog
  };

  /// Makes the job's socket and, with a `detachment`, its record. Throws Error.
  JobClient(Context context, protocol::Submit request, Strings files, Detachment* detachment,
            const Environment& environment);

  /// Returns when the job has ended; or with why not, if the controller did not take it.
  std::optional<std::string> run(ControllerLink& link);
  /// Closes the output files. Returns what has gone wrong with plaunch's own files, and has not been told.
  std::vector<Error> finish_files();
  /// Ends the record, and tells plaunch-ctl the status, which a failure here may change.
  void close();
  /// The user, the clock or a broken stream has asked for the end.
  bool is_urgent() const { return is_urgent_; }

 private:
  void make_record(const protocol::JobStatus& status, const Environment& environment);
  void attach_files();
  bool are_files_idle() const;
  void ask_for_progress_soon();
  void add_attempt(const protocol::RunEnded& ended, const std::string& error);
  void send(protocol::Request request);
  void say(const std::string& text);
  void give_up(int status, std::string message);
  void on_own_failure(const Error& error);
  void on_event(protocol::Event&& event);
  void on_job_event(JobEvent&& event);
  void on_notice(const protocol::Notice& notice);
  void on_placed(const protocol::Placed& placed);
  void on_progress(const protocol::Progress& progress);
  void on_run_ended(protocol::RunEnded&& ended);
  void on_closed(const std::optional<Error>& error);
  void on_signal(int signal);
  void on_record_progress(uint64_t cost, int error);
  void add_failure(const std::string& message, int status = exit_status::kOwnFailure);
  void watch_threads();
  void on_stuck(const Patience::Verdict& verdict, bool is_late);
  void watch_controller(Millis delay, int status);
  void fail_without_controller(int status, const std::string& message);
  void detach();
  void finish();

  Context context_;
  protocol::Submit request_;
  Wording wording_;
  Detachment* detachment_;
  SignalWatch signals_;
  std::optional<Observers> observers_;
  std::optional<RecordWriter> record_;
  std::optional<JobOutput> output_;
  std::optional<Collector> collector_;
  JobInput input_;
  ControllerLink* link_ = nullptr;
  Timer progress_timer_;
  Timer watch_timer_;
  Timer threads_timer_;
  Patience patience_;
  std::vector<Error> own_failures_;

  enum class Stage { submitted, accepted, ended, closed } stage_ = Stage::closed;
  std::optional<std::string> declined_;
  RecordStatus record_status_;
  std::string record_error_;
  Micros time_before_submit_{};
  uint32_t runs_ended_ = 0;
  int ending_signal_ = 0;
  bool awaits_process_table_ = false;
  bool has_given_gpu_advice_ = false;
  bool has_heard_ = false;
  bool awaits_record_ = false;
  bool awaits_files_ = false;
  bool has_finished_files_ = false;
  bool is_urgent_ = false;
  bool is_detaching_ = false;
  bool ranks_may_run_ = true;
  bool only_ranks_are_stopped_ = false;
};

}  // namespace plaunch

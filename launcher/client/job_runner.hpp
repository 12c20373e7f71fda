#pragma once

#include "common/link/channel.hpp"
#include "common/link/descriptor_link.hpp"
#include "launcher/client/console.hpp"
#include "launcher/client/head_daemon.hpp"
#include "launcher/client/preload.hpp"
#include "launcher/client/rank_output.hpp"
#include "launcher/client/selection.hpp"
#include "launcher/client/stdin_reader.hpp"
#include "launcher/client/step_log.hpp"
#include "launcher/job/job.hpp"
#include "launcher/ssh/routes.hpp"

namespace plaunch {

/// What outlasts one run of a job.
struct Surroundings {
  EventLoop& loop;
  Console& console;
  StepLog& log;
  StdinReader& input;
  const Options& options;
  const Selection& selection;
  const std::optional<Inventory>& topology;
  Routes& routes;
};

/// Drives a Job with the real head daemon, terminal and clock. It makes no decisions about the job.
class JobRunner final : Job::World {
 public:
  JobRunner(const Surroundings& around, std::unique_ptr<HeadDaemon> head, JobSpec spec, PreloadSource files);

  /// Returns when the job is over and, unless it is kept, the tree is gone.
  void run();
  void on_signal(int signal);
  const Job& job() const { return job_; }
  /// What the hosts have, or with --topology are taken to have.
  std::vector<Survey> surveys() const;

 private:
  void send(wire::Message message) override;
  void write(wire::Output output) override;
  void say(const std::string& text) override;
  Plan make_plan(const Roster& roster) override;
  std::optional<wire::FilePiece> next_file_piece() override { return files_.next(); }
  void read_input() override;

  Channel::Handlers handlers();
  void on_message(wire::Message&& message);
  void on_head_closed(const std::string& cause);
  void fail_output(int status, const std::string& message);
  void show_progress();
  void settle();

  Surroundings around_;
  std::unique_ptr<HeadDaemon> head_;
  std::shared_ptr<DescriptorLink> link_;
  PreloadSource files_;
  size_t contacted_;
  bool is_queue_;
  std::optional<RankOutput> output_;
  std::optional<Channel> channel_;
  Job job_;
  Timer job_timer_;
  Timer progress_timer_;
  Timer failure_timer_;
  Timer exit_timer_;
};

}  // namespace plaunch

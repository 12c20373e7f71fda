#pragma once

#include "orted/pmi/mpi_service.hpp"
#include "orted/ranks/input_feed.hpp"
#include "orted/ranks/inspector.hpp"
#include "orted/ranks/output_reader.hpp"
#include "orted/ranks/preparation.hpp"
#include "orted/ranks/rank_processes.hpp"

namespace plaunch {

/// One run's share on this host, from Prepare to Done. To its Relay it is one more branch.
class HostJob final : private wire::Outbox {
 public:
  /// What all the jobs of a daemon share.
  struct Context {
    EventLoop& loop;
    Reaper& reaper;
    RankCensus& census;
    const HostFacts& facts;
  };

  /// `stager` is the run that has this one's preloaded files, if that is another.
  HostJob(Context context, RunId run, wire::Prepare prepare, const HostJob* stager,
          std::function<void(wire::JobUp)> send);

  void receive(wire::JobDown message);

 private:
  void send(wire::JobUp message) override { send_(std::move(message)); }
  HostId self() const { return context_.facts.self; }
  const wire::HostPlan& plan() const { return start_.hosts.front(); }
  const wire::Seat& seat_of(const wire::Task& task) const {
    return task.moved_to ? *task.moved_to : plan().seats.at(task.seat);
  }
  const std::vector<ProgramSetup>& programs() const { return preparation_.programs(); }
  void fail(Fault fault, int status = exit_status::kOwnFailure);
  void warn(std::optional<Fault> fault, std::optional<Rank> rank = {});
  void log(std::string text);
  void stage(wire::FilePiece piece);
  void make_subfolder(std::string name, std::function<void(std::string)> on_made);
  void begin(wire::Start start);
  void start_some_tasks();
  /// False if it must wait for another task to end.
  bool start_task(const wire::Task& task);
  ProcessSpec process_for(const wire::Task& task) const;
  void on_rank_end(SeatId seat, Rank rank, const RankProcesses::End& end);
  void inspect(const wire::Inspect& request);
  /// Nothing that the rest of the run does can concern this host.
  bool has_no_more_part() const;
  void finish(bool sweep);
  void remove_folder();

  Context context_;
  std::function<void(wire::JobUp)> send_;
  std::shared_ptr<const wire::JobDescription> job_;
  FileWork files_;
  std::shared_ptr<JobFolder> folder_;
  std::shared_ptr<JobFolder> stage_;  // that, or another run's
  bool uses_folder_;
  uint64_t staged_bytes_ = 0;
  Preparation preparation_;
  Copies copies_;
  wire::Start start_;
  std::string interface_to_first_host_;
  std::vector<Rank> occupants_;  // of each seat
  std::deque<wire::Task> unstarted_;
  size_t ranks_ended_ = 0;
  OutputReader output_;
  InputFeed input_;
  std::optional<MpiService> mpi_;
  RankProcesses processes_;
  std::list<Inspector> inspectors_;
  Timer start_timer_;
  bool finishing_ = false;
};

}  // namespace plaunch

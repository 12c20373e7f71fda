#pragma once

#include "orted/files/job_folder.hpp"
#include "orted/pmi/mpi_service.hpp"
#include "orted/probe/program_setup.hpp"
#include "orted/ranks/input_feed.hpp"
#include "orted/ranks/inspector.hpp"
#include "orted/ranks/output_reader.hpp"
#include "orted/ranks/rank_processes.hpp"

namespace plaunch {

/// One job's share on this host, from Prepare to Done. To the Node it is one more branch of the tree.
class HostJob {
 public:
  HostJob(EventLoop& loop, Reaper& reaper, wire::Outbox& outbox, HostFacts& facts, wire::Prepare job,
          RankSerial& ranks_started);

  void receive(const wire::Message& message);

 private:
  const wire::HostPlan& plan() const { return start_.hosts.front(); }
  void failing_the_job_on_error(const Callback& work);
  void report_ready();
  void stage(const wire::FilePiece& piece);
  void begin(const wire::Start& start);
  void start_some_ranks();
  void start_rank(uint32_t seat, Rank rank, const Strings& arguments);
  ProcessSpec process_for(uint32_t seat, Rank rank, const Strings& arguments) const;
  void on_rank_end(uint32_t seat, Rank rank, const RankProcesses::End& end);
  void inspect();
  void finish(bool sweep);

  EventLoop& loop_;
  Reaper& reaper_;
  wire::Outbox& outbox_;
  HostFacts& facts_;
  wire::Prepare job_;
  std::vector<ProgramSetup> programs_;
  JobFolder folder_;
  uint64_t staged_bytes_ = 0;
  Descriptor reserved_port_;
  wire::Start start_;
  std::vector<Rank> occupants_;  // of each seat
  uint32_t next_seat_ = 0;
  OutputReader output_;
  InputFeed input_;
  std::optional<MpiService> mpi_;
  RankProcesses processes_;
  std::list<Inspector> inspectors_;
  Timer start_timer_;
  bool finishing_ = false;
};

}  // namespace plaunch

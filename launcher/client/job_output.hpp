#pragma once

#include <deque>
#include "launcher/client/output_files.hpp"
#include "launcher/client/record.hpp"
#include "launcher/client/stderr_sight.hpp"
#include "launcher/client/wording.hpp"

namespace plaunch {

/// Takes the ranks' output to their files, and then to the console or, for a detached job, to its record.
class JobOutput {
 public:
  /// `record` may be null. `on_failure` is told of a file that could not be written.
  JobOutput(EventLoop& loop, Console& console, RecordWriter* record, const Options& options,
            const HostNames& names, const Inputs& inputs, std::function<void(const Error&)> on_failure);

  /// Calls back once a run of this many ranks may start.
  void open(uint32_t ranks, bool is_restart, Callback on_open);
  /// For a spawned world.
  void add_ranks(Rank first, uint32_t count);
  void write(wire::Output output);
  /// The run is over.
  void finish();
  /// The job is over. If that leaves it busy, it calls back when the files are closed.
  void close(Callback on_closed);
  /// Goes on without the files, if `stuck` is their thread.
  void give_up_on(std::thread::id stuck);
  bool is_idle() const { return !files_ || files_->is_idle(); }
  bool has_scrolled_away(const RankFailure& failure) const;

 private:
  void show(wire::Output output);

  RecordWriter* record_;
  const OutputOptions& options_;
  const HostNames& names_;
  std::function<void(const Error&)> on_failure_;
  RankOutput shown_;
  std::optional<OutputFiles> files_;
  std::deque<std::shared_ptr<const wire::Output>> unfiled_;
  bool has_opened_ = false;
  StderrSight sight_;
};

}  // namespace plaunch

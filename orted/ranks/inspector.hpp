#pragma once

#include <list>

#include "common/wire/job_messages.hpp"
#include "orted/probe/gpu_use.hpp"
#include "orted/process/descendants.hpp"
#include "orted/process/reaper.hpp"
#include "orted/process/text_collector.hpp"

namespace plaunch {

/// Describes running ranks, if asked with a stack from whichever tool the host has.
class Inspector {
 public:
  struct Subject {
    RankSerial serial = 0;
    wire::RankState state;  // as far as the caller knows it
  };

  /// `processes` are those of the job.
  Inspector(EventLoop& loop, Reaper& reaper, const wire::Inspect& request,
            const std::vector<Subject>& subjects, const std::vector<Descendant>& processes,
            std::string_view search_path, std::function<void(wire::Inspection)> on_done);
  ~Inspector();

  bool is_done() const { return !on_done_; }

 private:
  struct Trace;

  void advance();
  void run_next_tool(Trace& trace);

  EventLoop& loop_;
  Reaper& reaper_;
  std::function<void(wire::Inspection)> on_done_;
  std::string search_path_;
  wire::Inspection answer_;
  std::optional<GpuUseProbe> gpu_probe_;
  bool awaits_gpus_ = false;
  std::list<Trace> traces_;
  Timer advance_soon_;
  Timer deadline_;
};

}  // namespace plaunch

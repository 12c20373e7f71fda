#pragma once

#include <list>

#include "common/wire/job_messages.hpp"
#include "orted/process/descendants.hpp"
#include "orted/process/reaper.hpp"
#include "orted/process/text_collector.hpp"

namespace plaunch {

/// Describes running ranks, with a stack from whichever tool the host has.
class Inspector {
 public:
  struct Subject {
    Rank rank = 0;
    pid_t pid = 0;
    RankSerial serial = 0;
    Millis silent_for{};
  };

  Inspector(EventLoop& loop, Reaper& reaper, const std::vector<Subject>& subjects,
            std::string_view search_path, std::function<void(std::vector<wire::RankState>)> on_done);
  ~Inspector();

 private:
  struct Trace;

  void advance();
  void run_next_tool(Trace& trace);

  EventLoop& loop_;
  Reaper& reaper_;
  std::function<void(std::vector<wire::RankState>)> on_done_;
  std::list<Trace> traces_;
  Timer advance_soon_;
  Timer deadline_;
};

}  // namespace plaunch

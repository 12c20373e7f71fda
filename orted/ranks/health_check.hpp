#pragma once

#include "common/values/fault.hpp"
#include "orted/probe/program_setup.hpp"
#include "orted/process/reaper.hpp"
#include "orted/process/text_collector.hpp"

namespace plaunch {

/// Runs the command of --health-check where the program would run, and with its environment.
class HealthCheck {
 public:
  /// `done` is called once, from the loop, with why the host is bad if it is.
  HealthCheck(EventLoop& loop, Reaper& reaper, const std::string& command, const ProgramSetup& program,
              Millis limit, std::function<void(std::optional<Fault>)> done);

 private:
  void finish(std::optional<Fault> fault);

  std::function<void(std::optional<Fault>)> done_;
  Timer timer_;
  std::optional<TextCollector> output_;
  std::optional<ChildProcess> process_;
};

}  // namespace plaunch

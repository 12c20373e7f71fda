#pragma once

#include <memory>

#include "common/values/time.hpp"

namespace spdlog {
class logger;
}

namespace plaunch {

class Console;

/// The lines of -v, each with the time since plaunch started. Without -v it does nothing.
class StepLog {
 public:
  StepLog(Console& console, bool verbose, Instant began);
  ~StepLog();

  void note(const std::string& text);

 private:
  std::unique_ptr<spdlog::logger> logger_;
  Instant began_;
};

}  // namespace plaunch

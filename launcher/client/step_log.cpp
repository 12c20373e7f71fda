#define FMT_HEADER_ONLY
#include "launcher/client/step_log.hpp"

#include <spdlog/details/null_mutex.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>

#include "launcher/client/console.hpp"

namespace plaunch {
namespace {

class ConsoleSink final : public spdlog::sinks::base_sink<spdlog::details::null_mutex> {
 public:
  explicit ConsoleSink(Console& console) : console_(console) {}

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    console_.say({message.payload.data(), message.payload.size()});
  }
  void flush_() override {}

  Console& console_;
};

}  // namespace

StepLog::StepLog(Console& console, bool verbose, Instant began) : began_(began) {
  if (verbose) logger_ = std::make_unique<spdlog::logger>("plaunch", std::make_shared<ConsoleSink>(console));
}

StepLog::~StepLog() = default;

void StepLog::note(const std::string& text) {
  if (logger_) logger_->info("[{:7.3f} s] {}", to_seconds(Clock::now() - began_), text);
}

}  // namespace plaunch

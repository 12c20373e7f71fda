#pragma once

#include "launcher/client/console.hpp"
#include "launcher/client/inputs.hpp"
#include "launcher/client/open_file.hpp"
#include "launcher/client/wording.hpp"

namespace spdlog {
class logger;
}

namespace plaunch {

/// The log of plaunch, its controller and its daemons, with a logger for each. -v shows the steps, and
/// --log-file gets everything. With neither it does nothing.
class Log {
 public:
  /// `verbose` may be null, and `path` empty. Throws Error if the file cannot be opened.
  Log(EventLoop& loop, Console* verbose, std::string path, Instant began);
  ~Log();

  void write(const protocol::LogRecord& record);
  void note(std::string text) { write({protocol::Level::info, {}, std::move(text)}); }
  void give_up_on(std::thread::id stuck) {
    if (writer_) writer_->give_up_on(stuck);
  }
  /// Runs the loop until the file has everything, or for `limit`. Returns the message for a write that
  /// failed.
  std::optional<std::string> drain(Millis limit = 5s);

 private:
  EventLoop& loop_;
  std::string path_;
  std::optional<OpenFile> file_;
  std::optional<StreamWriter> writer_;
  std::map<std::string, std::shared_ptr<spdlog::logger>> loggers_;  // by origin
  int error_ = 0;
  bool is_draining_ = false;
  bool fell_behind_ = false;
};

/// Throws Error if --log-file names a file that is not to be written to.
void guard_log_file(const Options& options, const Inputs& inputs);

}  // namespace plaunch

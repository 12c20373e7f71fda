#define FMT_HEADER_ONLY
#include "launcher/client/log.hpp"
#include "common/sys/blocking.hpp"
#include "common/sys/folders.hpp"

#include <fcntl.h>
#include <spdlog/details/null_mutex.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>
#include <unistd.h>

namespace plaunch {
namespace {

constexpr uint64_t kMostUnwritten = uint64_t{16} << 20;

using Sink = spdlog::sinks::base_sink<spdlog::details::null_mutex>;

class StepSink final : public Sink {
 public:
  StepSink(Console& console, Instant began) : console_(console), began_(began) {}

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    // What is worse than a step reaches the user as a message anyway.
    if (message.level == spdlog::level::info)
      console_.say(formatted("[{:7.3f} s] {}", to_seconds(Clock::now() - began_), message.payload), false);
  }
  void flush_() override {}

  Console& console_;
  Instant began_;
};

/// spdlog's own file sinks would block the loop.
class FileSink final : public Sink {
 public:
  explicit FileSink(StreamWriter& writer) : writer_(writer) { set_pattern("%Y-%m-%dT%H:%M:%S.%e %l %n: %v"); }

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    spdlog::memory_buf_t line;
    formatter_->format(message, line);
    writer_.write({line.data(), line.size()}, line.size());
  }
  void flush_() override {}

  StreamWriter& writer_;
};

}  // namespace

Log::Log(EventLoop& loop, Console* verbose, std::string path, Instant began)
    : loop_(loop), path_(std::move(path)) {
  std::vector<spdlog::sink_ptr> sinks;
  if (verbose != nullptr) sinks.push_back(std::make_shared<StepSink>(*verbose, began));
  if (!path_.empty()) {
    file_.emplace(path_, "the log ", O_CREAT | O_APPEND | O_NONBLOCK);
    writer_.emplace(loop, file_->fd(), file_->is_pipe() ? std::nullopt : std::optional(path_),
                    [this](uint64_t, int error) {
                      if (error != 0) error_ = error;
                      if (is_draining_ && writer_->is_idle()) loop_.stop();
                    });
    sinks.push_back(std::make_shared<FileSink>(*writer_));
  }
  if (sinks.empty()) return;
  const auto own = loggers_[""] = std::make_shared<spdlog::logger>("plaunch", sinks.begin(), sinks.end());
  own->set_level(spdlog::level::debug);
}

Log::~Log() = default;

void Log::write(const protocol::LogRecord& record) {
  if (loggers_.empty()) return;
  if (writer_ && writer_->pending_cost() > kMostUnwritten) {
    fell_behind_ = true;
    return;
  }
  std::shared_ptr<spdlog::logger>& logger = loggers_[record.origin];
  if (!logger) logger = loggers_.at("")->clone("daemon on " + record.origin);
  const auto level = record.level == protocol::Level::debug  ? spdlog::level::debug
                     : record.level == protocol::Level::info ? spdlog::level::info
                                                             : spdlog::level::warn;
  const std::string text =
      escaped(record.fault ? formatted("{}: {}", record.text, fault_text(*record.fault)) : record.text);
  for (const std::string_view line : split(text, '\n'))
    logger->log(level, spdlog::string_view_t(line.data(), line.size()));
}

std::optional<std::string> Log::drain(Millis limit) {
  if (writer_ && !writer_->is_idle()) {
    Timer patience(loop_);
    patience.after(file_->is_pipe() ? 5s : limit, [this] { loop_.stop(); });
    for (is_draining_ = true; patience.is_set() && !writer_->is_idle();) loop_.run();
    is_draining_ = false;
    if (!writer_->is_idle()) return formatted("cannot write the log {}: it does not answer", path_);
  }
  if (error_ == 0 && file_ && !writer_->was_given_up()) {
    // A network file system tells of a failed write at a close, and more lines may follow.
    const Blocking blocking(path_);
    error_ = Descriptor(dup(file_->fd())).close();
  }
  if (error_ != 0) return formatted("cannot write the log {}: {}", path_, error_text(error_));
  if (!fell_behind_) return std::nullopt;
  return formatted("the log {} lacks some lines: it fell {} behind", path_, size_text(kMostUnwritten));
}

void guard_log_file(const Options& options, const Inputs& inputs) {
  if (options.log_file.empty()) return;
  inputs.guard("--log-file", options.log_file);
  const auto log = options.look.report.empty() ? std::nullopt : status_of(options.log_file);
  const auto report = log ? status_of(options.look.report) : std::nullopt;
  const bool is_same =
      report ? S_ISREG(log->st_mode) && log->st_dev == report->st_dev && log->st_ino == report->st_ino
             : !log && options.log_file == options.look.report;
  if (is_same)
    throw Error(
        formatted("--report and --log-file both name {}; give each a file of its own", options.log_file));
}

}  // namespace plaunch

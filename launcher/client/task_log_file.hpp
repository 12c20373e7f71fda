#pragma once

#include "common/sys/worker.hpp"
#include "launcher/client/inputs.hpp"
#include "launcher/client/open_file.hpp"
#include "launcher/client/task_log.hpp"

namespace plaunch {

/// The file of --joblog, which one job at a time may have.
class TaskLogFile {
 public:
  /// Marks the tasks that are done in `queue`, and asks it for the others' ends. With `only_reads` it makes
  /// no file. It blocks. Throws Error.
  TaskLogFile(EventLoop& loop, const std::string& path, QueueSpec& queue, const std::string& program,
              const Inputs& inputs, bool only_reads);

  /// `on_written` is told each time that it has written, or has failed to.
  void listen(Worker::Done on_written) { on_written_ = std::move(on_written); }
  /// It writes off the loop.
  void add(const TaskEnded& end, const std::string& host);
  /// Writes no more, if `stuck` is its thread.
  void give_up_on(std::thread::id stuck);
  bool is_idle() const { return !worker_ || worker_->is_idle(); }
  /// An earlier job has written to it.
  bool is_resumed() const { return is_resumed_; }

 private:
  void write_next();

  TaskLog log_;
  std::shared_ptr<OpenFile> file_;
  std::optional<Worker> worker_;
  Worker::Done on_written_;
  std::string unwritten_;
  bool is_resumed_ = false;
};

}  // namespace plaunch

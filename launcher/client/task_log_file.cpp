#include "launcher/client/task_log_file.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include "common/sys/folders.hpp"
#include "common/sys/text_file.hpp"
#include "launcher/client/record.hpp"

namespace plaunch {

TaskLogFile::TaskLogFile(EventLoop& loop, const std::string& path, QueueSpec& queue,
                         const std::string& program, const Inputs& inputs, bool only_reads)
    : log_(queue, program), worker_(std::in_place, loop) {
  const Blocking blocking(path);
  if (inputs.why_precious(path) != Inputs::kJobLog)
    inputs.guard("--joblog", path, "{\"version\":1,\"task\":");
  const auto earlier = status_of(path);
  if (earlier && (S_ISDIR(earlier->st_mode) || (S_ISREG(earlier->st_mode) && own_stream_at(path))))
    throw Error(formatted("--joblog needs a file of its own, and {} is {}", path,
                          S_ISDIR(earlier->st_mode) ? "a folder" : "plaunch's output"));
  if (!only_reads) file_ = std::make_shared<OpenFile>(path, "the job log ", O_CREAT | O_APPEND);
  if (file_ && !file_->is_pipe() && flock(file_->fd(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    throw Error(
        formatted("another job is using the job log {}; wait for its end, or name another file", path));
  queue.tells_ends = true;
  if (!earlier || !S_ISREG(earlier->st_mode)) return;

  std::optional<std::string> text = read_file(path);
  if (!text) throw_errno(formatted("cannot read the job log {}", path));
  is_resumed_ = !text->empty();
  if (is_resumed_ && !text->ends_with('\n')) unwritten_ += '\n';
  // A crash of this machine can leave zeros in place of the last lines.
  std::ranges::replace(*text, '\0', '\n');
  queue.done = log_.done_in(with_plain_line_ends(*text), path);
}

void TaskLogFile::add(const TaskEnded& end, const std::string& host) {
  if (!worker_) return;
  unwritten_ += log_.line_for(end, host, milliseconds_of(std::chrono::system_clock::now()));
  if (worker_->is_idle()) write_next();
}

void TaskLogFile::write_next() {
  try {
    worker_->run([file = file_, lines = std::exchange(unwritten_, {})] { file->write(lines); },
                 [this](const std::optional<Error>& error) {
                   // What followed a torn line would be lost with it.
                   if (error) worker_.reset();
                   if (!error && !unwritten_.empty()) write_next();
                   on_written_(error);
                 });
  } catch (const Error& error) {
    on_written_(error);
  }
}

void TaskLogFile::give_up_on(std::thread::id stuck) {
  if (worker_ && worker_->runs_on(stuck)) worker_.reset();
}

}  // namespace plaunch

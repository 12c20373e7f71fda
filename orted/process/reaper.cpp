#include "orted/process/reaper.hpp"

#include <sys/wait.h>

#include <csignal>

namespace plaunch {

Reaper::Reaper(EventLoop& loop) : signals_(loop, {SIGCHLD}, [this](int) { reap(); }) {}

void Reaper::reap() {
  int status = 0;
  rusage usage{};
  for (pid_t pid = 0; (pid = wait4(-1, &status, WNOHANG, &usage)) > 0;) {
    if (auto watcher = watchers_.extract(pid))
      watcher.mapped()({status, static_cast<uint64_t>(usage.ru_maxrss) * 1024});
  }
}

ChildProcess::ChildProcess(Reaper& reaper, ProcessSpec spec, int parting_signal,
                           std::function<void(const ProcessEnd&)> on_end, RankSerial serial, bool may_overlap)
    : reaper_(reaper), parting_signal_(parting_signal) {
  spec.soft_limits.push_back(mark_for(serial));
  ProcessStart start(std::move(spec), 100ms, may_overlap);
  pid_ = start.pid();
  if (!start.is_over()) {
    slow_start_ = std::move(start);
  } else if (const auto failure = start.failure()) {
    throw *failure;
  }
  reaper_.watchers_[pid_] = [this, on_end = std::move(on_end)](ProcessEnd end) {
    running_ = false;
    if (slow_start_) end.start_failure = slow_start_->failure();
    on_end(end);
  };
}

ChildProcess::~ChildProcess() {
  signal_group(parting_signal_);
  if (running_) reaper_.watchers_.erase(pid_);
}

std::optional<std::string> ChildProcess::awaited_path() const {
  return slow_start_ && !slow_start_->is_over() ? std::optional(slow_start_->path()) : std::nullopt;
}

void ChildProcess::signal_group(int signal) const {
  if (running_) kill(-pid_, signal);
}

}  // namespace plaunch

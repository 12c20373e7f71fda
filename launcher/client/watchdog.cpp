#include "launcher/client/watchdog.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <csignal>
#include <mutex>
#include <thread>
#include <utility>

#include "common/sys/descriptor.hpp"
#include "common/sys/folders.hpp"
#include "common/sys/thread.hpp"
#include "launcher/client/own_signals.hpp"
#include "launcher/client/patience.hpp"

namespace plaunch {
namespace {

/// Closing a file on a hung FUSE or NFS mount blocks, and exiting closes them all. So a process that shares
/// our descriptors stays behind to do that, with nothing open that anyone waits on.
void leave_files_to_a_child() {
  std::vector<int> awaited;
  for (const std::string& name : names_in("/proc/self/fd")) {
    const std::string target = link_target("/proc/self/fd/" + name);
    const bool is_device = target.starts_with("/dev/") && !target.starts_with("/dev/shm/");
    const int fd = to_number<int>(name).value_or(0);
    if (!target.starts_with('/') || is_device || fcntl(fd, F_GETPIPE_SZ) > 0) awaited.push_back(fd);
  }
  const pid_t self = getpid();
  if (syscall(SYS_clone, CLONE_FILES | SIGCHLD, 0, 0, 0, 0) != 0) return;
  while (getppid() == self) poll(nullptr, 0, 5);
  for (const int fd : awaited) close(fd);
  _exit(0);
}

}  // namespace

struct Watchdog::Shared {
  void watch() {
    std::unique_lock lock(mutex);
    while (!changed.wait_for(lock, Patience::kInterval, [this] { return is_over; })) {
      const Instant now = Clock::now();
      std::vector<Blocking::Wait> waits = Blocking::all_waits();
      if (!watches_all)
        std::erase_if(waits, [this](const Blocking::Wait& wait) { return wait.thread != main; });
      const bool is_late = has_passed(ends_at, now);
      if (is_late && !time_message.empty()) {
        const auto longest = std::ranges::min_element(waits, {}, &Blocking::Wait::since);
        end(Error(time_message + (waits.empty() ? "" : "; got no answer from " + longest->subject),
                  exit_status::kTimeout));
      }
      const int signal = pending_ending_signal();
      const int status = job_status != 0 ? job_status
                         : signal != 0   ? exit_status::for_signal(signal)
                         : is_late       ? exit_status::kTimeout
                                         : exit_status::kOwnFailure;
      for (const Patience::Verdict& verdict :
           patience.judge(waits, is_urgent || is_late || signal != 0, now)) {
        if (verdict.is_overdue) end(Error(verdict.text(), status));
        say(verdict.text(), nullptr);
      }
    }
  }

  /// From yet another thread, since stderr may hang too.
  void say(const std::string& text, const std::function<void()>& then) const {
    const std::string line = formatted("{}: {}\n", program, escaped(text));
    try {
      start_thread([line, then] {
        write_all(STDERR_FILENO, line);
        if (then) then();
      });
    } catch (const Error&) {
      write_all(STDERR_FILENO, line);
    }
  }

  [[noreturn]] void end(const Error& error) const {
    say(error.what(), [this, error] {
      if (before_exit) before_exit(error);
      leave(error.status());
    });
    std::this_thread::sleep_for(1s);
    leave(error.status());
  }

  std::string program;
  Patience patience;
  std::function<void(const Error&)> before_exit;
  std::thread::id main = std::this_thread::get_id();
  std::mutex mutex;
  std::condition_variable changed;
  Deadline ends_at;
  std::string time_message;
  int job_status = 0;
  bool is_urgent = false;
  bool watches_all = true;
  bool is_over = false;
};

Watchdog::Watchdog(std::string program, Millis launch_timeout, std::function<void(const Error&)> before_exit)
    : shared_(new Shared{std::move(program), Patience(launch_timeout), std::move(before_exit)}) {
  start_thread([shared = shared_] { shared->watch(); });
}

Watchdog::~Watchdog() {
  const std::lock_guard lock(shared_->mutex);
  shared_->is_over = true;
  shared_->changed.notify_one();
}

void Watchdog::set_time_limit(Deadline deadline, std::string message) {
  const std::lock_guard lock(shared_->mutex);
  shared_->ends_at = deadline;
  shared_->time_message = std::move(message);
}

void Watchdog::on_job_over(int status, bool is_urgent) {
  const std::lock_guard lock(shared_->mutex);
  shared_->job_status = status;
  shared_->is_urgent = is_urgent;
}

void Watchdog::watch_only_this_thread() {
  const std::lock_guard lock(shared_->mutex);
  shared_->watches_all = false;
}

void leave(int status) {
  if (!Blocking::all_waits().empty()) leave_files_to_a_child();
  _exit(status);
}

}  // namespace plaunch

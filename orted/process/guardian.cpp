#include "orted/process/guardian.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "common/sys/descriptor.hpp"
#include "common/sys/process.hpp"
#include "common/sys/signal_mask.hpp"
#include "orted/process/descendants.hpp"

namespace plaunch {
namespace {

int wait_passing_signals(pid_t daemon, const sigset_t& signals) {
  for (;;) {
    int status = 0;
    for (pid_t pid = 0; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
      if (pid == daemon) return status;
    }
    const int signal = sigwaitinfo(&signals, nullptr);
    if (signal == SIGTERM || signal == SIGINT || signal == SIGHUP) kill(daemon, signal);
  }
}

void kill_descendants() {
  const Instant deadline = Clock::now() + 5s;
  for (auto left = find_descendants(); !left.empty() && Clock::now() < deadline; left = find_descendants()) {
    for (const Descendant& process : left) kill(process.pid, SIGKILL);
    std::this_thread::sleep_for(2ms);
    while (waitpid(-1, nullptr, WNOHANG) > 0) {
    }
  }
}

}  // namespace

void fork_guardian(const std::function<void()>& clean_up, std::string_view last_line) {
  // A batch system sends its warnings to every process of a job; the ranks get theirs without our help.
  const sigset_t signals =
      change_signal_mask(SIG_BLOCK, {SIGCHLD, SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGPIPE});
  std::signal(SIGCHLD, SIG_DFL);

  prctl(PR_SET_CHILD_SUBREAPER, 1);
  const pid_t daemon = fork();
  if (daemon < 0) throw Error("cannot start the daemon: " + creation_error_text(errno));
  if (daemon == 0) {
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    return;
  }

  prctl(PR_SET_NAME, "plaunch-guard");
  const int status = wait_passing_signals(daemon, signals);
  if (status != 0) {
    kill_descendants();
    if (WIFSIGNALED(status)) write_all(STDERR_FILENO, formatted("its daemon {}\n", wait_status_text(status)));
    // The parent learns of the loss only from our last line, and a file system may hang.
    static const std::string_view kLastLine = last_line;
    std::signal(SIGALRM, [](int) {
      [[maybe_unused]] const ssize_t size = write(STDERR_FILENO, kLastLine.data(), kLastLine.size());
      _exit(exit_status::kOwnFailure);
    });
    alarm(5);
    clean_up();
  }
  write_all(STDERR_FILENO, last_line);
  _exit(status == 0 ? 0 : exit_status::kOwnFailure);
}

}  // namespace plaunch

#include "launcher/client/own_signals.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>

#include "common/sys/signal_mask.hpp"

namespace plaunch {
namespace {

bool is_pending(int signal) {
  sigset_t pending;
  return sigpending(&pending) == 0 && sigismember(&pending, signal) == 1;
}

bool holds_a_terminal() {
  const Descriptor terminal(open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  return terminal && tcgetpgrp(terminal.get()) == getpgrp();
}

}  // namespace

std::vector<int> signals_to_watch() {
  std::vector<int> signals{SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2, SIGTSTP, SIGCONT};
  struct sigaction hang_up {};
  sigaction(SIGHUP, nullptr, &hang_up);
  if (hang_up.sa_handler != SIG_IGN) signals.push_back(SIGHUP);  // not under nohup
  return signals;
}

bool ends_the_job(int signal) { return signal == SIGINT || signal == SIGTERM || signal == SIGHUP; }

int pending_ending_signal() {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    if (is_pending(signal)) return signal;
  }
  return 0;
}

void hold_signals_meant_for_the_ranks() { change_signal_mask(SIG_BLOCK, {SIGQUIT, SIGUSR1, SIGUSR2}); }

bool stop_until_continued(const Callback& stop_ranks) {
  if (is_pending(SIGCONT)) return true;
  // Left pending while the ranks are told, so that the kernel withdraws it should SIGCONT come meanwhile.
  raise(SIGTSTP);
  stop_ranks();
  change_signal_mask(SIG_UNBLOCK, {SIGTSTP});
  change_signal_mask(SIG_BLOCK, {SIGTSTP});
  if (is_pending(SIGCONT) || is_pending(SIGTSTP)) return true;
  // The kernel dropped it, as it does where no shell looks after the process group.
  if (holds_a_terminal()) return false;
  raise(SIGSTOP);
  return true;
}

}  // namespace plaunch

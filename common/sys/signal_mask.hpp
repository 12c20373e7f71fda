#pragma once

#include <csignal>
#include <vector>

namespace plaunch {

/// Blocks or unblocks the signals in the calling thread, and returns them as a set.
inline sigset_t change_signal_mask(int how, const std::vector<int>& signals) {
  sigset_t set;
  sigemptyset(&set);
  for (const int signal : signals) sigaddset(&set, signal);
  pthread_sigmask(how, &set, nullptr);
  return set;
}

}  // namespace plaunch

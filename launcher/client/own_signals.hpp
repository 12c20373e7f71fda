#pragma once

#include <vector>

#include "common/sys/event_loop.hpp"

// How plaunch itself takes signals. What they mean for the ranks is Job's business.
namespace plaunch {

std::vector<int> signals_to_watch();
bool ends_the_job(int signal);
/// One of those that the loop has not come to take, or zero.
int pending_ending_signal();

/// Until there is a job Ctrl-C simply ends plaunch, but the signals that never end one must wait for it.
void hold_signals_meant_for_the_ranks();

/// Acts on a watched SIGTSTP: calls `stop_ranks`, then stops this process until SIGCONT. False, at once, on a
/// terminal with no job-control shell, where nothing could wake us.
bool stop_until_continued(const Callback& stop_ranks);

}  // namespace plaunch

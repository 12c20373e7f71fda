#pragma once

#include <functional>
#include <thread>

namespace plaunch {

/// Starts a thread that nobody joins, with a small stack and every signal blocked. Throws SystemError.
std::thread::id start_thread(std::function<void()> body);

}  // namespace plaunch

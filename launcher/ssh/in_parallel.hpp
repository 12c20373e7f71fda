#pragma once

#include <algorithm>
#include <atomic>
#include <exception>
#include <system_error>
#include <thread>
#include <vector>

namespace plaunch {

/// Calls `work` with each number below `count`, several at a time. After a failure it starts no more, and
/// throws that of the lowest number.
template <class Work>
void in_parallel(size_t count, const Work& work) {
  std::atomic<size_t> next = 0;
  std::vector<std::exception_ptr> failures(count);
  const auto serve = [&] {
    for (size_t i = next++; i < count; i = next++) {
      try {
        work(i);
      } catch (...) {
        failures[i] = std::current_exception();
        next = count;
      }
    }
  };
  // More than the cores, since the work often waits for a name server.
  const size_t width = std::min(count, std::clamp<size_t>(std::thread::hardware_concurrency(), 8, 16));
  std::vector<std::thread> threads;
  threads.reserve(width);
  try {
    while (threads.size() + 1 < width) threads.emplace_back(serve);
  } catch (const std::system_error&) {
    // Those that did start do it all.
  }
  serve();
  for (std::thread& thread : threads) thread.join();
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

}  // namespace plaunch

#include "launcher/client/stream_writer.hpp"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <utility>

namespace plaunch {
namespace {
constexpr size_t kGatheredSize = size_t{32} * 1024;
}

struct StreamWriter::Shared {
  struct Block {
    std::string bytes;
    uint64_t cost = 0;
    size_t writes = 0;
  };

  [[noreturn]] void serve(const Wakeup::Sender& sender) {
    leave_signals_to_the_loop();
    int failure = 0;
    for (std::unique_lock lock(mutex);; sender.send()) {
      changed.wait(lock, [&] { return !queue.empty(); });
      const Block block = std::move(queue.front());
      queue.pop_front();
      lock.unlock();
      const int result = failure == 0 ? write_all(fd, block.bytes) : 0;
      lock.lock();
      if (result != 0) error = failure = result;
      done.cost += block.cost;
      done.writes += block.writes;
    }
  }

  int fd = -1;
  std::mutex mutex;
  std::condition_variable changed;
  std::deque<Block> queue;
  Block done;
  int error = 0;
};

StreamWriter::StreamWriter(EventLoop& loop, int fd, Progress on_progress)
    : shared_(std::make_shared<Shared>()),
      on_progress_(std::move(on_progress)),
      wakeup_(loop, [this] { collect(); }) {
  shared_->fd = fd;
}

void StreamWriter::write(std::string bytes, uint64_t cost) {
  ++pending_;
  {
    const std::lock_guard lock(shared_->mutex);
    auto& queue = shared_->queue;
    if (!queue.empty() && queue.back().bytes.size() + bytes.size() <= kGatheredSize) {
      queue.back().bytes += bytes;
      queue.back().cost += cost;
      ++queue.back().writes;
    } else {
      queue.push_back({std::move(bytes), cost, 1});
    }
  }
  shared_->changed.notify_one();
  if (!std::exchange(has_thread_, true))
    std::thread([shared = shared_, sender = wakeup_.sender()] { shared->serve(sender); }).detach();
}

void StreamWriter::collect() {
  std::unique_lock lock(shared_->mutex);
  const Shared::Block done = std::exchange(shared_->done, {});
  const int error = std::exchange(shared_->error, 0);
  lock.unlock();
  pending_ -= done.writes;
  on_progress_(done.cost, error);
}

}  // namespace plaunch

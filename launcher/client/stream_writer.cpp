#include "launcher/client/stream_writer.hpp"
#include "common/sys/blocking.hpp"
#include "common/sys/thread.hpp"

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
    int failure = 0;
    for (std::unique_lock lock(mutex);; sender.send()) {
      changed.wait(lock, [&] { return !queue.empty(); });
      const Block block = std::move(queue.front());
      queue.pop_front();
      lock.unlock();
      const int result = failure == 0 ? write(block.bytes) : 0;
      lock.lock();
      if (result != 0) error = failure = result;
      done.cost += block.cost;
      done.writes += block.writes;
    }
  }

  int write(std::string_view bytes) const {
    std::optional<Blocking> blocking;
    if (path) blocking.emplace(*path, Blocking::Limit::mid_job);
    return write_all(fd, bytes);
  }

  int fd = -1;
  std::optional<std::string> path;
  std::mutex mutex;
  std::condition_variable changed;
  std::deque<Block> queue;
  Block done;
  int error = 0;
};

StreamWriter::StreamWriter(EventLoop& loop, int fd, std::optional<std::string> path, Progress on_progress)
    : shared_(std::make_shared<Shared>()),
      on_progress_(std::move(on_progress)),
      wakeup_(loop, [this] { collect(); }) {
  shared_->fd = fd;
  shared_->path = std::move(path);
}

void StreamWriter::write(std::string bytes, uint64_t cost) {
  if (!thread_) {
    thread_ = start_thread([shared = shared_, sender = std::make_shared<Wakeup::Sender>(wakeup_.sender())] {
      shared->serve(*sender);
    });
  }
  ++pending_.writes;
  pending_.cost += cost;
  if (was_given_up_) return wakeup_.sender().send();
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
}

void StreamWriter::give_up_on(std::thread::id stuck) {
  if (thread_ != stuck) return;
  was_given_up_ = true;
  const std::lock_guard lock(shared_->mutex);
  shared_->queue.clear();
  wakeup_.sender().send();
}

void StreamWriter::collect() {
  std::unique_lock lock(shared_->mutex);
  const Shared::Block written = std::exchange(shared_->done, {});
  const Amount done = was_given_up_ ? pending_ : Amount{written.cost, written.writes};
  const int error = std::exchange(shared_->error, 0);
  lock.unlock();
  pending_.writes -= done.writes;
  pending_.cost -= done.cost;
  on_progress_(done.cost, error);
}

}  // namespace plaunch

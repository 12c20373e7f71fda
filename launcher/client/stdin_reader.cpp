#include "launcher/client/stdin_reader.hpp"

#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>

namespace plaunch {
namespace {

constexpr size_t kBlockSize = size_t{64} * 1024;

std::string read_block() {
  std::string block(kBlockSize, '\0');
  for (;;) {
    const ssize_t size = ::read(STDIN_FILENO, block.data(), block.size());
    if (size >= 0) return block.erase(static_cast<size_t>(size));
    if (errno == EAGAIN) {
      pollfd readable{STDIN_FILENO, POLLIN, 0};
      poll(&readable, 1, -1);
    } else if (errno == EIO && tcgetpgrp(STDIN_FILENO) > 0) {
      // We are in the background, and nothing tells us when the shell brings us forward.
      std::this_thread::sleep_for(200ms);
    } else if (errno != EINTR) {
      return {};
    }
  }
}

}  // namespace

struct StdinReader::Shared {
  [[noreturn]] void serve(const Wakeup::Sender& sender) {
    // With SIGTTIN blocked, a read in the background fails instead of stopping the whole process.
    leave_signals_to_the_loop();
    for (std::unique_lock lock(mutex);; sender.send()) {
      changed.wait(lock, [&] { return wanted; });
      lock.unlock();
      std::string block = read_block();
      lock.lock();
      data = std::move(block);
      wanted = false;
      changed.notify_one();
    }
  }

  std::mutex mutex;
  std::condition_variable changed;
  bool wanted = false;
  std::optional<std::string> data;
};

StdinReader::StdinReader(EventLoop& loop)
    : shared_(std::make_shared<Shared>()),
      wakeup_(loop, [this] { deliver(); }),
      first_offset_(lseek(STDIN_FILENO, 0, SEEK_CUR)) {}

bool StdinReader::rewind() {
  struct stat input {};
  if (fstat(STDIN_FILENO, &input) != 0 || !S_ISREG(input.st_mode))
    return !std::exchange(has_delivered_, false);
  std::unique_lock lock(shared_->mutex);
  shared_->changed.wait(lock, [&] { return !shared_->wanted; });
  shared_->data.reset();
  return lseek(STDIN_FILENO, first_offset_, SEEK_SET) >= 0;
}

void StdinReader::read(std::function<void(std::string)> on_data) {
  on_data_ = std::move(on_data);
  const std::lock_guard lock(shared_->mutex);
  if (shared_->data) return wakeup_.sender().send();
  shared_->wanted = true;
  shared_->changed.notify_one();
  if (!std::exchange(has_thread_, true))
    std::thread([shared = shared_, sender = wakeup_.sender()] { shared->serve(sender); }).detach();
}

void StdinReader::deliver() {
  std::unique_lock lock(shared_->mutex);
  if (!on_data_ || !shared_->data) return;
  std::string data = *std::exchange(shared_->data, std::nullopt);
  lock.unlock();
  has_delivered_ = has_delivered_ || !data.empty();
  std::exchange(on_data_, nullptr)(std::move(data));
}

}  // namespace plaunch

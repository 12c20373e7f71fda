#include "launcher/client/stdin_reader.hpp"
#include "common/sys/blocking.hpp"
#include "common/sys/thread.hpp"
#include "launcher/client/open_file.hpp"

#include <poll.h>
#include <unistd.h>

#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>

namespace plaunch {
namespace {

constexpr size_t kBlockSize = size_t{64} * 1024;

StdinReader::Block read_block(const std::optional<std::string>& file) {
  std::optional<Blocking> blocking;
  if (file) blocking.emplace(*file, Blocking::Limit::mid_job);
  std::string block(kBlockSize, '\0');
  for (;;) {
    const ssize_t size = ::read(STDIN_FILENO, block.data(), block.size());
    if (size >= 0) return {std::move(block.erase(static_cast<size_t>(size)))};
    if (errno == EAGAIN) {
      pollfd readable{STDIN_FILENO, POLLIN, 0};
      poll(&readable, 1, -1);
    } else if (errno == EIO && tcgetpgrp(STDIN_FILENO) > 0) {
      // We are in the background, and nothing tells us when the shell brings us forward.
      std::this_thread::sleep_for(200ms);
    } else if (errno != EINTR) {
      // nohup leaves a stdin that is not open for reading, and a terminal that has hung up gives EIO.
      return {{}, errno == EBADF || (!file && (errno == EIO || errno == ENOTTY)) ? 0 : errno};
    }
  }
}

}  // namespace

struct StdinReader::Shared {
  [[noreturn]] void serve(const Wakeup::Sender& sender) {
    // With SIGTTIN blocked, a read in the background fails instead of stopping the whole process.
    for (std::unique_lock lock(mutex);; sender.send()) {
      changed.wait(lock, [&] { return wanted; });
      lock.unlock();
      Block block = read_block(file);
      lock.lock();
      data = std::move(block);
      wanted = false;
      changed.notify_one();
    }
  }

  std::mutex mutex;
  std::condition_variable changed;
  bool wanted = false;
  std::optional<Block> data;
  const std::optional<std::string> file = plain_file_at(STDIN_FILENO);
};

StdinReader::StdinReader(EventLoop& loop)
    : shared_(std::make_shared<Shared>()),
      wakeup_(loop, [this] { deliver(); }),
      first_offset_(lseek(STDIN_FILENO, 0, SEEK_CUR)) {}

bool StdinReader::rewind() {
  if (!shared_->file) return !std::exchange(has_delivered_, false);
  const Blocking blocking(*shared_->file, Blocking::Limit::mid_job);
  std::unique_lock lock(shared_->mutex);
  shared_->changed.wait(lock, [&] { return !shared_->wanted; });
  shared_->data.reset();
  return lseek(STDIN_FILENO, first_offset_, SEEK_SET) >= 0;
}

void StdinReader::read(std::function<void(Block)> on_data) {
  on_data_ = std::move(on_data);
  const std::lock_guard lock(shared_->mutex);
  if (shared_->data) return wakeup_.sender().send();
  shared_->wanted = true;
  shared_->changed.notify_one();
  if (has_thread_) return;
  start_thread([shared = shared_, sender = std::make_shared<Wakeup::Sender>(wakeup_.sender())] {
    shared->serve(*sender);
  });
  has_thread_ = true;
}

void StdinReader::deliver() {
  std::unique_lock lock(shared_->mutex);
  if (!on_data_ || !shared_->data) return;
  Block block = *std::exchange(shared_->data, std::nullopt);
  lock.unlock();
  has_delivered_ = has_delivered_ || !block.data.empty();
  std::exchange(on_data_, nullptr)(std::move(block));
}

}  // namespace plaunch

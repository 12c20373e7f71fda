#include "common/link/descriptor_link.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>

namespace plaunch {
namespace {
// Smaller writes are gathered until the current callback ends; larger ones are not worth copying.
constexpr size_t kWriteAtOnce = size_t{16} * 1024;
}  // namespace

DescriptorLink::DescriptorLink(EventLoop& loop, Descriptor input, Descriptor output)
    : input_(loop, std::move(input)), flush_timer_(loop) {
  if (output) output_.emplace(loop, std::move(output));

  input_.when_readable([this] { read(); });
}

bool DescriptorLink::read() {
  if (muted()) return false;
  std::array<char, size_t{128} * 1024> block;
  const ssize_t size = ::read(input_.fd(), block.data(), block.size());
  if (size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR)) {
    report_closed(size == 0 ? "the connection closed" : error_text(errno));
    return false;
  }
  input_.when_readable([this] { read(); });
  if (size > 0) deliver({block.data(), static_cast<size_t>(size)});
  return size > 0;
}

void DescriptorLink::write(std::string_view bytes) {
  if (unsent_.empty() && bytes.size() >= kWriteAtOnce) write_some(bytes);
  unsent_.push(bytes);
  if (!blocked_) flush_timer_.soon([this] { flush(); });
}

void DescriptorLink::write_some(std::string_view& bytes) {
  const ssize_t written = ::write(output().fd(), bytes.data(), bytes.size());
  if (written >= 0) {
    bytes.remove_prefix(static_cast<size_t>(written));
  } else if (errno != EAGAIN && errno != EINTR) {
    // If the peer is gone, its last words may still be unread, and the reading side reports the end.
    if (errno != EPIPE && errno != ECONNRESET) write_error_ = errno;
    bytes = {};
  }
}

void DescriptorLink::hang_up() { shutdown(input_.fd(), SHUT_RDWR); }

void DescriptorLink::flush_within(Millis limit) {
  const Instant deadline = Clock::now() + limit;
  for (flush(); blocked_ && write_error_ == 0 && Clock::now() < deadline; flush()) {
    pollfd writable{output().fd(), POLLOUT, 0};
    poll(&writable, 1, 100);
  }
}

void DescriptorLink::flush() {
  std::string_view rest = unsent_.view();
  if (!rest.empty()) write_some(rest);
  unsent_.pop(unsent_.size() - rest.size());
  if (write_error_ != 0) return report_closed("cannot write: " + error_text(write_error_));
  blocked_ = !unsent_.empty();
  if (blocked_) {
    output().when_writable([this] { flush(); });
  } else {
    report_drained();
  }
}

}  // namespace plaunch

#include "common/wire/framing.hpp"

#include <cstring>
#include <utility>

#include "common/values/error.hpp"

namespace plaunch::wire {
namespace {

constexpr size_t kKeptCapacity = size_t{2} << 20;

void check_size(size_t size) {
  if (size > kMaxFrameSize) {
    throw Error(
        formatted("a message of {} is above the limit of {}", size_text(size), size_text(kMaxFrameSize)));
  }
}

}  // namespace

void set_frame_length(std::string& frame) {
  const size_t size = frame.size() - sizeof(FrameLength);
  check_size(size);
  const auto length = static_cast<FrameLength>(size);
  std::memcpy(frame.data(), &length, sizeof length);
}

void FrameReader::feed(std::string_view bytes) {
  buffer_.erase(0, std::exchange(consumed_, 0));
  // Hundreds of links must not each keep the room that one long message needed.
  if (buffer_.capacity() > kKeptCapacity && buffer_.size() < buffer_.capacity() / 8) buffer_.shrink_to_fit();
  buffer_ += bytes;
}

std::optional<std::string_view> FrameReader::next_body() {
  const std::string_view rest = std::string_view(buffer_).substr(consumed_);
  FrameLength length = 0;
  if (rest.size() < sizeof length) return std::nullopt;
  std::memcpy(&length, rest.data(), sizeof length);
  check_size(length);
  if (rest.size() - sizeof length < length) return std::nullopt;
  consumed_ += sizeof length + length;
  return rest.substr(sizeof length, length);
}

}  // namespace plaunch::wire

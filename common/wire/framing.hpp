#pragma once

// A frame is a 32-bit length, then a type byte and the message's fields.

#include "common/wire/message.hpp"

namespace plaunch::wire {

constexpr size_t kMaxFrameSize = size_t{1} << 30;

void append_frame(std::string& out, const Message& message);
std::string to_frame(const Message& message);

/// Turns a byte stream, cut anywhere, back into messages.
class FrameReader {
 public:
  void feed(std::string_view bytes);
  /// The next whole message. Throws Error when the stream is not made of frames.
  std::optional<Message> next();

 private:
  std::string buffer_;
  size_t consumed_ = 0;
};

}  // namespace plaunch::wire

#pragma once

// A frame is a 32-bit length, then one message.

#include <optional>

#include "common/values/text.hpp"

namespace plaunch::wire {

using FrameLength = uint32_t;
constexpr size_t kMaxFrameSize = size_t{1} << 30;

/// True for the messages of a protocol whose two ends may be different builds.
template <class Message>
constexpr bool kIsVersioned = false;

/// Defined in codec.hpp, and instantiated once for each direction of each protocol. Both throw Error.
template <class Message>
struct Frames {
  static std::string encode(const Message& message);
  static Message decode(std::string_view body);
};

template <class Message>
std::string to_frame(const Message& message) {
  return Frames<Message>::encode(message);
}

/// Fills in the first bytes of a frame. Throws Error if it is too long.
void set_frame_length(std::string& frame);

/// Turns a byte stream, cut anywhere, back into messages. It throws Error when that is not made of frames.
class FrameReader {
 public:
  void feed(std::string_view bytes);
  /// Valid until the next `feed`.
  std::optional<std::string_view> next_body();

  template <class Message>
  std::optional<Message> next() {
    const auto body = next_body();
    return body ? std::optional(Frames<Message>::decode(*body)) : std::nullopt;
  }

 private:
  std::string buffer_;
  size_t consumed_ = 0;
};

}  // namespace plaunch::wire

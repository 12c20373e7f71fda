#include "common/wire/framing.hpp"

#include <array>
#include <utility>

#include "common/wire/codec.hpp"
#include "common/wire/packing.hpp"

namespace plaunch::wire {
namespace {

using Length = uint32_t;

template <size_t Type>
Message decode_as(Decoder& decoder) {
  Message message(std::in_place_index<Type>);
  decoder.all(std::get<Type>(message));
  return message;
}

template <size_t... Types>
constexpr auto decoders_for(std::index_sequence<Types...> /*types*/) {
  return std::array{&decode_as<Types>...};
}

Message decode(std::string_view body) {
  static constexpr auto kDecoders = decoders_for(std::make_index_sequence<std::variant_size_v<Message>>());
  Decoder decoder(body);
  uint8_t type = 0;
  decoder.all(type);
  if (type >= kDecoders.size()) throw Error(formatted("a message has the unknown type {}", type));
  Message message = kDecoders[type](decoder);
  if (!decoder.at_end()) throw Error("a message is longer than its fields");
  if (const auto* packed = std::get_if<PackedOutput>(&message)) return unpack(*packed);
  return message;
}

void check_size(size_t size) {
  if (size > kMaxFrameSize) {
    throw Error(
        formatted("a message of {} is above the limit of {}", size_text(size), size_text(kMaxFrameSize)));
  }
}

}  // namespace

void append_frame(std::string& out, const Message& message) {
  const size_t start = out.size();
  Encoder encoder(out);
  encoder.all(Length{0}, static_cast<uint8_t>(message.index()));
  std::visit([&](const auto& fields) { encoder.all(fields); }, message);
  const size_t size = out.size() - start - sizeof(Length);
  check_size(size);
  const auto length = static_cast<Length>(size);
  std::memcpy(&out[start], &length, sizeof length);
}

std::string to_frame(const Message& message) {
  std::string frame;
  append_frame(frame, message);
  return frame;
}

void FrameReader::feed(std::string_view bytes) {
  buffer_.erase(0, std::exchange(consumed_, 0));
  buffer_ += bytes;
}

std::optional<Message> FrameReader::next() {
  const std::string_view rest = std::string_view(buffer_).substr(consumed_);
  Length length = 0;
  if (rest.size() < sizeof length) return std::nullopt;
  std::memcpy(&length, rest.data(), sizeof length);
  check_size(length);
  if (rest.size() - sizeof length < length) return std::nullopt;
  consumed_ += sizeof length + length;
  return decode(rest.substr(sizeof length, length));
}

}  // namespace plaunch::wire

#pragma once

// Little-endian encoding of plain structs. A struct's members, in order, are its wire format.
//
// In a versioned protocol each struct starts with its count of members, and leaves out the last ones that
// have their defaults. So members can be added at the end: an older reader never sees one that is not used,
// and refuses one that is.
//
// Only the file that instantiates Frames for a protocol includes this one.

#include <bit>
#include <boost/pfr/core.hpp>
#include <chrono>
#include <cstring>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <variant>
#include <vector>

#include "common/values/error.hpp"
#include "common/wire/framing.hpp"

namespace plaunch::wire {

static_assert(std::endian::native == std::endian::little, "the codec copies integers as they lie in memory");

template <bool IsVersioned>
class Encoder {
 public:
  explicit Encoder(std::string& out) : out_(out) {}

  template <class T>
  void put(const T& value) {
    if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      out_.append(reinterpret_cast<const char*>(&value), sizeof value);
    } else if constexpr (IsVersioned) {
      put_counted(value, std::make_index_sequence<boost::pfr::tuple_size_v<T>>());
    } else {
      boost::pfr::for_each_field(value, [&](const auto& member) { put(member); });
    }
  }
  template <class Rep, class Period>
  void put(const std::chrono::duration<Rep, Period>& span) {
    put(static_cast<int64_t>(span.count()));
  }
  void put(const std::string& text) {
    put(static_cast<uint32_t>(text.size()));
    // With room for the members that follow, which would otherwise move a long text once more.
    out_.reserve(out_.size() + text.size() + 64);
    out_ += text;
  }
  template <class T>
  void put(const std::vector<T>& items) {
    put(static_cast<uint32_t>(items.size()));
    for (const T& item : items) put(item);
  }
  template <class Key, class Value, class Order>
  void put(const std::map<Key, Value, Order>& entries) {
    put(static_cast<uint32_t>(entries.size()));
    for (const auto& [key, value] : entries) {
      put(key);
      put(value);
    }
  }
  template <class T>
  void put(const std::optional<T>& value) {
    put(value.has_value());
    if (value) put(*value);
  }
  template <class T>
  void put(const std::shared_ptr<const T>& value) {
    put(value != nullptr);
    if (value) put(*value);
  }
  template <class... Types>
  void put(const std::variant<Types...>& value) {
    put(static_cast<uint8_t>(value.index()));
    std::visit([&](const auto& alternative) { put(alternative); }, value);
  }

 private:
  template <class Struct, size_t... Positions>
  void put_counted([[maybe_unused]] const Struct& value, std::index_sequence<Positions...> /*positions*/) {
    [[maybe_unused]] static const Struct defaults{};
    const size_t count_at = out_.size();
    size_t needed = count_at + 1;
    out_ += '\0';
    [[maybe_unused]] const auto put_member = [&](const auto& member, const auto& usual, size_t position) {
      const size_t start = out_.size();
      put(usual);
      const size_t middle = out_.size();
      const std::string usual_bytes = out_.substr(start, middle - start);
      out_.resize(start);
      put(member);
      if (std::string_view(out_).substr(start) == usual_bytes) return;
      needed = out_.size();
      out_[count_at] = static_cast<char>(position + 1);
    };
    (put_member(boost::pfr::get<Positions>(value), boost::pfr::get<Positions>(defaults), Positions), ...);
    out_.resize(needed);
  }

  std::string& out_;
};

/// Throws Error on short input. It never allocates by a claimed length, only for what has arrived.
template <bool IsVersioned>
class Decoder {
 public:
  explicit Decoder(std::string_view in) : in_(in) {}

  bool at_end() const { return in_.empty(); }

  template <class T>
  void get(T& value) {
    if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      std::memcpy(&value, take(sizeof value).data(), sizeof value);
    } else {
      size_t left = IsVersioned ? next<uint8_t>() : boost::pfr::tuple_size_v<T>;
      if (left > boost::pfr::tuple_size_v<T>) throw Error("a message uses a part of a newer version");
      // What was left out has the default of its own struct, whatever that struct's owner put there.
      if (left < boost::pfr::tuple_size_v<T>) value = T{};
      boost::pfr::for_each_field(value, [&](auto& member) {
        if (left == 0) return;
        --left;
        get(member);
      });
    }
  }
  void get(bool& flag) { flag = next<uint8_t>() != 0; }
  template <class Rep, class Period>
  void get(std::chrono::duration<Rep, Period>& span) {
    span = std::chrono::duration<Rep, Period>(next<int64_t>());
  }
  void get(std::string& text) { text = take(next<uint32_t>()); }
  template <class T>
  void get(std::vector<T>& items) {
    items.clear();
    for (auto left = next<uint32_t>(); left > 0; --left) get(items.emplace_back());
  }
  template <class Key, class Value, class Order>
  void get(std::map<Key, Value, Order>& entries) {
    entries.clear();
    for (auto left = next<uint32_t>(); left > 0; --left) get(entries[next<Key>()]);
  }
  template <class T>
  void get(std::optional<T>& value) {
    value.reset();
    if (next<bool>()) value = next<T>();
  }
  template <class T>
  void get(std::shared_ptr<const T>& value) {
    value = next<bool>() ? std::make_shared<const T>(next<T>()) : nullptr;
  }
  template <class... Types>
  void get(std::variant<Types...>& value) {
    const auto type = next<uint8_t>();
    size_t position = 0;
    if (!((position++ == type && (get(value.template emplace<Types>()), true)) || ...))
      throw Error(formatted("a message has the unknown type {}", type));
  }

 private:
  std::string_view take(size_t size) {
    if (size > in_.size()) throw Error("a message is cut short");
    const std::string_view taken = in_.substr(0, size);
    in_.remove_prefix(size);
    return taken;
  }
  template <class T>
  T next() {
    T value{};
    get(value);
    return value;
  }

  std::string_view in_;
};

template <class Message>
std::string Frames<Message>::encode(const Message& message) {
  std::string frame(sizeof(FrameLength), '\0');
  Encoder<kIsVersioned<Message>>(frame).put(message);
  set_frame_length(frame);
  return frame;
}

template <class Message>
Message Frames<Message>::decode(std::string_view body) {
  Decoder<kIsVersioned<Message>> decoder(body);
  Message message;
  decoder.get(message);
  if (!decoder.at_end()) throw Error("a message is longer than its fields");
  return message;
}

}  // namespace plaunch::wire

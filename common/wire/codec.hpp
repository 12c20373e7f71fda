#pragma once

// Little-endian encoding of plain structs. A struct's members, in order, are its wire format.

#include <bit>
#include <chrono>
#include <cstring>
#include <map>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "common/values/error.hpp"

namespace plaunch::wire {

static_assert(std::endian::native == std::endian::little, "the codec copies integers as they lie in memory");

namespace detail {

struct AnyMember {
  template <class T>
  operator T() const&&;  // NOLINT(google-explicit-constructor): only ever used unevaluated
};

template <class Struct, class... Members>
constexpr size_t member_count() {
  if constexpr (requires { Struct{Members{}..., AnyMember{}}; }) {
    return member_count<Struct, Members..., AnyMember>();
  } else {
    return sizeof...(Members);
  }
}

template <class Struct, class Visitor>
void visit_members(Struct& object, Visitor& visit) {
  constexpr size_t kCount = member_count<std::remove_const_t<Struct>>();
  static_assert(kCount <= 16, "add a line below");
  // clang-format off
#define PLAUNCH_MEMBERS(count, ...) \
  if constexpr (kCount == (count)) { auto& [__VA_ARGS__] = object; visit.all(__VA_ARGS__); }
  PLAUNCH_MEMBERS(1, a)
  PLAUNCH_MEMBERS(2, a, b)
  PLAUNCH_MEMBERS(3, a, b, c)
  PLAUNCH_MEMBERS(4, a, b, c, d)
  PLAUNCH_MEMBERS(5, a, b, c, d, e)
  PLAUNCH_MEMBERS(6, a, b, c, d, e, f)
  PLAUNCH_MEMBERS(7, a, b, c, d, e, f, g)
  PLAUNCH_MEMBERS(8, a, b, c, d, e, f, g, h)
  PLAUNCH_MEMBERS(9, a, b, c, d, e, f, g, h, i)
  PLAUNCH_MEMBERS(10, a, b, c, d, e, f, g, h, i, j)
  PLAUNCH_MEMBERS(11, a, b, c, d, e, f, g, h, i, j, k)
  PLAUNCH_MEMBERS(12, a, b, c, d, e, f, g, h, i, j, k, l)
  PLAUNCH_MEMBERS(13, a, b, c, d, e, f, g, h, i, j, k, l, m)
  PLAUNCH_MEMBERS(14, a, b, c, d, e, f, g, h, i, j, k, l, m, n)
  PLAUNCH_MEMBERS(15, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o)
  PLAUNCH_MEMBERS(16, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p)
#undef PLAUNCH_MEMBERS
  // clang-format on
}

}  // namespace detail

class Encoder {
 public:
  explicit Encoder(std::string& out) : out_(out) {}

  template <class... Values>
  void all(const Values&... values) {
    (put(values), ...);
  }

 private:
  template <class T>
  void put(const T& value) {
    if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      out_.append(reinterpret_cast<const char*>(&value), sizeof value);
    } else {
      detail::visit_members(value, *this);
    }
  }
  template <class Rep, class Period>
  void put(const std::chrono::duration<Rep, Period>& span) {
    put(static_cast<int64_t>(span.count()));
  }
  void put(const std::string& text) {
    put(static_cast<uint32_t>(text.size()));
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
    for (const auto& entry : entries) all(entry.first, entry.second);
  }

  std::string& out_;
};

/// Throws Error on short input. It never allocates by a claimed length, only for what has arrived.
class Decoder {
 public:
  explicit Decoder(std::string_view in) : in_(in) {}

  template <class... Values>
  void all(Values&... values) {
    (get(values), ...);
  }
  bool at_end() const { return in_.empty(); }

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
  template <class T>
  void get(T& value) {
    if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      std::memcpy(&value, take(sizeof value).data(), sizeof value);
    } else {
      detail::visit_members(value, *this);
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
    for (auto left = next<uint32_t>(); left > 0; --left) get(items.emplace_back());
  }
  template <class Key, class Value, class Order>
  void get(std::map<Key, Value, Order>& entries) {
    for (auto left = next<uint32_t>(); left > 0; --left) get(entries[next<Key>()]);
  }

  std::string_view in_;
};

}  // namespace plaunch::wire

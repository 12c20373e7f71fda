#pragma once

#include <fmt/core.h>

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/values/time.hpp"

namespace plaunch {

using Strings = std::vector<std::string>;

// fmt has no static archive, so its header-only body is compiled once, behind this function.
std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments);

template <class... Args>
std::string formatted(fmt::format_string<Args...> pattern, Args&&... args) {
  return format_arguments(pattern, fmt::make_format_args(args...));
}

std::string_view trimmed(std::string_view text);
std::string lowered(std::string_view text);
bool contains(std::string_view text, std::string_view part);

/// Keeps empty pieces; the pieces point into `text`.
std::vector<std::string_view> split(std::string_view text, char separator);
/// The runs of non-blank characters; they point into `text`.
std::vector<std::string_view> words(std::string_view text);
/// Whether `word` is in a list that single blanks separate.
bool has_word(std::string_view list, std::string_view word);
std::string joined(const Strings& pieces, std::string_view separator);
std::string replaced(std::string_view text, std::string_view from, std::string_view to);
/// Adds `more` to `tail`, and keeps only the last `limit` bytes.
void append_to_tail(std::string& tail, std::string_view more, size_t limit);
/// The last line that is not blank, or nothing.
std::string_view last_line(std::string_view text);
/// What follows `key` on the first line that starts with it, as in the kernel's "key: value" files.
std::optional<std::string_view> value_after(std::string_view text, std::string_view key);

/// The whole of `text` as a number, or nothing.
template <class Number>
std::optional<Number> to_number(std::string_view text, int base = 10) {
  Number value{};
  const char* end = text.data() + text.size();
  const auto parsed = std::from_chars(text.data(), end, value, base);
  if (parsed.ec != std::errc{} || parsed.ptr != end) return std::nullopt;
  return value;
}

/// With \xNN for every byte that a terminal would act on, or that is not UTF-8. Newlines and tabs stay.
std::string escaped(std::string_view text);

/// "1 rank", "2 ranks".
std::string counted(uint64_t count, std::string_view noun);
/// "512M", "1.5G".
std::string size_text(uint64_t bytes);
/// "30 s", "0.5 s".
std::string duration_text(Clock::duration span);
/// "0-3,7" for the numbers in any order.
std::string ranges_text(std::vector<uint32_t> numbers);
/// "SIGSEGV".
std::string signal_name(int signal);

}  // namespace plaunch

#pragma once

// The values that users write, in options and in hostfiles. Each parser throws an Error that quotes the
// text and shows the right form; the caller adds where it stood.

#include "common/values/error.hpp"
#include "common/values/text.hpp"

namespace plaunch {

constexpr uint32_t kMostHosts = 1'000'000;
constexpr uint32_t kMostRanks = 16'000'000;
constexpr uint32_t kMostGpus = 4096;

uint32_t parse_count(std::string_view text, uint32_t least, uint32_t most = kMostRanks);
/// "30", "500ms", "5m", "2h".
Millis parse_duration(std::string_view text);
/// "512M", "16GB", "1.6Ti"; all are powers of 1024.
uint64_t parse_size(std::string_view text);
bool parse_flag(std::string_view text);
/// Splits at blanks, with a shell's quotes and backslashes but none of its expansions.
Strings parse_words(std::string_view text);

/// The candidate that `word` is most likely a misspelling of, if any is close.
std::optional<std::string> closest_word(std::string_view word, const Strings& candidates);
/// The text in quotes, shortened and with control characters made visible.
std::string quoted_text(std::string_view text);

/// Runs `parse`, putting `place` before the message of any Error.
template <class Parse>
auto at_place(std::string_view place, const Parse& parse) {
  try {
    return parse();
  } catch (const Error& error) {
    throw Error(formatted("{}: {}", place, error.what()), error.status());
  }
}

}  // namespace plaunch

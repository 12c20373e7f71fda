#pragma once

#include <algorithm>
#include <string_view>

/// A valid range of a million hosts takes the fuzzer seconds and teaches it nothing. One with ten digits
/// or more is still tried, since it must be refused.
inline bool would_be_slow(std::string_view text) {
  size_t digits = 0;
  size_t weight = 0;
  bool after_dash = false;
  for (const char c : text) {
    if (c >= '0' && c <= '9') {
      digits += c != '0' || digits > 0 ? 1 : 0;
    } else if (c != '\0') {
      weight += after_dash && digits < 10 ? digits : 0;
      digits = 0;
      after_dash = c == '-';
    }
  }
  return weight > 3 && text.find('[') != std::string_view::npos;
}

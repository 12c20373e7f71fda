#pragma once

#include "common/values/text.hpp"

namespace plaunch {

/// Splits "a,n[1,3]" at the commas outside brackets.
std::vector<std::string_view> split_host_list(std::string_view list);

/// Expands "r[0-1]n[01-03,7]". Throws Error, before doing the work if there would be too many.
Strings expand_host_pattern(std::string_view pattern);

/// A few bytes of ranges can stand for more work than any cluster needs, even where they name the same hosts
/// again and again. This counts them before they are expanded.
class RangeBudget {
 public:
  /// `list` is as "a,n[1-8]:2". What is malformed is left for its parser to refuse. Throws Error.
  void spend(std::string_view list);

 private:
  uint64_t names_ = 0;
};

/// "n[1-3,7],gpu01" for those names, shortened if it is still long.
std::string fold_host_names(const Strings& names, size_t most_families = 64);

/// "n1" is "n1.cluster.example", but two different full names are never the same.
bool is_same_or_short_name(std::string_view a, std::string_view b);

}  // namespace plaunch

#pragma once

#include "launcher/cli/options.hpp"

namespace plaunch {

using WallTime = std::chrono::system_clock::time_point;

/// Whose output a tag or a file's name is for.
struct Speaker {
  Rank rank = 0;
  Stream stream = Stream::out;
  std::string_view host;
  WallTime time;
  size_t digits = 1;  // of the number of ranks
};

/// Fills in %r the rank, %R the same with leading zeros, %h the host, %s the stream, %g Hydra's process
/// group, and the time as Hydra (%t), Open MPI (%c) or plaunch (%i) writes it.
std::string expand_pattern(std::string_view pattern, const Speaker& speaker);

/// The pattern for the start of each line; empty if there are no tags.
std::string tag_pattern_of(const OutputOptions& options);

/// Each line as an element, as under Open MPI's --xml.
std::string as_xml(std::string_view data, const Speaker& speaker);

}  // namespace plaunch

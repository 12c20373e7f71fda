#pragma once

#include <array>
#include <set>

#include "launcher/cli/options.hpp"
#include "launcher/client/console.hpp"

namespace plaunch {

/// Sends the ranks' output to the console with the tags that were asked for, and to their own files.
class RankOutput {
 public:
  /// Makes the files, or with `is_restart` adds to them. Throws Error.
  RankOutput(Console& console, const OutputOptions& options, uint32_t ranks, bool is_restart);

  /// Returns the message for a file that could not be written.
  std::optional<std::string> write(wire::Output output, const std::string& host);

 private:
  using Source = std::pair<Rank, Stream>;

  std::string path_of(Source source) const;
  std::optional<std::string> save(const wire::Output& output);
  std::string with_tags(const wire::Output& output, const std::string& host);

  Console& console_;
  const OutputOptions& options_;
  std::map<Source, Descriptor> open_files_;
  std::array<std::optional<Source>, 2> unfinished_;  // whose line each destination is in the middle of
  std::set<Source> after_return_;                    // whose last byte was \r, so that a \n needs no tag
};

}  // namespace plaunch

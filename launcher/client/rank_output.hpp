#pragma once

#include <array>
#include <set>

#include "launcher/cli/options.hpp"
#include "launcher/client/console.hpp"
#include "launcher/client/folded_output.hpp"
#include "launcher/client/tags.hpp"

namespace plaunch {

/// Shows the ranks' output on the console: those that were asked for, with their tags or folded.
class RankOutput {
 public:
  RankOutput(Console& console, const OutputOptions& options, std::optional<Rank> terminal_rank = {})
      : console_(console),
        options_(options),
        tag_pattern_(tag_pattern_of(options)),
        terminal_rank_(terminal_rank) {}

  /// The console's listener is told `cost` once it is written, held or left out.
  void write(wire::Output output, std::string_view host, WallTime time, uint64_t cost);
  /// Prints what was held for folding.
  void finish();

 private:
  using Source = std::pair<Rank, Stream>;

  std::string with_tags(const wire::Output& output, std::string_view host, WallTime time);

  Console& console_;
  const OutputOptions& options_;
  std::string tag_pattern_;
  std::optional<Rank> terminal_rank_;
  bool is_in_xml_ = false;
  bool has_finished_ = false;
  FoldedOutput folded_;
  std::array<std::optional<Source>, 2> unfinished_;  // whose line each destination is in the middle of
  std::set<Source> after_return_;                    // whose last byte was \r, so that a \n needs no tag
};

}  // namespace plaunch

#pragma once

#include <map>
#include <set>

#include "launcher/client/inputs.hpp"
#include "launcher/client/open_file.hpp"
#include "launcher/client/tags.hpp"

namespace plaunch {

/// Files that are named by a pattern, and made when a rank first writes to them. Several ranks may share one.
/// It blocks, and throws Error.
class PatternFiles {
 public:
  PatternFiles(const OutputOptions& options, const Inputs& inputs) : options_(options), inputs_(inputs) {}

  /// Finds what it can of a path that will not do, before any rank starts.
  void check();
  void write(std::string_view text, const Speaker& speaker);
  void close();

 private:
  OpenFile& file_at(const std::string& path);

  const OutputOptions& options_;
  const Inputs& inputs_;
  std::set<std::string> made_;
  std::map<std::string, OpenFile> open_;
};

}  // namespace plaunch

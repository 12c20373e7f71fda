#pragma once

#include <sys/types.h>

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

  /// Before any rank starts, as far as the paths are known: checks them, and empties an earlier run's files.
  void prepare(uint32_t ranks, size_t digits);
  void write(std::string_view text, const Speaker& speaker);
  void close();

 private:
  OpenFile& file_at(const std::string& path);

  const OutputOptions& options_;
  const Inputs& inputs_;
  std::set<std::string> paths_;
  std::set<std::pair<dev_t, ino_t>> emptied_;  // two paths may name one file
  std::map<std::string, OpenFile> open_;
};

}  // namespace plaunch

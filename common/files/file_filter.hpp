#pragma once

#include "common/values/text.hpp"

namespace plaunch {

/// Which paths within a folder are copied. Patterns are the shell's, and ** stands for any folders.
class FileFilter {
 public:
  enum class Verdict : uint8_t {
    leave,
    search,          // if it is a folder, something in it may match
    search_through,  // the same, even if it is a link to one
    take,            // with all that is in it
  };

  /// Only what matches from the top of the folder.
  static FileFilter matching(const Strings& patterns);
  /// All but what matches. A pattern with no slash in it matches a name at any depth, one that ends in a
  /// slash matches only folders, and * also matches a leading dot.
  static FileFilter without(const Strings& patterns);
  /// A pattern for just this path.
  static std::string literal(std::string_view path);

  /// For a path that is not within one that was taken.
  Verdict judge(std::string_view path) const;
  bool excludes(std::string_view path, bool is_folder) const;

 private:
  struct Pattern {
    Strings parts;
    bool is_for_folders = false;
  };

  std::vector<Pattern> included_;  // empty: all
  std::vector<Pattern> excluded_;
};

}  // namespace plaunch

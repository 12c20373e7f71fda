#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>

#include "launcher/cli/options.hpp"

namespace plaunch {

/// The files that a run reads or executes, which none of its output options may spoil.
class Inputs {
 public:
  static constexpr const char* kJobLog = "the job log";

  Inputs(const Options& options, const Environment& environment);

  /// Why `path` must be left alone, if it must. One that starts with `own_mark` is an earlier run's output,
  /// and may be named among the program's arguments. It blocks.
  std::optional<std::string> why_precious(const std::string& path, std::string_view own_mark = {}) const;
  /// Throws Error for such a path.
  void guard(std::string_view option, const std::string& path, std::string_view own_mark = {}) const;

 private:
  struct Input {
    std::string path;
    std::string role;
    bool is_only_named = false;
  };

  using FileId = std::pair<dev_t, ino_t>;

  std::vector<Input> inputs_;
  mutable std::optional<std::map<FileId, Input>> by_file_;  // looked up when first needed
};

/// Whether it is a plain file that starts so.
bool file_starts_with(const std::string& path, std::string_view mark);

}  // namespace plaunch

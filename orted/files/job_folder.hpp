#pragma once

#include "common/sys/descriptor.hpp"
#include "common/wire/job_messages.hpp"

namespace plaunch {

/// A job's private temporary folder on this host, made when first needed and removed with the job. It blocks.
class JobFolder {
 public:
  explicit JobFolder(std::string name) : name_(std::move(name)) {}
  JobFolder(const JobFolder&) = delete;

  /// Makes the subfolder if need be. Throws Error.
  std::string subfolder(std::string_view name);
  /// The subfolder for preloaded files. Throws Error.
  const std::string& make_stage();
  /// Adds to a preloaded file. Throws Error.
  void stage(const wire::FilePiece& piece);
  void remove();
  /// Where the preloaded files are; empty if there are none.
  const std::string& stage_path() const { return stage_path_; }

  /// For the guardian, which knows how the names start but not where the daemon put them.
  static void remove_leftovers(const std::string& prefix);

 private:
  std::string name_;
  std::string path_;
  std::string stage_path_;
};

}  // namespace plaunch

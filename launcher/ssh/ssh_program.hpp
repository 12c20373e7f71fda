#pragma once

#include <mutex>

#include "common/sys/process.hpp"
#include "launcher/ssh/ssh_config_outline.hpp"
#include "launcher/ssh/ssh_settings.hpp"

namespace plaunch {

/// The user's ssh, to which questions are put with -G. Where none is installed, its defaults are assumed.
class SshProgram {
 public:
  struct Answer {
    SshSettings settings;
    Strings files_read;
    bool tells_files = false;
  };

  /// Throws Error.
  explicit SshProgram(const SpawnOptions& options);

  /// About the route's host, as it was written. Several threads may ask at once. Throws Error.
  Answer ask(const Route& route) const;
  /// The text of the files behind an answer, or nothing if we cannot be sure to see what ssh saw.
  static std::optional<std::vector<SshConfigFile>> configuration_of(const Answer& answer);
  /// What ssh may take for ~.
  Strings homes() const;

 private:
  Captured run(Strings arguments) const;
  Answer ask_with(const Route& route, const Strings& overrides) const;
  std::string bare_dump() const;

  Strings arguments_;
  Millis limit_;
  SshContext here_;
  std::optional<ProcessSpec> program_;
  mutable std::mutex mutex_;
  mutable std::optional<std::string> bare_dump_;
};

}  // namespace plaunch

#pragma once

#include <atomic>
#include <optional>

#include "launcher/client/inputs.hpp"
#include "launcher/client/open_file.hpp"
#include "launcher/client/report.hpp"

namespace plaunch {

/// Where --report goes.
class ReportFile {
 public:
  /// Empties the file now, so that a long job does not end in a report that cannot be written, and an older
  /// one cannot pass for this run's. Throws Error.
  ReportFile(std::string path, const Inputs& inputs);

  /// Set if it is one of plaunch's own streams, where the report must take its turn.
  std::optional<Stream> stream() const { return stream_; }
  /// Only the first call writes, from whichever thread. Throws Error.
  void write(const ReportFacts& facts);

 private:
  std::string path_;
  std::optional<Stream> stream_;
  std::optional<OpenFile> pipe_;
  std::atomic<bool> is_written_ = false;
};

/// After a usage error the name may be a slip, so only an older report or an empty file is replaced.
void report_usage_error(const std::string& path, bool may_create, const Error& error);

}  // namespace plaunch

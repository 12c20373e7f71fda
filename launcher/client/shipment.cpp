#include "launcher/client/shipment.hpp"

#include <unistd.h>

#include <filesystem>

#include "common/sys/account.hpp"
#include "common/sys/blocking.hpp"
#include "common/sys/crypto.hpp"
#include "common/sys/descriptor.hpp"
#include "common/sys/folders.hpp"
#include "launcher/client/open_file.hpp"

namespace plaunch {
namespace {

namespace fs = std::filesystem;

// With the hash, the name still fits in a folder's entry.
constexpr size_t kLongestName = 200;

}  // namespace

std::optional<Shipment> describe_shipment(const Options& job, const Environment& environment) {
  const FileOptions& options = job.files;
  if (options.shipped.empty()) return std::nullopt;
  const Blocking blocking(options.shipped);
  std::error_code error;
  const fs::path folder = fs::canonical(options.shipped, error);
  if (error) throw Error(formatted("cannot ship {}: {}", options.shipped, error_text(error.value())));
  if (!is_folder(folder))
    throw Error(formatted("cannot ship {}: it is not a folder; use --preload for a file", options.shipped));

  Strings excluded{".git"};
  const std::string whole = folder.native() + "/";
  for (const std::string& pattern : options.not_shipped)
    excluded.push_back(pattern.substr(pattern.starts_with(whole) ? whole.size() - 1 : 0));
  // What plaunch itself writes keeps changing, and would keep the next job out of the folder.
  for (const std::string& path :
       {options.collect_to, value_of(environment, "HOME") + "/.plaunch", job.job_log, job.log_file,
        job.look.report, job.output.folder, plain_file_at(STDOUT_FILENO).value_or(""),
        plain_file_at(STDERR_FILENO).value_or("")}) {
    if (path.empty()) continue;
    const Blocking looking(path);
    const fs::path within = fs::weakly_canonical(fs::absolute(path, error), error).lexically_relative(folder);
    if (!error && !within.empty() && within != "." && *within.begin() != "..")
      excluded.push_back(FileFilter::literal(within.native()));
  }
  const std::string hash = to_hex(sha256(formatted("{}:{}", own_host_name(), folder.native())).substr(0, 6));
  return Shipment{folder, formatted("{}-{}", folder.filename().native().substr(0, kLongestName), hash),
                  FileFilter::without(excluded),
                  std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count()};
}

}  // namespace plaunch

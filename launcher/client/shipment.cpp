#include "launcher/client/shipment.hpp"

#include <filesystem>

#include "common/sys/account.hpp"
#include "common/sys/blocking.hpp"
#include "common/sys/crypto.hpp"
#include "common/sys/descriptor.hpp"
#include "common/sys/folders.hpp"

namespace plaunch {
namespace {

namespace fs = std::filesystem;

// With the hash, the name still fits in a folder's entry.
constexpr size_t kLongestName = 200;

}  // namespace

std::optional<Shipment> describe_shipment(const FileOptions& options, const Environment& environment) {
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
  // The copy on this machine must not be shipped in its turn.
  for (const std::string& path : {options.collect_to, value_of(environment, "HOME") + "/.plaunch"}) {
    const Blocking looking(path);
    const fs::path within = fs::weakly_canonical(fs::absolute(path, error), error).lexically_relative(folder);
    if (!error && !within.empty() && within != "." && *within.begin() != "..")
      excluded.push_back(FileFilter::literal(within.native()));
  }
  const std::string hash = to_hex(sha256(formatted("{}:{}", own_host_name(), folder.native())).substr(0, 6));
  return Shipment{folder, formatted("{}-{}", folder.filename().native().substr(0, kLongestName), hash),
                  FileFilter::without(excluded)};
}

}  // namespace plaunch

#include "launcher/client/kept_tree.hpp"

#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/sys/account.hpp"
#include "common/sys/crypto.hpp"
#include "common/sys/descriptor.hpp"
#include "common/values/environment.hpp"
#include "common/values/error.hpp"
#include "common/wire/framing.hpp"
#include "common/wire/greeting.hpp"

namespace plaunch {
namespace {

/// Equal for two launches that would build the same tree.
std::string tree_identity(wire::Setup setup, std::string_view allocation_id) {
  setup.options.report_steps = false;
  // Keys that the first launch learned must not make the second look different; a revocation must.
  for (Route& route : setup.share) {
    const bool learns = route.profile < setup.options.profiles.size() &&
                        setup.options.profiles[route.profile].policy != HostKeyPolicy::strict;
    if (learns)
      std::erase_if(route.keys, [](const KnownKey& key) { return key.trust != KnownKey::Trust::revoked; });
  }
  struct stat daemon {};
  stat(setup.options.installed_daemon.c_str(), &daemon);
  // The head daemon keeps the CPUs, niceness and hard limits of the plaunch that started it.
  std::string inherited = std::to_string(getpriority(PRIO_PROCESS, 0));
  for (int resource = 0; resource < RLIMIT_NLIMITS; ++resource) {
    rlimit limit{};
    if (getrlimit(resource, &limit) == 0) inherited += formatted(" {}", limit.rlim_max);
  }
  const std::string status = read_file("/proc/self/status").value_or("");
  return formatted("{} {} {} {} {} {} {}", wire::source_id(), inherited, daemon.st_mtime, own_host_name(),
                   allocation_id, value_after(status, "Cpus_allowed:").value_or(""),
                   wire::to_frame(std::move(setup)));
}

}  // namespace

std::string keep_socket_for(const wire::Setup& setup, std::string_view allocation_id) {
  const std::string identity = tree_identity(setup, allocation_id);
  const std::string runtime = value_of(own_environment(), "XDG_RUNTIME_DIR");
  for (const std::string& parent : {runtime, std::string("/tmp"), std::string("/var/tmp")}) {
    const std::string folder = formatted("{}/plaunch-{}", parent, getuid());
    // A socket's path has room for 107 characters.
    if (parent.starts_with('/') && folder.size() < 70 && make_private_folder(folder)) {
      return formatted("{}/tree-{}", folder, to_hex(sha256(identity).substr(0, 12)));
    }
  }
  throw Error(formatted("--keep needs a private folder, and /tmp/plaunch-{} is not one", getuid()));
}

}  // namespace plaunch

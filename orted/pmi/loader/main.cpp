// The loader: a PMIx helper for a libpmix that is a file on the host. The static daemon cannot load one, so
// it carries this small dynamic program inside.

#include <dlfcn.h>
#include <unistd.h>

#include "common/sys/descriptor.hpp"
#include "orted/pmi/pmix_helper.hpp"
#include "orted/pmi/pmix_library.hpp"

namespace plaunch {
namespace {

constexpr std::array<unsigned, 3> kBuiltIn{PMIX_VERSION_MAJOR, PMIX_VERSION_MINOR, PMIX_VERSION_RELEASE};

PmixLibrary load(const wire::PmixSetup& setup) {
  void* file = dlopen(setup.library.c_str(), RTLD_LAZY | RTLD_GLOBAL);
  if (file == nullptr) throw Error(dlerror());
  const auto find = [&]<class Function>(const char* name, Function& function) {
    function = reinterpret_cast<Function>(dlsym(file, name));
    if (function == nullptr) throw Error(formatted("{} has no {}", setup.library, name));
  };
  PmixLibrary library;
  find("PMIx_server_init", library.init);
  find("PMIx_server_finalize", library.finalize);
  find("PMIx_server_register_nspace", library.register_namespace);
  find("PMIx_server_register_client", library.register_client);
  find("PMIx_server_setup_fork", library.setup_fork);
  find("PMIx_server_dmodex_request", library.request_rank_data);
  find("PMIx_Notify_event", library.notify);
  find("PMIx_Get_version", library.version_text);
  find("PMIx_Error_string", library.error_string);
  if (setup.only_if_newer && library.version() <= kBuiltIn) throw Error(std::string(kNoNewerPmix));
  return library;
}

}  // namespace
}  // namespace plaunch

int main() {
  try {
    return plaunch::run_pmix_helper(plaunch::load);
  } catch (const std::exception& error) {
    plaunch::write_all(STDERR_FILENO, error.what());
    _exit(plaunch::exit_status::kOwnFailure);
  }
}

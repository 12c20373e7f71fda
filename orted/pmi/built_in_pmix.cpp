#include "common/sys/name_service.hpp"
#include "orted/pmi/pmix_helper.hpp"
#include "orted/pmi/pmix_library.hpp"

namespace plaunch {

int run_built_in_pmix_helper() {
  return run_pmix_helper([](const wire::PmixSetup&) {
    use_only_built_in_name_services();
    return PmixLibrary{.init = PMIx_server_init,
                       .finalize = PMIx_server_finalize,
                       .register_namespace = PMIx_server_register_nspace,
                       .register_client = PMIx_server_register_client,
                       .setup_fork = PMIx_server_setup_fork,
                       .request_rank_data = PMIx_server_dmodex_request,
                       .notify = PMIx_Notify_event,
                       .version_text = PMIx_Get_version,
                       .error_string = PMIx_Error_string};
  });
}

}  // namespace plaunch

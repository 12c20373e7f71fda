#pragma once

#include <pmix.h>
#include <pmix_server.h>

#include <array>

#include "common/wire/mpi_messages.hpp"

namespace plaunch {

/// libpmix's server API, either linked in or loaded at run time. Only calls that versions 3 to 5 share are
/// used.
struct PmixLibrary {
  /// As the library tells it: 4, 2 and 2.
  std::array<unsigned, 3> version() const;

  /// Starts the server, describes the job to it, and returns its port. Throws Error.
  uint16_t serve(pmix_server_module_t& callbacks, const wire::PmixSetup& setup) const;
  /// Describes another world, none of whose ranks are this server's.
  void introduce(const wire::WorldSize& world) const;
  void announce_death(const std::string& name_space, Rank rank) const;

  decltype(&PMIx_server_init) init = nullptr;
  decltype(&PMIx_server_finalize) finalize = nullptr;
  decltype(&PMIx_server_register_nspace) register_namespace = nullptr;
  decltype(&PMIx_server_register_client) register_client = nullptr;
  decltype(&PMIx_server_setup_fork) setup_fork = nullptr;
  decltype(&PMIx_server_dmodex_request) request_rank_data = nullptr;
  decltype(&PMIx_Notify_event) notify = nullptr;
  decltype(&PMIx_Get_version) version_text = nullptr;
  decltype(&PMIx_Error_string) error_string = nullptr;
};

}  // namespace plaunch

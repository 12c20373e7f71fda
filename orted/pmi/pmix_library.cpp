#include "orted/pmi/pmix_library.hpp"

#include <unistd.h>

#include <functional>

#include "common/values/error.hpp"
#include "orted/pmi/pmix_helper.hpp"
#include "orted/pmi/pmix_values.hpp"

namespace plaunch {
namespace {

void describe_locality(InfoList& process, const wire::Locality& locality,
                       std::map<std::string_view, size_t>& seen_on_package) {
  if (locality.parts.empty()) return;
  process.add_text(PMIX_LOCALITY_STRING, locality.parts);
  process.add_text(PMIX_CPUSET, locality.cpus);
  for (const std::string_view part : split(locality.parts, ':')) {
    if (part.starts_with("SK")) process.add_short(PMIX_PACKAGE_RANK, seen_on_package[part]++);
  }
}

// Given one rank's data, libpmix derives no other's from the maps. So all are listed, and not only the local
// ones.
void describe_programs(InfoList& job, const wire::PmixSetup& setup) {
  const wire::Layout& layout = setup.layout;
  std::vector<size_t> seen_on_node(layout.node_names.size());
  std::map<std::string_view, size_t> seen_on_package;
  // Open MPI 5 asks every rank for its set, and takes a missing answer for an error.
  const bool has_process_sets = std::ranges::any_of(layout.process_sets, std::not_fn(&std::string::empty));
  Rank rank = 0;
  for (size_t program = 0; program < layout.program_sizes.size(); ++program) {
    InfoList application;
    application.add_number(PMIX_APPNUM, program);
    application.add_number(PMIX_APP_SIZE, layout.program_sizes[program]);
    application.add_rank(PMIX_APPLDR, rank);
    if (has_process_sets) application.add_text(PMIX_PSET_NAME, layout.process_sets[program]);
    job.add_list(PMIX_APP_INFO_ARRAY, std::move(application));
    for (Rank in_program = 0; in_program < layout.program_sizes[program]; ++in_program, ++rank) {
      const uint32_t node = layout.node_of_rank[rank];
      const size_t local_rank = seen_on_node[node]++;
      InfoList process;
      process.add_rank(PMIX_RANK, rank);
      process.add_rank(PMIX_GLOBAL_RANK, rank);
      process.add_rank(PMIX_APP_RANK, in_program);
      process.add_number(PMIX_APPNUM, program);
      process.add_short(PMIX_LOCAL_RANK, local_rank);
      process.add_short(PMIX_NODE_RANK, local_rank);
      process.add_number(PMIX_NODEID, node);
      process.add_text(PMIX_HOSTNAME, layout.node_names[node]);
      if (node == setup.node_rank && local_rank < setup.localities.size())
        describe_locality(process, setup.localities[local_rank], seen_on_package);
      job.add_list(PMIX_PROC_DATA, std::move(process));
    }
  }
}

InfoList describe_job(const wire::PmixSetup& setup) {
  const wire::Layout& layout = setup.layout;
  Strings ranks_by_node(layout.node_names.size());
  for (Rank rank = 0; rank < layout.node_of_rank.size(); ++rank) {
    std::string& ranks = ranks_by_node[layout.node_of_rank[rank]];
    ranks += formatted("{}{}", ranks.empty() ? "" : ",", rank);
  }
  InfoList job;
  job.add_number(PMIX_JOB_SIZE, layout.node_of_rank.size());
  for (const char* key : {PMIX_UNIV_SIZE, PMIX_MAX_PROCS}) job.add_number(key, layout.universe);
  job.add_number(PMIX_JOB_NUM_APPS, layout.program_sizes.size());
  job.add_text(PMIX_NODE_MAP, joined(layout.node_names, ","));
  job.add_text(PMIX_PROC_MAP, joined(ranks_by_node, ";"));
  // Open MPI then keeps its session files in the job's folder, which goes with the job however it ends.
  job.add_text(PMIX_TMPDIR, setup.folder);
  job.add_text(PMIX_NSDIR, setup.folder);
  job.add_flag(PMIX_TDIR_RMCLEAN, true);
  describe_programs(job, setup);
  return job;
}

}  // namespace

std::array<unsigned, 3> PmixLibrary::version() const {
  // "3.2.3", or "OpenPMIx 5.0.8rc1 (PMIx Standard: 5.1, ...)"
  std::string_view text = version_text();
  std::array<unsigned, 3> numbers{};
  for (unsigned& number : numbers) {
    text.remove_prefix(std::min(text.size(), text.find_first_of("0123456789")));
    text = {std::from_chars(text.begin(), text.end(), number).ptr, text.end()};
  }
  return numbers;
}

uint16_t PmixLibrary::serve(pmix_server_module_t& callbacks, const wire::PmixSetup& setup) const {
  const auto check = [&](pmix_status_t status, std::string_view call) {
    if (status != PMIX_SUCCESS && status != PMIX_OPERATION_SUCCEEDED)
      throw Error(formatted("{} failed: {}", call, error_string(status)));
  };
  InfoList server;
  server.add_text(PMIX_SERVER_NSPACE, std::string(kPmixServerNamespace));
  server.add_rank(PMIX_SERVER_RANK, 0);
  server.add_text(PMIX_HOSTNAME, setup.layout.node_names.at(setup.node_rank));
  server.add_text(PMIX_SERVER_TMPDIR, setup.folder);
  server.add_text(PMIX_SYSTEM_TMPDIR, setup.folder);
  server.add_flag(PMIX_SERVER_TOOL_SUPPORT, false);
  check(init(&callbacks, server.data(), server.size()), "PMIx_server_init");

  std::vector<pmix_proc_t> local;
  for (Rank rank = 0; rank < setup.layout.node_of_rank.size(); ++rank) {
    if (setup.layout.node_of_rank[rank] == setup.node_rank)
      local.push_back(pmix_process(setup.name_space, rank));
  }
  InfoList job = describe_job(setup);
  check(register_namespace(local.at(0).nspace, static_cast<int>(local.size()), job.data(), job.size(),
                           nullptr, nullptr),
        "PMIx_server_register_nspace");
  for (const pmix_proc_t& process : local) {
    check(register_client(&process, getuid(), getgid(), nullptr, nullptr, nullptr),
          "PMIx_server_register_client");
  }

  // The only way to learn the port: the environment that libpmix would give a rank.
  char** variables = nullptr;
  check(setup_fork(local.data(), &variables), "PMIx_server_setup_fork");
  for (char** entry = variables; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (!text.starts_with("PMIX_SERVER_URI") || !contains(text, "tcp4://")) continue;
    if (const auto port = to_number<uint16_t>(text.substr(text.rfind(':') + 1))) return *port;
  }
  throw Error("it offers no TCP port");
}

void PmixLibrary::introduce(const wire::WorldSize& world) const {
  InfoList job;
  job.add_number(PMIX_JOB_SIZE, world.size);
  register_namespace(pmix_process(world.name_space, 0).nspace, 0, job.data(), job.size(), nullptr, nullptr);
}

void PmixLibrary::announce_death(const std::string& name_space, Rank rank) const {
  static const pmix_proc_t server = pmix_process(std::string(kPmixServerNamespace), 0);
  auto* event = new InfoList();
  event->add_process(PMIX_EVENT_AFFECTED_PROC, pmix_process(name_space, rank));
  // A library's handler of all other events would end the rank.
  event->add_flag(PMIX_EVENT_NON_DEFAULT, true);
  const auto release = [](pmix_status_t, void* sent) { delete static_cast<InfoList*>(sent); };
  if (notify(PMIX_ERR_PROC_ABORTED_BY_SIG, &server, PMIX_RANGE_LOCAL, event->data(), event->size(), release,
             event) != PMIX_SUCCESS)
    delete event;
}

}  // namespace plaunch

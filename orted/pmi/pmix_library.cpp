#include "orted/pmi/pmix_library.hpp"

#include <unistd.h>

#include <list>

#include "common/values/error.hpp"
#include "orted/pmi/pmix_helper.hpp"

namespace plaunch {
namespace {

/// An array of pmix_info_t that owns what its entries point to.
class InfoList {
 public:
  void add_text(const char* key, std::string text) {
    add(key, PMIX_STRING).string = texts_.emplace_back(std::move(text)).data();
  }
  void add_flag(const char* key, bool flag) { add(key, PMIX_BOOL).flag = flag; }
  void add_short(const char* key, size_t number) {
    add(key, PMIX_UINT16).uint16 = static_cast<uint16_t>(number);
  }
  void add_number(const char* key, size_t number) {
    add(key, PMIX_UINT32).uint32 = static_cast<uint32_t>(number);
  }
  void add_rank(const char* key, Rank rank) { add(key, PMIX_PROC_RANK).rank = rank; }
  void add_list(const char* key, InfoList list) {
    InfoList& kept = lists_.emplace_back(std::move(list));
    add(key, PMIX_DATA_ARRAY).darray =
        &arrays_.emplace_back(pmix_data_array_t{PMIX_INFO, kept.size(), kept.data()});
  }

  pmix_info_t* data() { return entries_.data(); }
  size_t size() const { return entries_.size(); }

 private:
  decltype(pmix_value_t::data)& add(std::string_view key, pmix_data_type_t type) {
    pmix_info_t& entry = entries_.emplace_back();
    key.copy(entry.key, PMIX_MAX_KEYLEN);
    entry.value.type = type;
    return entry.value.data;
  }

  std::vector<pmix_info_t> entries_;
  std::list<std::string> texts_;
  std::list<InfoList> lists_;
  std::list<pmix_data_array_t> arrays_;
};

/// With one program libpmix works all this out from the two maps.
void describe_programs(InfoList& job, const wire::Layout& layout) {
  std::vector<size_t> seen_on_node(layout.node_names.size());
  Rank rank = 0;
  for (size_t program = 0; program < layout.program_sizes.size(); ++program) {
    InfoList application;
    application.add_number(PMIX_APPNUM, program);
    application.add_number(PMIX_APP_SIZE, layout.program_sizes[program]);
    application.add_rank(PMIX_APPLDR, rank);
    job.add_list(PMIX_APP_INFO_ARRAY, std::move(application));
    for (Rank in_program = 0; in_program < layout.program_sizes[program]; ++in_program, ++rank) {
      const uint32_t node = layout.node_of_rank[rank];
      InfoList process;
      process.add_rank(PMIX_RANK, rank);
      process.add_rank(PMIX_GLOBAL_RANK, rank);
      process.add_rank(PMIX_APP_RANK, in_program);
      process.add_number(PMIX_APPNUM, program);
      process.add_short(PMIX_LOCAL_RANK, seen_on_node[node]);
      process.add_short(PMIX_NODE_RANK, seen_on_node[node]++);
      process.add_number(PMIX_NODEID, node);
      process.add_text(PMIX_HOSTNAME, layout.node_names[node]);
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
  for (const char* key : {PMIX_JOB_SIZE, PMIX_UNIV_SIZE, PMIX_MAX_PROCS})
    job.add_number(key, layout.node_of_rank.size());
  job.add_number(PMIX_JOB_NUM_APPS, layout.program_sizes.size());
  job.add_text(PMIX_NODE_MAP, joined(layout.node_names, ","));
  job.add_text(PMIX_PROC_MAP, joined(ranks_by_node, ";"));
  // Open MPI then keeps its session files in the job's folder, which goes with the job however it ends.
  job.add_text(PMIX_TMPDIR, setup.folder);
  job.add_text(PMIX_NSDIR, setup.folder);
  job.add_flag(PMIX_TDIR_RMCLEAN, true);
  if (layout.program_sizes.size() > 1) {
    describe_programs(job, layout);
  } else {
    job.add_number(PMIX_APPNUM, 0);
  }
  return job;
}

}  // namespace

pmix_proc_t pmix_process(const std::string& name_space, Rank rank) {
  pmix_proc_t process{.rank = rank};
  name_space.copy(process.nspace, PMIX_MAX_NSLEN);
  return process;
}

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

}  // namespace plaunch

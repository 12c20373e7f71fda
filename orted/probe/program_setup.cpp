#include "orted/probe/program_setup.hpp"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "common/sys/account.hpp"
#include "common/sys/blocking.hpp"
#include "common/sys/folders.hpp"
#include "common/sys/process.hpp"
#include "common/sys/sockets.hpp"
#include "orted/probe/batch_job.hpp"

namespace plaunch {
namespace {

/// For a daemon that no login started, and whose own environment is therefore some plaunch's.
Environment bare_login_environment(const Account& account) {
  return {{"HOME", account.home},
          {"USER", account.name},
          {"LOGNAME", account.name},
          {"SHELL", account.shell},
          {"PATH", "/usr/local/bin:/usr/bin:/bin"}};
}

Environment job_environment(const wire::JobDescription& job, Environment forwarded, const HostFacts& facts) {
  const Account account = own_account();
  Environment own = facts.environment;
  const Origin origin = facts.origin;
  drop_outer_rank_variables(own);
  const bool has_login = origin == Origin::login && !(facts.batch && facts.batch->passes_environment);
  Environment environment = has_login ? own : bare_login_environment(account);
  environment.erase("OLDPWD");

  if (account.name != job.launching_user) {
    for (const char* name : {"HOME", "USER", "LOGNAME", "SHELL", "MAIL"}) forwarded.erase(name);
  }
  if (!is_folder(value_of(forwarded, "TMPDIR"))) forwarded.erase("TMPDIR");
  overlay(environment, forwarded);

  if (origin == Origin::launcher) overlay(environment, job.launcher.environment);
  if (origin == Origin::srun) {
    for (const std::string& name : facts.unset_by_slurm) environment.erase(name);
    overlay(environment, own);
  }
  if (facts.batch) {
    for (const auto& [name, value] : job.forwarded) {
      // The first host's would be wrong here, but the user may have named a folder that all hosts have.
      if (name != "TMPDIR" && is_host_variable(*facts.batch, name)) environment.erase(name);
    }
    std::erase_if(own, [&](const auto& entry) { return !is_host_variable(*facts.batch, entry.first); });
    overlay(environment, own);
  }
  return environment;
}

Environment forwarded_to(const wire::Program& program, Environment forwarded, const HostFacts& facts) {
  std::erase_if(forwarded, [&](const auto& entry) {
    // No list may widen the GPUs that the job was given.
    const bool is_left_off = program.forwards_only && facts.origin != Origin::launcher &&
                             !is_gpu_mask(entry.first) &&
                             std::ranges::count(*program.forwards_only, entry.first) == 0;
    return is_left_off || std::ranges::count(program.not_forwarded, entry.first) > 0;
  });
  return forwarded;
}

/// The libraries' settings for TCP traffic. Those that choose a fabric are left alone.
void name_interface(const std::string& name, Environment& environment) {
  for (const char* variable :
       {"MPIR_CVAR_NEMESIS_TCP_NETWORK_IFACE", "FI_TCP_IFACE", "GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"})
    environment.try_emplace(variable, name);
  // Open MPI refuses the two together.
  if (!environment.contains("OMPI_MCA_btl_tcp_if_exclude"))
    environment.try_emplace("OMPI_MCA_btl_tcp_if_include", name);
}

bool can_enter(const std::string& folder) {
  const Blocking blocking(folder);
  return is_folder(folder) && access(folder.c_str(), X_OK) == 0;
}

/// For ranks that start in the stage, the folder only helps to find the program.
wire::ProgramCheck locate(const wire::Program& program, bool starts_in_stage, const HostFacts& facts,
                          ProgramSetup& setup) {
  wire::ProgramCheck check;
  const std::string home = value_of(facts.environment, "HOME");
  setup.directory = in_home(program.directory, home);
  const std::string name = setup.own_name = in_home(program.arguments.at(0), home);
  if (!starts_in_stage && !can_enter(setup.directory)) {
    if (program.directory_required) {
      return {wire::Problem::no_directory,
              error_text(access(setup.directory.c_str(), X_OK) == 0 ? ENOTDIR : errno)};
    }
    check.uses_home = true;
    setup.directory = own_account().home;
    if (!can_enter(setup.directory)) check.missing_home = std::exchange(setup.directory, "/");
  }
  setup.environment["PWD"] = setup.directory;
  if (program.preloaded) return check;

  std::optional<std::string> path;
  if (!program.search_first.empty())
    path = find_program(name.substr(name.starts_with("./") ? 2 : 0), program.search_first, setup.directory);
  if (!path) path = find_program(name, value_of(setup.environment, "PATH"), setup.directory);
  // mpirun also looks in the working directory, and its users write "mpirun a.out".
  if (const std::string here = formatted("{}/{}", setup.directory, name);
      !path && !contains(name, "/") && status_of(here) && !is_folder(here)) {
    path = here;
  }
  if (!path && facts.origin == Origin::login) {
    path = find_program(name, value_of(facts.environment, "PATH"), setup.directory);
    // Python finds its own files by this name and the PATH, which would not lead to it.
    if (path) setup.own_name = *path;
  }
  if (!path) {
    check.problem = wire::Problem::not_found;
  } else if (!is_executable_file(*path)) {
    check.problem = wire::Problem::not_executable;
    check.detail = is_folder(*path)
                       ? "it is a folder"
                       : "permission denied; set its run bit with chmod +x, or name its interpreter";
  }
  setup.path = path.value_or("");
  return check;
}

}  // namespace

std::string in_home(const std::string& path, const std::string& home) {
  if (path != "~" && !path.starts_with("~/")) return path;
  return (home.starts_with('/') ? home : own_account().home) + path.substr(1);
}

std::vector<ProgramSetup> set_up_programs(const wire::JobDescription& job, const HostFacts& facts) {
  const Environment environment = job_environment(job, job.forwarded, facts);
  const auto interface = job.interface.empty() ? std::nullopt : find_interface(job.interface);
  std::vector<ProgramSetup> setups;
  for (const wire::Program& program : job.programs) {
    const bool gets_all = !program.forwards_only && program.not_forwarded.empty();
    ProgramSetup& setup = setups.emplace_back(ProgramSetup{
        gets_all ? environment : job_environment(job, forwarded_to(program, job.forwarded, facts), facts)});
    overlay(setup.environment, program.environment);
    setup.check = locate(program, job.starts_in_stage, facts, setup);
    if (interface) {
      name_interface(interface->name, setup.environment);
      setup.address = interface->address;
    } else if (!job.interface.empty()) {
      setup.check = {wire::Problem::no_interface};
    }
  }
  return setups;
}

}  // namespace plaunch

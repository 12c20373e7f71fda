#include "orted/probe/program_setup.hpp"

#include <unistd.h>
#include <utility>

#include "common/sys/account.hpp"
#include "common/sys/blocking.hpp"
#include "common/sys/folders.hpp"
#include "common/sys/process.hpp"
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

Environment job_environment(const wire::JobDescription& job, const HostFacts& facts) {
  const Account account = own_account();
  Environment own = facts.environment;
  const Origin origin = facts.origin;
  drop_outer_rank_variables(own);
  const bool has_login = origin == Origin::login && !(facts.batch && facts.batch->passes_environment);
  Environment environment = has_login ? own : bare_login_environment(account);
  environment.erase("OLDPWD");

  Environment forwarded = job.forwarded;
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

bool can_enter(const std::string& folder) {
  const Blocking blocking(folder);
  return is_folder(folder) && access(folder.c_str(), X_OK) == 0;
}

wire::ProgramCheck locate(const wire::Program& program, ProgramSetup& setup) {
  wire::ProgramCheck check;
  setup.directory = program.directory;
  if (!can_enter(setup.directory)) {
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

  const std::string& name = program.arguments.at(0);
  std::optional<std::string> path;
  if (!program.search_first.empty())
    path = find_program(name.substr(name.starts_with("./") ? 2 : 0), program.search_first, setup.directory);
  if (!path) path = find_program(name, value_of(setup.environment, "PATH"), setup.directory);
  // mpirun also looks in the working directory, and its users write "mpirun a.out".
  if (const std::string here = formatted("{}/{}", setup.directory, name);
      !path && !contains(name, "/") && status_of(here) && !is_folder(here)) {
    path = here;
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

std::vector<ProgramSetup> set_up_programs(const wire::JobDescription& job, const HostFacts& facts) {
  const Environment environment = job_environment(job, facts);
  std::vector<ProgramSetup> setups;
  for (const wire::Program& program : job.programs) {
    ProgramSetup& setup = setups.emplace_back(ProgramSetup{environment});
    overlay(setup.environment, program.environment);
    setup.check = locate(program, setup);
  }
  return setups;
}

}  // namespace plaunch

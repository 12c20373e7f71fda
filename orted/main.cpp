#include <malloc.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "common/hardware/topology.hpp"
#include "common/sys/crypto.hpp"
#include "common/sys/heap.hpp"
#include "orted/daemon.hpp"
#include "orted/pmi/pmix_helper.hpp"
#include "orted/process/guardian.hpp"
#include "orted/start/dial_listener.hpp"
#include "orted/start/record_link.hpp"
#include "orted/start/slurm_environment.hpp"

namespace plaunch {
namespace {

/// Takes stdin and stdout for the link, so that no stray write can garble it.
std::shared_ptr<Link> take_standard_streams(EventLoop& loop) {
  auto link = std::make_shared<DescriptorLink>(loop, duplicate(STDIN_FILENO), duplicate(STDOUT_FILENO));
  const Descriptor null = open_null();
  dup2(null.get(), STDIN_FILENO);
  dup2(null.get(), STDOUT_FILENO);
  return link;
}

[[noreturn]] void serve(Origin origin) {
  tune_heap();
  HostFacts facts{.origin = origin,
                  .guardian = getpid(),
                  .job_folder_prefix = formatted("plaunch-job-{}-", to_hex(random_bytes(8)))};
  facts.environment = own_environment();
  if (origin == Origin::srun) {
    NodeEnvironment node = what_slurm_changed(facts.environment);
    facts.environment = std::move(node.set);
    facts.unset_by_slurm = std::move(node.unset);
  }
  setenv(kHwlocPluginsVariable, "", 1);
  fork_guardian([&] { JobFolder::remove_leftovers(facts.job_folder_prefix); },
                origin == Origin::login ? wire::ended_line() : "");
  prctl(PR_SET_NAME, "plaunch-orted");
  facts.login_descriptor_limit = raise_descriptor_limit();

  EventLoop loop;
  std::optional<DialledParent> parent;
  if (origin == Origin::srun) {
    parent = wait_for_parent(loop);
    if (!parent) _exit(0);
    facts.own_address = parent->own_address;
    facts.parent_address = parent->parent_address;
  } else {
    parent = {take_standard_streams(loop)};
  }
  parent->link->write(wire::hello_line());
  if (origin != Origin::launcher) parent->link = std::make_shared<RecordLink>(loop, std::move(parent->link));
  const Daemon daemon(loop, std::move(parent->link), std::move(facts), parent->job_secret);
  loop.run();
  // Look-up threads may still be running, so nothing is torn down.
  _exit(0);
}

int run(const Strings& arguments) {
  const std::string mode = arguments.empty() ? "" : arguments[0];
  if (mode == "--head") serve(Origin::launcher);
  if (mode == "--link") serve(Origin::login);
  if (mode == "--listen" && arguments.size() == 2) {
    unlink(arguments[1].c_str());
    serve(Origin::srun);
  }
  if (mode == "--pmix") return run_built_in_pmix_helper();
  throw Error("plaunch-orted is plaunch's daemon, and only plaunch starts it");
}

}  // namespace
}  // namespace plaunch

int main(int argc, char** argv) {
  try {
    plaunch::fill_standard_descriptors();
    return plaunch::run({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    plaunch::write_all(STDERR_FILENO, plaunch::text_of(error) + "\n");
    _exit(plaunch::exit_status::kOwnFailure);
  }
}

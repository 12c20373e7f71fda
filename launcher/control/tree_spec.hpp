#pragma once

#include "common/wire/job_messages.hpp"
#include "launcher/ssh/routes.hpp"

namespace plaunch {

/// How long a tree lasts, which also tells whether jobs share it.
enum class Lifetime : uint8_t {
  job,   // until its one job has ended
  kept,  // for one job after another, each with the hosts to itself
  pool,  // for many jobs at once
};

/// All that a controller is told when it starts.
struct TreeSpec {
  Lifetime lifetime = Lifetime::job;
  std::string socket_name;
  Hosts hosts;
  wire::Setup setup;
  std::vector<Route> routes;  // in the order of their hosts, for all that may be needed except this machine
  std::vector<KeyFile> key_files;
  bool is_in_allocation = false;  // and is to watch for its end

  // Only for a pool.
  std::optional<Inventory> topology;
  std::optional<uint32_t> default_slots;
  wire::JobDescription masks;  // only its GPU masks count: those that a plain run would bring
  std::optional<Millis> idle;
  bool skip_bad_hosts = false;
  std::string log_file;
};

/// Returns the work of describing a tree of these hosts. That work may block, and owns all that it touches.
using HostDescriber = std::function<std::function<TreeSpec()>(const std::vector<HostId>&)>;

/// Gives `tree` the ways to the hosts of `more`, and returns what its head daemon must be told.
wire::AddHosts widen(TreeSpec& tree, const TreeSpec& more);

}  // namespace plaunch

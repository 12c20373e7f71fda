#include "orted/start/slurm_starter.hpp"

#include <sys/vfs.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <utility>

#include "common/sys/crypto.hpp"

namespace plaunch {
namespace {

bool is_on_network_file_system(const std::string& path) {
  // NFS, Lustre, GPFS, BeeGFS, CephFS, PanFS, WekaFS, SMB2.
  constexpr std::array<uint32_t, 8> kTypes{0x6969,     0x0bd00bd0, 0x47504653, 0x19830326,
                                           0x00c36400, 0xaad7aaea, 0x18031977, 0xfe534d42};
  struct statfs info {};
  return statfs(path.c_str(), &info) == 0 &&
         std::ranges::count(kTypes, static_cast<uint32_t>(info.f_type)) > 0;
}

/// srun takes these as options, and those that describe the user's tasks would misshape the daemons' step.
bool shapes_a_step(std::string_view name) {
  constexpr std::array<std::string_view, 16> kPrefixes{
      "SRUN_",          "SLURM_CPUS_PER_", "SLURM_GPUS",     "SLURM_NTASKS",       "SLURM_NPROCS",
      "SLURM_CPU_BIND", "SLURM_MEM_BIND",  "SLURM_GPU_BIND", "SLURM_DISTRIBUTION", "SLURM_LABELIO",
      "SLURM_STD",      "SLURM_TRES_",     "SLURM_HOSTFILE", "SLURM_EXACT",        "SLURM_EXCLUSIVE",
      "SLURM_HINT"};
  return std::ranges::any_of(kPrefixes, [&](std::string_view prefix) { return name.starts_with(prefix); });
}

}  // namespace

struct SlurmStarter::Srun {
  wire::SlurmStep step;
  bool broadcast = false;
  bool is_last_way = false;
  bool heard_any = false;
  Descriptor input;
  std::optional<ChildProcess> process;
  std::optional<DescriptorLink> output;
  std::optional<TextCollector> errors;
  wire::GreetingReader lines;
};

SlurmStarter::SlurmStarter(EventLoop& loop, Reaper& reaper, const wire::Setup& setup,
                           const std::vector<Route>& routes, std::string secret,
                           std::function<void(Result)> on_done)
    : loop_(loop),
      reaper_(reaper),
      broadcast_path_("/tmp/plaunch-orted-" + to_hex(random_bytes(12))),
      secret_(std::move(secret)),
      on_done_(std::move(on_done)),
      deadline_(loop),
      settle_soon_(loop) {
  for (const Route& route : routes) waiting_[route.name] = route;
  const bool has_prefix = !setup.options.prefix.empty();
  daemon_path_ = setup.options.remote_daemon();
  const bool broadcast = !has_prefix && !is_on_network_file_system(daemon_path_);
  for (wire::SlurmStep step : setup.slurm_steps) {
    std::erase_if(step.nodes, [this](const std::string& node) { return !waiting_.contains(node); });
    if (!step.nodes.empty()) start(step, broadcast, has_prefix);
  }
  deadline_.after(setup.options.launch_timeout, [this, timeout = setup.options.launch_timeout] {
    for (auto srun = sruns_.rbegin(); srun != sruns_.rend(); ++srun) {
      const std::string_view said = srun->errors ? last_line(srun->errors->text()) : "";
      fail_waiting(srun->step.nodes,
                   formatted("srun started no daemon there within {}{}{}", duration_text(timeout),
                             said.empty() ? "" : "; it said: ", said));
    }
  });
}

SlurmStarter::~SlurmStarter() = default;

void SlurmStarter::start(const wire::SlurmStep& step, bool broadcast, bool is_last_way) {
  Srun& srun = sruns_.emplace_back();
  srun.step = step;
  srun.broadcast = broadcast;
  srun.is_last_way = is_last_way;
  Strings arguments{"srun",
                    formatted("--nodes={}", step.nodes.size()),
                    formatted("--ntasks={}", step.nodes.size()),
                    "--nodelist=" + joined(step.nodes, ","),
                    "--ntasks-per-node=1",
                    "--whole",
                    "--overlap",
                    "--cpu-bind=none",
                    "--mpi=none",
                    "--input=all",
                    "--export=ALL",
                    "--chdir=/",
                    "--kill-on-bad-exit=0",
                    "--wait=0",
                    "--no-kill",
                    "--job-name=plaunch"};
  arguments.insert(arguments.end(), step.options.begin(), step.options.end());
  if (broadcast) arguments.push_back("--bcast=" + broadcast_path_);
  // The daemon removes the broadcast copy, even one that an earlier try could not run.
  arguments.insert(arguments.end(), {daemon_path_, "--listen", broadcast_path_});
  try {
    ProcessSpec spec = helper_program(arguments);
    std::erase_if(spec.environment,
                  [](const auto& entry) { return shapes_a_step(entry.first) || is_gpu_mask(entry.first); });
    // Should we die, the daemons end their ranks gently and srun follows; killing srun would allow no grace.
    spec.dies_with_parent = false;
    Pipe in = make_pipe();
    Pipe out = make_pipe();
    Pipe errors = make_pipe();
    spec.stdio = {in.read.get(), out.write.get(), errors.write.get()};
    srun.process.emplace(reaper_, spec, 0,
                         [this, &srun](const ProcessEnd& end) { on_end(srun, end.status); });
    write_all(in.write.get(), secret_ + "\n");
    srun.input = std::move(in.write);
    srun.errors.emplace(loop_, std::move(errors.read), 4096);
    srun.output.emplace(loop_, std::move(out.read));
    srun.output->attach({[this, &srun](std::string_view bytes) {
                           srun.lines.feed(bytes);
                           while (const auto line = srun.lines.next()) on_line(srun, *line);
                         },
                         [](const std::string&) {}});
  } catch (const Error& error) {
    fail_waiting(step.nodes, error.what());
  }
}

void SlurmStarter::on_line(Srun& srun, const std::string& line) {
  const auto fields = words(line);
  const auto node =
      fields.size() >= 3 && fields[0] == "listening" ? waiting_.find(fields[1]) : waiting_.end();
  if (node == waiting_.end()) return;
  srun.heard_any = true;
  Route& route = result_.routes.emplace_back(std::move(waiting_.extract(node).mapped()));
  route.port = to_number<uint16_t>(fields[2]).value_or(0);
  route.address = fields.size() > 3 ? std::string(fields[3]) : route.name;
  settle();
}

void SlurmStarter::on_end(Srun& srun, int status) {
  if (on_closed_) return close(std::exchange(on_closed_, nullptr));
  if (!on_done_) return;
  // /tmp may be noexec where the install is shared, or the reverse.
  if (!srun.heard_any && !srun.is_last_way) return start(srun.step, !srun.broadcast, true);
  const std::string_view errors = trimmed(srun.errors->text());
  fail_waiting(srun.step.nodes, errors.empty() ? "srun " + wait_status_text(status)
                                               : std::string(split(errors, '\n').front()));
}

void SlurmStarter::fail_waiting(const Strings& nodes, const std::string& cause) {
  for (const std::string& name : nodes) {
    if (const auto node = waiting_.extract(name))
      result_.failures.push_back(
          {node.mapped().host, {DaemonId()}, {.kind = Fault::Kind::unreachable, .detail = cause}});
  }
  settle();
}

void SlurmStarter::settle() {
  if (!waiting_.empty() || !on_done_) return;
  deadline_.cancel();
  settle_soon_.soon([this] {
    std::ranges::sort(result_.routes, {}, &Route::host);
    if (on_done_) std::exchange(on_done_, nullptr)(std::move(result_));
  });
}

bool SlurmStarter::is_spent() const {
  return !on_done_ && std::ranges::none_of(sruns_, [](const Srun& srun) {
    return srun.process && srun.process->is_running();
  });
}

void SlurmStarter::close(Callback on_closed) {
  is_closed_ = true;
  on_done_ = nullptr;
  for (Srun& srun : sruns_) {
    srun.input.reset();
    // One that still waits for its step would never notice.
    if (!srun.heard_any && srun.process) srun.process->signal_group(SIGTERM);
  }
  if (is_spent()) return on_closed();
  on_closed_ = std::move(on_closed);
  deadline_.after(2s, [this] { std::exchange(on_closed_, nullptr)(); });
}

}  // namespace plaunch

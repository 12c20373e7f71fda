#include "orted/start/slurm_starter.hpp"

#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <memory>
#include <utility>

#include "common/sys/crypto.hpp"
#include "orted/start/bootstrap.hpp"
#include "orted/start/slurm_environment.hpp"

namespace plaunch {
namespace {

constexpr size_t kLongestListArgument = size_t{32} * 1024;

bool is_on_network_file_system(const std::string& path) {
  // NFS, Lustre, GPFS, BeeGFS, CephFS, PanFS, WekaFS, SMB2.
  constexpr std::array<uint32_t, 8> kTypes{0x6969,     0x0bd00bd0, 0x47504653, 0x19830326,
                                           0x00c36400, 0xaad7aaea, 0x18031977, 0xfe534d42};
  const Blocking blocking(path);
  struct statfs info {};
  return statfs(path.c_str(), &info) == 0 &&
         std::ranges::count(kTypes, static_cast<uint32_t>(info.f_type)) > 0;
}

/// One argument may have 128 KiB, so a long list goes in `file`, which srun reads by its path.
std::string node_list_option(const Strings& nodes, Descriptor& file) {
  const std::string list = joined(nodes, ",");
  if (list.size() <= kLongestListArgument) return "--nodelist=" + list;
  file = make_memory_file("srun", joined(nodes, "\n") + "\n");
  return formatted("--nodelist=/proc/{}/fd/{}", getpid(), file.get());
}

/// The first line of what srun said, or how it ended.
std::string explain_srun(std::string_view errors, int status) {
  if (contains(errors, "Exec format error"))
    return other_architecture_text("of another architecture (srun says: Exec format error)");
  return errors.empty() ? "srun " + wait_status_text(status) : std::string(split(errors, '\n').front());
}

}  // namespace

struct SlurmStarter::Srun {
  wire::SlurmStep step;
  bool broadcast = false;
  bool is_last_way = false;
  bool heard_any = false;
  Descriptor input;
  Descriptor node_list;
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
      finder_(loop),
      deadline_(loop),
      settle_soon_(loop) {
  for (const Route& route : routes) waiting_[route.name] = route;
  daemon_path_ = setup.options.remote_daemon();
  std::vector<wire::SlurmStep> steps = setup.slurm_steps;
  for (wire::SlurmStep& step : steps)
    std::erase_if(step.nodes, [this](const std::string& node) { return !waiting_.contains(node); });
  std::erase_if(steps, [](const wire::SlurmStep& step) { return step.nodes.empty(); });
  deadline_.after(setup.options.launch_timeout,
                  [this, timeout = setup.options.launch_timeout] { time_out(timeout); });

  const bool has_prefix = !setup.options.prefix.empty();
  const auto found = std::make_shared<std::pair<ProcessSpec, bool>>();
  const auto start_all = [this, steps, found, has_prefix](const std::optional<Error>& error) {
    if (error) return fail_all({.kind = Fault::Kind::unreachable, .detail = error->what()});
    if (!on_done_) return;
    srun_program_ = std::move(found->first);
    for (const wire::SlurmStep& step : steps) start(step, found->second, has_prefix);
  };
  try {
    finder_.run(
        [found, has_prefix, path = daemon_path_] {
          *found = {helper_program({"srun"}), !has_prefix && !is_on_network_file_system(path)};
        },
        start_all);
  } catch (const Error& error) {
    start_all(error);
  }
}

void SlurmStarter::time_out(Millis timeout) {
  if (const auto wait = finder_.wait())
    return fail_all({.kind = Fault::Kind::path_hangs, .detail = wait->subject, .span = timeout});
  const std::string cause = "srun started no daemon there within " + duration_text(timeout);
  for (auto srun = sruns_.rbegin(); srun != sruns_.rend(); ++srun) {
    const std::string_view said = srun->errors ? last_line(srun->errors->text()) : "";
    if (!said.empty()) fail_waiting(srun->step.nodes, formatted("{}; it said: {}", cause, said));
  }
  fail_all({.kind = Fault::Kind::unreachable, .detail = cause});
}

void SlurmStarter::fail_all(const Fault& fault) {
  for (const auto& entry : std::exchange(waiting_, {}))
    result_.failures.push_back({entry.second.host, {DaemonId()}, fault});
  settle();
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
    arguments.insert(arguments.begin() + 3, node_list_option(step.nodes, srun.node_list));
    ProcessSpec spec = srun_program_;
    spec.arguments = std::move(arguments);
    spec.environment = environment_for_srun(spec.environment);
    // Should we die, the daemons end their ranks gently and srun follows; killing srun would allow no grace.
    spec.dies_with_parent = false;
    Pipe in = make_pipe();
    Pipe out = make_pipe();
    Pipe errors = make_pipe();
    spec.stdio = {in.read.get(), out.write.get(), errors.write.get()};
    srun.process.emplace(reaper_, spec, 0,
                         [this, &srun](const ProcessEnd& end) { on_end(srun, end.status); });
    errno = write_all(in.write.get(), secret_ + "\n");
    if (errno != 0) throw_errno("cannot write to srun");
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
  fail_waiting(srun.step.nodes, explain_srun(trimmed(srun.errors->text()), status));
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

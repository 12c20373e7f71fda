#include "orted/ranks/inspector.hpp"

#include <algorithm>
#include <csignal>
#include <utility>

#include "common/sys/folders.hpp"
#include "orted/ranks/stack_tools.hpp"

namespace plaunch {
namespace {

constexpr size_t kToolsAtOnce = 4;
constexpr size_t kOutputKept = size_t{256} * 1024;

std::string state_name(char state) {
  switch (state) {
    case 'R': return "running";
    case 'S': return "sleeping";
    case 'D': return "waiting on I/O";
    case 'T':
    case 't': return "stopped";
    default: return "ending";
  }
}

/// Not its name, which is a script's own, and which PyTorch changes.
std::string program_of(const Descendant& process) {
  return base_name(link_target(formatted("/proc/{}/exe", process.pid)));
}

bool only_waits_for_children(const Descendant& process) {
  constexpr std::string_view kShells[] = {"sh",  "ash", "bash", "dash",   "ksh",
                                          "zsh", "csh", "tcsh", "busybox"};
  constexpr std::string_view kWaits[] = {"do_wait", "kernel_wait", "sigsuspend", "do_sigtimedwait"};
  if (process.threads != 1) return false;
  const std::string sleeps_in = read_file(formatted("/proc/{}/wchan", process.pid)).value_or("");
  return std::ranges::count(kShells, program_of(process)) > 0 ||
         std::ranges::any_of(kWaits, [&](std::string_view wait) { return contains(sleeps_in, wait); });
}

/// Looks through wrappers to the process that does the work.
const Descendant& working_process(const Descendant& top, const std::vector<Descendant>& processes) {
  const Descendant* largest_child = nullptr;
  for (const Descendant& process : processes) {
    if (process.parent == top.pid && (largest_child == nullptr || process.rss > largest_child->rss))
      largest_child = &process;
  }
  const bool is_wrapper = largest_child != nullptr && only_waits_for_children(top);
  return is_wrapper ? working_process(*largest_child, processes) : top;
}

}  // namespace

struct Inspector::Trace {
  bool is_running() const { return tool && tool->is_running(); }

  wire::RankState state;
  bool is_behind_wrapper = false;
  bool has_had_a_tool = false;
  std::vector<Strings> untried_tools;
  std::optional<ChildProcess> tool;
  std::optional<TextCollector> output;
};

Inspector::Inspector(EventLoop& loop, Reaper& reaper, const wire::Inspect& request,
                     const std::vector<Subject>& subjects, const std::vector<Descendant>& processes,
                     std::string_view search_path, std::function<void(wire::Inspection)> on_done)
    : loop_(loop),
      reaper_(reaper),
      on_done_(std::move(on_done)),
      search_path_(search_path),
      answer_{request.request},
      awaits_gpus_(request.gpus),
      advance_soon_(loop),
      deadline_(loop) {
  for (const Subject& subject : subjects) {
    const auto top = std::ranges::find(processes, subject.state.pid, &Descendant::pid);
    if (top == processes.end()) continue;
    const Descendant& worker = working_process(*top, processes);
    Trace& trace = traces_.emplace_back();
    trace.state = subject.state;
    trace.state.state = state_name(worker.state);
    for (const Descendant& process : processes) {
      if (process.serial != subject.serial) continue;
      trace.state.cpu_time += process.cpu_time;
      trace.state.rss += process.rss;
    }
    if (!request.stacks) continue;
    trace.is_behind_wrapper = worker.pid != subject.state.pid;
    trace.untried_tools = stack_commands(worker.pid, program_of(worker));
    trace.state.why_no_frames = "taking it took too long";
  }
  if (request.gpus) {
    gpu_probe_.emplace(loop, reaper, [this](std::vector<wire::GpuUse> gpus) {
      answer_.gpus = std::move(gpus);
      awaits_gpus_ = false;
      advance_soon_.soon([this] { advance(); });
    });
  }
  advance_soon_.soon([this] { advance(); });
  deadline_.after(wire::Inspect::kStackTimeLimit, [this] {
    for (Trace& trace : traces_) {
      trace.tool.reset();
      trace.untried_tools.clear();
    }
    advance();
  });
}

Inspector::~Inspector() = default;

void Inspector::advance() {
  auto running = static_cast<size_t>(std::ranges::count_if(traces_, &Trace::is_running));
  for (Trace& trace : traces_) {
    if (running == kToolsAtOnce || trace.is_running()) continue;
    while (!trace.is_running() && !trace.untried_tools.empty()) run_next_tool(trace);
    if (trace.is_running()) ++running;
  }
  if (running > 0 || awaits_gpus_ || is_done()) return;
  deadline_.cancel();
  for (Trace& trace : traces_) answer_.ranks.push_back(std::move(trace.state));
  std::exchange(on_done_, nullptr)(std::move(answer_));
}

void Inspector::run_next_tool(Trace& trace) {
  const Strings arguments = std::move(trace.untried_tools.front());
  trace.untried_tools.erase(trace.untried_tools.begin());
  try {
    Pipe pipe = make_pipe();
    ProcessSpec spec = helper_program(arguments);
    spec.environment.erase("DEBUGINFOD_URLS");  // no downloads while a rank is held
    spec.environment["PATH"] = search_path_;
    spec.stdio = {-1, pipe.write.get(), pipe.write.get()};
    trace.output.emplace(loop_, std::move(pipe.read), kOutputKept);
    trace.tool.emplace(reaper_, spec, SIGKILL, [this, &trace](const ProcessEnd&) {
      trace.state.frames = parse_stack(trace.output->text());
      if (trace.state.frames.empty()) {
        trace.state.why_no_frames = why_no_stack(trace.output->text(), trace.is_behind_wrapper);
      } else {
        trace.untried_tools.clear();
      }
      trace.output.reset();
      advance_soon_.soon([this] { advance(); });
    });
    if (!std::exchange(trace.has_had_a_tool, true)) trace.state.why_no_frames = "taking it took too long";
  } catch (const Error& error) {
    if (trace.has_had_a_tool) return;
    trace.state.why_no_frames = error.status() == exit_status::kOwnFailure
                                    ? error.what()
                                    : "none of eu-stack, gdb and py-spy is installed there";
  }
}

}  // namespace plaunch

#include "orted/ranks/inspector.hpp"

#include <algorithm>
#include <csignal>
#include <utility>

namespace plaunch {
namespace {

constexpr size_t kToolsAtOnce = 4;
constexpr size_t kOutputKept = size_t{256} * 1024;
constexpr size_t kDeepestStack = 128;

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

/// Looks through wrappers, which only wait for a child, to the process that does the work.
const Descendant& working_process(const Descendant& top, const std::vector<Descendant>& processes) {
  const Descendant* largest_child = nullptr;
  for (const Descendant& process : processes) {
    if (process.parent == top.pid && (largest_child == nullptr || process.rss > largest_child->rss))
      largest_child = &process;
  }
  const bool is_wrapper = largest_child != nullptr && top.threads == 1 &&
                          (top.name.ends_with("sh") ||
                           contains(read_file(formatted("/proc/{}/wchan", top.pid)).value_or(""), "wait"));
  return is_wrapper ? working_process(*largest_child, processes) : top;
}

/// "#1  0x7f... PMPI_Recv", "#1  0x7f... in PMPI_Recv () from ...", "#1  halo (n=2) at ...".
std::optional<std::string> native_frame(std::string_view line) {
  const auto fields = words(line);
  if (fields.size() < 2 || !fields[0].starts_with('#')) return std::nullopt;
  size_t name = fields[1].starts_with("0x") ? 2 : 1;
  if (name < fields.size() && fields[name] == "in") ++name;
  if (name == fields.size()) return "??";
  const std::string_view rest = line.substr(static_cast<size_t>(fields[name].data() - line.data()));
  return std::string(trimmed(rest.substr(0, std::min({rest.find(" ("), rest.find('(', 1), rest.find('@')}))));
}

}  // namespace

Strings parse_stack(std::string_view output) {
  Strings frames;
  int python_threads = 0;
  for (const std::string_view line : split(output, '\n')) {
    if (line.starts_with("Thread ") && ++python_threads > 1) break;
    if (auto frame = native_frame(line)) {
      frames.push_back(std::move(*frame));
    } else if (python_threads == 1 && line.starts_with("    ")) {
      frames.emplace_back(trimmed(line));
    }
  }
  frames.resize(std::min(frames.size(), kDeepestStack));
  return frames;
}

struct Inspector::Trace {
  bool is_running() const { return tool && tool->is_running(); }

  wire::RankState state;
  std::vector<Strings> untried_tools;
  std::optional<ChildProcess> tool;
  std::optional<TextCollector> output;
};

Inspector::Inspector(EventLoop& loop, Reaper& reaper, const std::vector<Subject>& subjects,
                     std::string search_path, std::function<void(std::vector<wire::RankState>)> on_done)
    : loop_(loop),
      reaper_(reaper),
      search_path_(std::move(search_path)),
      on_done_(std::move(on_done)),
      advance_soon_(loop),
      deadline_(loop) {
  const std::vector<Descendant> processes = find_descendants();
  for (const Subject& subject : subjects) {
    const auto top = std::ranges::find(processes, subject.pid, &Descendant::pid);
    if (top == processes.end()) continue;
    const Descendant& worker = working_process(*top, processes);
    Trace& trace = traces_.emplace_back();
    trace.state = {.rank = subject.rank, .state = state_name(worker.state), .silent_for = subject.silent_for};
    for (const Descendant& process : processes) {
      if (process.serial != subject.serial) continue;
      trace.state.cpu_time += process.cpu_time;
      trace.state.rss += process.rss;
    }
    trace.untried_tools = tools_for(worker);
    trace.state.why_no_frames = trace.untried_tools.empty()
                                    ? "none of eu-stack, gdb and py-spy is installed there"
                                    : "taking it took too long";
  }
  advance_soon_.soon([this] { advance(); });
  deadline_.after(wire::Inspect::kTimeLimit, [this] {
    for (Trace& trace : traces_) {
      trace.tool.reset();
      trace.untried_tools.clear();
    }
    advance();
  });
}

Inspector::~Inspector() = default;

std::vector<Strings> Inspector::tools_for(const Descendant& process) const {
  const std::string pid = std::to_string(process.pid);
  std::vector<Strings> tools{{"eu-stack", "-1", "-p", pid},
                             {"gdb", "-nx", "-batch", "-p", pid, "-ex", "backtrace"}};
  if (process.name.starts_with("python")) tools.insert(tools.begin(), {"py-spy", "dump", "--pid", pid});
  for (Strings& tool : tools) tool[0] = find_program(tool[0], search_path_).value_or("");
  std::erase_if(tools, [](const Strings& tool) { return !is_executable_file(tool[0]); });
  return tools;
}

void Inspector::advance() {
  auto running = static_cast<size_t>(std::ranges::count_if(traces_, &Trace::is_running));
  for (Trace& trace : traces_) {
    if (running == kToolsAtOnce || trace.is_running()) continue;
    while (!trace.is_running() && !trace.untried_tools.empty()) run_next_tool(trace);
    if (trace.is_running()) ++running;
  }
  if (running > 0) return;
  deadline_.cancel();
  std::vector<wire::RankState> states;
  for (Trace& trace : traces_) states.push_back(std::move(trace.state));
  std::exchange(on_done_, nullptr)(std::move(states));
}

void Inspector::run_next_tool(Trace& trace) {
  const Strings arguments = std::move(trace.untried_tools.front());
  trace.untried_tools.erase(trace.untried_tools.begin());
  try {
    Pipe pipe = make_pipe();
    ProcessSpec spec = helper_program(arguments);
    spec.environment.erase("DEBUGINFOD_URLS");  // no downloads while a rank is held
    spec.stdio = {-1, pipe.write.get(), pipe.write.get()};
    trace.output.emplace(loop_, std::move(pipe.read), kOutputKept);
    trace.tool.emplace(reaper_, spec, SIGKILL, [this, &trace](const ProcessEnd&) {
      trace.state.frames = parse_stack(trace.output->text());
      trace.state.why_no_frames = last_line(trace.output->text());
      if (!trace.state.frames.empty()) trace.untried_tools.clear();
      trace.output.reset();
      advance_soon_.soon([this] { advance(); });
    });
  } catch (const Error& error) {
    trace.state.why_no_frames = error.what();
  }
}

}  // namespace plaunch

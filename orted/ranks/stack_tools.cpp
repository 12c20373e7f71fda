#include "orted/ranks/stack_tools.hpp"

#include <algorithm>

#include "common/sys/descriptor.hpp"
#include "common/sys/process.hpp"

namespace plaunch {
namespace {

constexpr size_t kDeepestStack = 128;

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

unsigned yama_scope() {
  const std::string setting = read_file("/proc/sys/kernel/yama/ptrace_scope").value_or("");
  return to_number<unsigned>(trimmed(setting)).value_or(0);
}

}  // namespace

std::vector<Strings> stack_commands(pid_t pid, std::string_view program) {
  const std::string number = std::to_string(pid);
  std::vector<Strings> commands{{"eu-stack", "-1", "-p", number},
                                {"gdb", "-nx", "-batch", "-p", number, "-ex", "backtrace"}};
  if (contains(program, "python")) commands.insert(commands.begin(), {"py-spy", "dump", "--pid", number});
  return commands;
}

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

std::string why_no_stack(std::string_view output, bool is_behind_wrapper) {
  const std::string said = lowered(output);
  if (!contains(said, "not permitted") && !contains(said, "permission denied"))
    return said.empty() ? "the tool printed nothing" : std::string(last_line(output));
  const unsigned scope = yama_scope();
  if (scope > 1) return formatted("Yama forbids tracing there (kernel.yama.ptrace_scope is {})", scope);
  // A rank can let our tools in, but its children do not inherit that.
  if (scope == 1 && is_behind_wrapper)
    return "Yama forbids tracing a program behind a wrapper; have the wrapper exec it";
  return "tracing it is not permitted; another debugger may hold it";
}

}  // namespace plaunch

#include "launcher/client/commands_file.hpp"

#include <cctype>
#include <utility>

#include "common/sys/folders.hpp"
#include "common/values/parse.hpp"

namespace plaunch {
namespace {

/// Outside quotes and comments.
bool redirects_as_bash_does(std::string_view line) {
  char quote = 0;
  for (size_t i = 0; i < line.size(); ++i) {
    const char c = line[i];
    if (c == '\\' && quote != '\'') {
      ++i;
    } else if (quote != 0 ? c == quote : c == '\'' || c == '"') {
      quote = quote != 0 ? '\0' : c;
    } else if (quote == 0 && c == '#' && i > 0 && (line[i - 1] == ' ' || line[i - 1] == '\t')) {
      return false;
    } else if (quote == 0 && line.substr(i).starts_with("&>")) {
      return true;
    }
  }
  return false;
}

/// It makes sense only in a script, where the next line runs in the same shell.
bool is_meant_for_the_next_line(std::string_view line) {
  const size_t backslashes = line.size() - (line.find_last_not_of('\\') + 1);
  const std::string_view first = words(line).front();
  return backslashes % 2 == 1 || ((first == "cd" || first == "export" || first == "set") &&
                                  line.find_first_of(";&|") == std::string_view::npos);
}

/// `numbers` count from 1.
void warn_of(const std::vector<uint32_t>& numbers, const std::vector<std::string_view>& lines,
             const std::string& name, std::string_view trouble, Strings& warnings) {
  if (numbers.empty()) return;
  warnings.push_back(formatted(
      "{}:{}: {}{} {}", name, numbers.front(), quoted_text(trimmed(lines[numbers.front() - 1])),
      numbers.size() > 1 ? formatted(" (like {})", counted(numbers.size() - 1, "later line")) : "", trouble));
}

bool is_plain_sh(const Strings& shell) {
  const std::string name =
      base_name(base_name(shell.front()) == "env" && shell.size() > 1 ? shell[1] : shell.front());
  return name == "sh" || name == "dash";
}

}  // namespace

CommandsFile parse_commands(std::string_view text, const std::string& name, Strings shell) {
  const auto lines = split(text, '\n');
  if (shell.empty() && lines.front().starts_with("#!")) {
    for (const std::string_view word : words(lines.front().substr(2))) shell.emplace_back(word);
    // After these, a shell would take -c for a file.
    if (shell.size() > 1 && (shell.back() == "-" || shell.back() == "--")) shell.pop_back();
    // Otherwise it is a comment, such as "#!! do not edit".
    const bool is_a_name = shell.size() == 1 && std::isalpha(static_cast<unsigned char>(shell[0][0])) != 0;
    if (!is_a_name && !shell.empty() && !shell.front().starts_with('/')) shell.clear();
  }
  CommandsFile file{shell.empty() ? Strings{"/bin/sh"} : std::move(shell)};
  const bool warns = is_plain_sh(file.shell);
  std::vector<uint32_t> redirecting;
  std::vector<uint32_t> scripted;
  for (uint32_t i = 0; i < lines.size(); ++i) {
    const std::string_view command = trimmed(lines[i]);
    if (command.empty() || command.starts_with('#')) continue;
    file.commands.emplace_back(lines[i]);
    if (warns && redirects_as_bash_does(command)) redirecting.push_back(i + 1);
    if (is_meant_for_the_next_line(command)) scripted.push_back(i + 1);
  }
  if (file.commands.empty()) throw Error(formatted("{} has no command", name));
  if (file.commands.size() > kMostRanks)
    throw Error(formatted("{} has more than the limit of 16,000,000 commands", name));
  warn_of(redirecting, lines, name,
          "has '&>', which sh may read as a background job whose status is lost; write '> FILE 2>&1', or use "
          "--shell bash",
          file.warnings);
  warn_of(scripted, lines, name,
          "has no bearing on the next line, since each is a task with a shell of its own", file.warnings);
  return file;
}

}  // namespace plaunch

#include "launcher/cli/command_line.hpp"

#include <algorithm>
#include <utility>

#include "common/values/parse.hpp"
#include "launcher/cli/foreign_options.hpp"

namespace plaunch {
namespace {

/// Launchers disagree about these, so only a dialect takes them.
constexpr std::pair<std::string_view, std::string_view> kClashes[] = {
    {"c", "the number of ranks to Open MPI and --cpus-per-rank to srun; write -np or --cpus-per-rank"},
    {"s", "--preload-binary to Open MPI and --stdin to Intel MPI; write one of those"},
    {"machine", "-hosts to Hydra and -machinefile to Intel MPI; write one of those"},
    {"debug", "a debugger to Open MPI and --verbose to Hydra; write --terminal or --verbose"}};

Error unknown_option(const std::string& spelling, std::string_view name, std::string_view command) {
  if (const auto other = dialect_with(name)) {
    if (const Spelling* theirs = find_spelling(*other, name); theirs->kind == Spelling::Kind::refused)
      return refusal_of(*theirs, spelling);
    return Error(formatted("{} is an option of {}; to read the line as that does, give --dialect {} first",
                           spelling, launcher_of(*other), name_of(*other)));
  }
  if (const auto advice = advice_for_foreign_option(name))
    return Error(formatted("{} {}", spelling, *advice));
  Strings names;
  for (const OptionSpec& option : option_table()) {
    names.emplace_back(option.name);
    for (const std::string_view alias : words(option.aliases)) names.emplace_back(alias);
  }
  const auto guess = closest_word(name, names);
  return Error(formatted("unknown option {}; {}", quoted_text(spelling),
                         guess ? formatted("did you mean {}{}?", guess->size() <= 2 ? "-" : "--", *guess)
                               : formatted("see {} --help", command)));
}

class Scanner {
 public:
  Scanner(const Strings& arguments, Dialect dialect, std::string_view command)
      : arguments_(arguments), dialect_(dialect), command_(command) {}

  CommandLine run() {
    std::vector<Segment> segments(1);
    bool splitting = true;
    while (next_ < arguments_.size()) {
      const std::string& word = arguments_[next_++];
      Segment& segment = segments.back();
      if (splitting && word == ":") {
        segments.emplace_back();
      } else if (!splitting || !segment.command.empty() || word.size() < 2 || word[0] != '-') {
        segment.command.push_back(splitting && word == "\\:" ? ":" : word);
      } else if (word == "--") {
        splitting = false;
      } else {
        std::ranges::move(read_option(word), std::back_inserter(segment.settings));
        if (!changes_dialect(segment)) continue;
        segments.assign(1, {});
        next_ = 0;
      }
    }
    // Scripts that build a line in a loop leave one.
    const bool ends_in_colon =
        segments.size() > 1 && segments.back().settings.empty() && segments.back().command.empty();
    if (ends_in_colon && dialect_ != Dialect::plaunch) segments.pop_back();
    return {dialect_, std::move(segments)};
  }

 private:
  bool changes_dialect(const Segment& segment) {
    if (segment.settings.empty() || segment.settings.back().name != "dialect") return false;
    const Setting& setting = segment.settings.back();
    const Dialect named = at_place(setting.spelling, [&] { return parse_dialect(setting.value); });
    if (has_named_dialect_ && named != dialect_) throw Error("--dialect is given twice; give it once");
    has_named_dialect_ = true;
    return std::exchange(dialect_, named) != named;
  }

  Settings read_option(const std::string& word) {
    const size_t equals = word.find('=');
    const std::string spelling = word.substr(0, equals);
    const std::string name = spelling.substr(spelling.starts_with("--") ? 2 : 1);
    const auto attached = equals == std::string::npos ? std::nullopt : std::optional(word.substr(equals + 1));
    const OptionSpec* own = find_option(name);
    if (own != nullptr && own->is_inner()) own = nullptr;
    const Spelling* foreign =
        own == nullptr || dialect_ != Dialect::plaunch ? find_spelling(dialect_, name) : nullptr;
    if (foreign == nullptr && own == nullptr) throw unknown_option(spelling, name, command_);
    if (foreign == nullptr)
      return {{std::string(own->name), read_value(spelling, own->value_name, attached), spelling}};

    for (const auto& [clash, meanings] : kClashes) {
      if (dialect_ == Dialect::plaunch && name == clash)
        throw Error(formatted("{} is {}, or give --dialect first", spelling, meanings));
    }
    if (foreign->kind == Spelling::Kind::refused) throw refusal_of(*foreign, spelling);
    const std::string value = read_value(spelling, foreign->value_name, attached);
    const bool is_off = foreign->value_name.empty() && !at_place(spelling, [&] { return parse_flag(value); });
    return is_off ? Settings() : translate(*foreign, value, spelling);
  }

  std::string read_value(const std::string& spelling, std::string_view value_name,
                         const std::optional<std::string>& attached) {
    std::string value = attached ? *attached : value_name.empty() ? "true" : take_value(spelling, value_name);
    if (value_name == "K V" && !contains(value, "=")) value += "=" + take_value(spelling, value_name);
    return value;
  }

  const std::string& take_value(const std::string& spelling, std::string_view value_name) {
    if (next_ == arguments_.size())
      throw Error(formatted("{0} needs a value: {0} {1}", spelling, value_name));
    return arguments_[next_++];
  }

  const Strings& arguments_;
  Dialect dialect_;
  std::string_view command_;
  bool has_named_dialect_ = false;
  size_t next_ = 0;
};

}  // namespace

CommandLine split_command_line(const Strings& arguments, Dialect dialect, std::string_view command) {
  return Scanner(arguments, dialect, command).run();
}

}  // namespace plaunch

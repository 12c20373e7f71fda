#include "launcher/cli/dialect.hpp"

#include <algorithm>

#include "common/values/parse.hpp"
#include "launcher/cli/foreign_options.hpp"

namespace plaunch {
namespace {

Error unknown_option(const std::string& spelling, std::string_view name, std::string_view command) {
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
  Scanner(const Strings& arguments, std::string_view command) : arguments_(arguments), command_(command) {}

  std::vector<Segment> run() {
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
        segment.settings.push_back(read_option(word));
      }
    }
    return segments;
  }

 private:
  Setting read_option(const std::string& word) {
    const size_t equals = word.find('=');
    const std::string spelling = word.substr(0, equals);
    const std::string name = spelling.substr(spelling.starts_with("--") ? 2 : 1);
    const OptionSpec* option = find_option(name);
    if (option == nullptr) throw unknown_option(spelling, name, command_);
    Setting setting{std::string(option->name), "true", spelling};
    if (equals != std::string::npos) {
      setting.value = word.substr(equals + 1);
    } else if (!option->is_flag()) {
      setting.value = take_value(spelling, *option);
    }
    if (option->is_pair() && !contains(setting.value, "="))
      setting.value += "=" + take_value(spelling, *option);
    return setting;
  }

  const std::string& take_value(const std::string& spelling, const OptionSpec& option) {
    if (next_ == arguments_.size())
      throw Error(formatted("{0} needs a value: {0} {1}", spelling, option.value_name));
    return arguments_[next_++];
  }

  const Strings& arguments_;
  std::string_view command_;
  size_t next_ = 0;
};

}  // namespace

std::vector<Segment> split_command_line(const Strings& arguments, std::string_view command) {
  return Scanner(arguments, command).run();
}

}  // namespace plaunch

#include "launcher/ctl/command_line.hpp"

#include <unistd.h>

#define CXXOPTS_NO_REGEX
#include <cxxopts.hpp>

#include "common/sys/descriptor.hpp"
#include "common/values/parse.hpp"

namespace plaunch::ctl {

CommandLine::CommandLine(const Strings& arguments, std::string_view operand, size_t least, size_t most,
                         const std::vector<Option>& known) {
  cxxopts::Options parser("plaunch-ctl");
  parser.allow_unrecognised_options();
  for (const Option& option : known) {
    std::shared_ptr<cxxopts::Value> value = cxxopts::value<bool>();
    if (option.takes_value) value = cxxopts::value<std::string>();
    parser.add_options()(option.names, "", value);
  }
  std::vector<const char*> words{"plaunch-ctl"};
  for (const std::string& argument : arguments) words.push_back(argument.c_str());
  try {
    const cxxopts::ParseResult parsed = parser.parse(static_cast<int>(words.size()), words.data());
    operands = parsed.unmatched();
    for (const cxxopts::KeyValue& given : parsed.arguments()) {
      options[given.key()] = given.value();
      if (given.value() == "false") options.erase(given.key());
    }
  } catch (const std::exception& error) {
    throw Error(formatted("{}; see plaunch-ctl --help", error.what()));
  }
  for (const std::string& word : operands) {
    if (word.starts_with('-'))
      throw Error(formatted("unknown option {}; see plaunch-ctl --help", quoted_text(word)));
  }
  if (operands.size() < least) throw Error(formatted("{} is missing; see plaunch-ctl --help", operand));
  if (operands.size() > most)
    throw Error(
        formatted("{} is one {} too many; see plaunch-ctl --help", quoted_text(operands[most]), operand));
}

void say(std::string_view text) {
  std::string lines;
  const std::string shown = escaped(text);
  for (const std::string_view line : split(shown, '\n'))
    lines += formatted("{}{}\n", line.starts_with(' ') ? "" : "plaunch-ctl: ", line);
  write_all(STDERR_FILENO, lines);
}

}  // namespace plaunch::ctl

#include "launcher/batch/grants.hpp"

#include "common/sys/process.hpp"
#include "common/sys/text_file.hpp"
#include "common/values/parse.hpp"

namespace plaunch {

void Grants::add(std::string_view name, uint32_t slots) {
  budget_.spend(name);
  for (Host& host : parse_host_word(name)) {
    host.slots = slots;
    table_.add(std::move(host));
  }
}

bool has_value(const Environment& environment, std::string_view variable) {
  return !value_of(environment, variable).empty();
}

void read_lines(const Environment& environment, std::string_view variable,
                const std::function<void(const Fields&)>& use) {
  const std::string path = value_of(environment, variable);
  const std::string text = read_text_file(path, variable);
  size_t number = 0;
  for (const std::string_view line : split(text, '\n')) {
    ++number;
    if (const auto fields = words(line); !fields.empty())
      at_place(formatted("{} {}:{}", variable, path, number), [&] { use(fields); });
  }
}

Hosts read_slot_lines(const Environment& environment, std::string_view variable) {
  Grants grants;
  read_lines(environment, variable, [&](const Fields& fields) { grants.add(fields[0], 1); });
  return grants.take();
}

void grant_a_core_per_slot(Hosts& hosts) {
  for (Host& host : hosts) host.granted_cores = host.slots;
}

std::optional<uint32_t> number_in(const Environment& environment, std::string_view variable) {
  return to_number<uint32_t>(value_of(environment, variable));
}

std::optional<std::string> find_command(std::string_view name, const Environment& environment,
                                        const std::string& own_folder) {
  auto path = find_program(std::string(name), value_of(environment, "PATH"));
  if (path && is_executable_file(*path)) return path;
  path = formatted("{}/{}", own_folder, name);
  return own_folder.starts_with('/') && is_executable_file(*path) ? path : std::nullopt;
}

std::optional<std::string> answer_of(const std::optional<std::string>& command, const Strings& arguments) {
  constexpr Millis kPatience = 10s;
  if (!command) return std::nullopt;
  Strings line = arguments;
  line.insert(line.begin(), *command);
  try {
    Captured answer = run_captured(helper_program(std::move(line)), kPatience);
    return answer.succeeded ? std::optional(std::move(answer.out)) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace plaunch

#include "launcher/batch/grants.hpp"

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

}  // namespace plaunch

#include "launcher/cli/dialect.hpp"

#include <algorithm>
#include <filesystem>

#include "common/sys/blocking.hpp"
#include "common/sys/folders.hpp"
#include "common/values/parse.hpp"

namespace plaunch {
namespace {

struct Launcher {
  Dialect dialect;
  std::string_view name;
  std::string_view title;  // tools look for these words in --version
  SpellingTable (*table)();
  SpellingTable (*base)();
};

constexpr Launcher kLaunchers[] = {
    {Dialect::open_mpi4, "openmpi", "Open MPI 4", open_mpi4_table, open_mpi4_table},
    {Dialect::open_mpi5, "openmpi5", "Open MPI 5", open_mpi5_table, open_mpi4_table},
    {Dialect::hydra, "mpich", "MPICH's Hydra", hydra_table, hydra_table},
    {Dialect::intel, "intel", "Intel(R) MPI Library", intel_table, hydra_table}};

const Launcher& launcher(Dialect dialect) {
  return *std::ranges::find(kLaunchers, dialect, &Launcher::dialect);
}

}  // namespace

Dialect parse_dialect(std::string_view name) {
  if (name == "plaunch") return Dialect::plaunch;
  const auto* found = std::ranges::find(kLaunchers, name, &Launcher::name);
  if (found == std::end(kLaunchers))
    throw Error(formatted("{} is not one of openmpi, openmpi5, mpich, intel and plaunch", quoted_text(name)));
  return found->dialect;
}

std::string_view name_of(Dialect dialect) {
  return dialect == Dialect::plaunch ? "plaunch" : launcher(dialect).name;
}

std::string_view launcher_of(Dialect dialect) {
  return dialect == Dialect::plaunch ? "plaunch" : launcher(dialect).title;
}

Dialect dialect_of_path(std::string path) {
  constexpr int kMostLinks = 40;
  for (int link = 0; link < kMostLinks && !path.empty() && base_name(path) != "plaunch"; ++link) {
    const Blocking blocking(path);
    std::error_code error;
    const auto folder =
        std::filesystem::canonical(std::filesystem::absolute(path, error).parent_path(), error);
    const auto* found = std::ranges::find(kLaunchers, folder.filename().string(), &Launcher::name);
    if (found != std::end(kLaunchers) && folder.parent_path().filename() == "as") return found->dialect;
    const std::string target = link_target(path);
    path = target.empty() ? "" : (folder / target).string();
  }
  return Dialect::plaunch;
}

Dialect default_dialect(const Environment& environment, Dialect implied) {
  const std::string name = value_of(environment, "PLAUNCH_OPT_DIALECT");
  if (implied != Dialect::plaunch || name.empty()) return implied;
  return at_place("PLAUNCH_OPT_DIALECT", [&] { return parse_dialect(name); });
}

const Spelling* find_spelling(SpellingTable table, std::string_view name) {
  const auto found =
      std::ranges::find_if(table, [&](const Spelling& one) { return has_word(one.names, name); });
  return found == table.end() ? nullptr : &*found;
}

const Spelling* find_spelling(Dialect dialect, std::string_view name) {
  if (dialect != Dialect::plaunch) {
    const Spelling* own = find_spelling(launcher(dialect).table(), name);
    return own != nullptr ? own : find_spelling(launcher(dialect).base(), name);
  }
  const Spelling* first = nullptr;
  for (const Launcher& other : kLaunchers) {
    const Spelling* found = find_spelling(other.table(), name);
    if (found != nullptr && found->kind != Spelling::Kind::refused) return found;
    if (first == nullptr) first = found;
  }
  return first;
}

std::optional<Dialect> dialect_with(std::string_view name) {
  for (const Launcher& other : kLaunchers) {
    if (find_spelling(other.table(), name) != nullptr) return other.dialect;
  }
  return std::nullopt;
}

Error refusal_of(const Spelling& spelling, const std::string& as_written) {
  return Error(formatted("{} is not supported; {}", as_written, spelling.text));
}

Settings translate(const Spelling& spelling, const std::string& value, const std::string& as_written) {
  if (spelling.kind == Spelling::Kind::refused) throw refusal_of(spelling, as_written);
  Settings settings;
  if (spelling.translate != nullptr)
    settings = at_place(as_written, [&] { return spelling.translate(value); });
  for (const std::string_view word : words(spelling.text)) {
    const size_t equals = word.find('=');
    settings.push_back(
        {std::string(word.substr(0, equals)),
         equals == std::string_view::npos ? "true" : replaced(word.substr(equals + 1), "$", value)});
  }
  for (Setting& setting : settings) {
    setting.spelling = as_written;
    setting.reach = spelling.reach;
  }
  return settings;
}

Settings translate_directives(SpellingTable table, std::string_view value) {
  Settings settings;
  for (const std::string_view directive : split(value, ',')) {
    const size_t equals = directive.find('=');
    const std::string name = lowered(directive.substr(0, equals));
    const Spelling* spelling = find_spelling(table, name);
    if (spelling == nullptr) {
      Strings known;
      for (const Spelling& one : table) known.emplace_back(words(one.names).front());
      throw Error(formatted("{} is not one of {}", quoted_text(name), joined(known, ", ")));
    }
    const bool is_flag = spelling->value_name.empty();
    const std::string given =
        equals == std::string_view::npos ? "" : std::string(directive.substr(equals + 1));
    if (is_flag && !given.empty() && !parse_flag(given)) continue;
    std::ranges::move(translate(*spelling, given, name), std::back_inserter(settings));
  }
  return settings;
}

}  // namespace plaunch

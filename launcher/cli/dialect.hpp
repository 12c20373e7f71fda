#pragma once

// A dialect is a table of another launcher's spellings, each of which stands for some of plaunch's own
// options.

#include "common/values/error.hpp"
#include "launcher/cli/option_table.hpp"

namespace plaunch {

using Settings = std::vector<Setting>;

struct Spelling {
  enum class Kind : uint8_t { served, already_so, refused };

  std::string_view names;       // separated by blanks
  std::string_view value_name;  // as in OptionSpec
  Kind kind = Kind::served;
  /// If it is served, options such as "map-by=ppr:$:package tag-output", where $ is its value. If it is
  /// refused, what to do instead.
  std::string_view text;
  Setting::Reach reach = Setting::Reach::own;
  Settings (*translate)(const std::string& value) = nullptr;  // in place of `text`; throws Error
};

constexpr Spelling means(std::string_view names, std::string_view value_name, std::string_view options,
                         Setting::Reach reach = Setting::Reach::own) {
  return {names, value_name, Spelling::Kind::served, options, reach};
}
constexpr Spelling read_by(std::string_view names, std::string_view value_name,
                           Settings (*translate)(const std::string&),
                           Setting::Reach reach = Setting::Reach::own) {
  return {names, value_name, Spelling::Kind::served, "", reach, translate};
}
/// It asks for what plaunch does anyway.
constexpr Spelling already_so(std::string_view names, std::string_view value_name = "") {
  return {names, value_name, Spelling::Kind::already_so};
}
constexpr Spelling refused(std::string_view names, std::string_view value_name, std::string_view advice) {
  return {names, value_name, Spelling::Kind::refused, advice};
}

/// The advice for each launcher's options that start a debugger.
constexpr std::string_view kUseATerminal =
    "run the ranks under the debugger, and give one a terminal with --terminal RANK";

using SpellingTable = std::span<const Spelling>;
SpellingTable open_mpi4_table();
/// What it adds to Open MPI 4's or changes, as Intel's does to Hydra's.
SpellingTable open_mpi5_table();
SpellingTable hydra_table();
SpellingTable intel_table();
/// Hydra's -binding is -bind-to. In Intel's, as "domain=omp;order=scatter", each key is an I_MPI_PIN
/// variable.
Settings translate_binding(const std::string& value);

/// As --dialect and the folders in libexec/plaunch/as name it. Throws Error.
Dialect parse_dialect(std::string_view name);
std::string_view name_of(Dialect dialect);
/// "Open MPI 4".
std::string_view launcher_of(Dialect dialect);
/// The dialect of a folder in libexec/plaunch/as, if `path` is a file there or a link to one. It blocks.
Dialect dialect_of_path(std::string path);
/// Unless the line says otherwise. Throws Error.
Dialect default_dialect(const Environment& environment, Dialect implied);

const Spelling* find_spelling(SpellingTable table, std::string_view name);
/// For Dialect::plaunch, that of the first launcher in which it is not refused.
const Spelling* find_spelling(Dialect dialect, std::string_view name);
/// The first launcher that has such an option.
std::optional<Dialect> dialect_with(std::string_view name);

Error refusal_of(const Spelling& spelling, const std::string& as_written);
/// `as_written` is for errors. Throws Error, also if it is refused.
Settings translate(const Spelling& spelling, const std::string& value, const std::string& as_written);
/// For a value such as "tag,dir=out", whose words are the table's.
Settings translate_directives(SpellingTable table, std::string_view value);

}  // namespace plaunch

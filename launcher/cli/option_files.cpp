#include "launcher/cli/option_files.hpp"

#include <unistd.h>

#include <algorithm>

#include "common/sys/blocking.hpp"
#include "common/sys/folders.hpp"
#include "common/sys/text_file.hpp"
#include "launcher/cli/option_values.hpp"

namespace plaunch {
namespace {

/// A # or, as in Open MPI's app files, a lone // starts one only where it starts a word, outside quotes.
std::string_view without_comment(std::string_view line) {
  char quote = 0;
  for (size_t i = 0; i < line.size(); ++i) {
    const char c = line[i];
    const bool is_mark = c == '#' || line.substr(i, 3) == "// " || line.substr(i) == "//";
    if (is_mark && quote == 0 && (i == 0 || line[i - 1] == ' ' || line[i - 1] == '\t'))
      return line.substr(0, i);
    if (quote == 0 ? c == '"' || c == '\'' : c == quote) quote = quote == 0 ? c : '\0';
  }
  return line;
}

/// Removes the settings of this name, and gives their values.
Strings take(CommandLine& line, std::string_view name) {
  Strings values;
  const auto take_from = [&](Settings& settings) {
    for (const Setting& setting : settings) {
      if (setting.name == name) values.push_back(setting.value);
    }
    std::erase_if(settings, [&](const Setting& setting) { return setting.name == name; });
  };
  take_from(line.defaults);
  for (Segment& segment : line.segments) take_from(segment.settings);
  return values;
}

void append(Settings& settings, const Settings& more) {
  settings.insert(settings.end(), more.begin(), more.end());
}

class Reader {
 public:
  Reader(CommandLine& line, const Environment& environment) : line_(line), environment_(environment) {}

  void run() {
    Strings app_files = take(line_, "app");
    if (app_files.empty() && !value_of(environment_, "PLAUNCH_OPT_APP").empty() &&
        line_.segments.front().command.empty())
      app_files = {value_of(environment_, "PLAUNCH_OPT_APP")};
    if (app_files.size() > 1) throw Error("there are two files of programs; join them into one");
    const bool skips_defaults =
        !take(line_, "no-default-files").empty() || (line_.dialect == Dialect::hydra && !app_files.empty());
    for (const std::string& path : skips_defaults ? Strings() : default_files())
      add_programs(path, "the file of options");
    if (!app_files.empty() && !add_programs(app_files.front(), "the app file") &&
        line_.segments.front().command.empty())
      throw Error(
          formatted("{}: it names no program; write one on each line, after its options", app_files.front()));
    for (const std::string& list : take(line_, "tune-files")) {
      for (const std::string& path : parse_names(list)) add_tune_file(path);
    }
    for (const std::string& path : take(line_, "tools-file")) {
      for (const FileLine& tool : read(path, "the tools file"))
        append(line_.defaults, translate(*find_spelling(Dialect::intel, "gtool"), tool.text, tool.place));
    }
    take(line_, "no-default-files");
    if (!take(line_, "app").empty() || !take(line_, "tune-files").empty())
      throw Error("a file of options cannot name another of its kind");
    spread_settings();
  }

 private:
  Strings default_files() const {
    const std::string home = value_of(environment_, "HOME");
    const std::string intel = value_of(environment_, "I_MPI_ROOT");
    Strings paths;
    if (line_.dialect == Dialect::hydra)
      paths = {value_of(environment_, "HYDRA_CONFIG_FILE"), home + "/.mpiexec.hydra.conf"};
    if (line_.dialect == Dialect::intel) paths = {home + "/.mpiexec.conf", "mpiexec.conf"};
    if (line_.dialect == Dialect::intel && !intel.empty())
      paths.insert(paths.begin(), intel + "/intel64/etc/mpiexec.conf");
    std::erase_if(paths, [](const std::string& path) { return !is_there_to_read(path); });
    // Hydra reads only the first.
    if (line_.dialect == Dialect::hydra && paths.size() > 1) paths.resize(1);
    return paths;
  }

  std::vector<FileLine> read(const std::string& path, std::string_view role) {
    line_.files_read.push_back(path);
    return lines_of(read_text_file(path, role), path);
  }

  std::vector<Segment> segments_in(const FileLine& line) const {
    CommandLine found =
        at_place(line.place, [&] { return split_command_line(parse_words(line.text), line_.dialect); });
    if (found.dialect != line_.dialect)
      throw Error(formatted("{}: give --dialect on the command line", line.place));
    for (Segment& segment : found.segments) {
      for (Setting& setting : segment.settings)
        setting.spelling = formatted("{}: {}", line.place, setting.spelling);
    }
    return std::move(found.segments);
  }

  /// Options with no program after them are for all. False if the file has only those.
  bool add_programs(const std::string& path, std::string_view role) {
    std::vector<Segment> programs;
    for (const FileLine& line : read(path, role)) {
      for (Segment& segment : segments_in(line)) {
        if (segment.command.empty()) append(line_.defaults, segment.settings);
        if (!segment.command.empty()) programs.push_back(std::move(segment));
      }
    }
    if (programs.empty()) return false;
    if (line_.segments.size() > 1 || !line_.segments.front().command.empty())
      throw Error(formatted("{} names the programs, so leave them off the command line", path));
    // The command line's options then hold for each program, unless its line says otherwise.
    Settings given = std::move(line_.segments.front().settings);
    for (Setting& setting : given) {
      // A list of hosts serves the other programs anyway, and copies would add to its slots.
      if (setting.name != "host") setting.reach = Setting::Reach::all;
    }
    programs.front().settings.insert(programs.front().settings.begin(), given.begin(), given.end());
    line_.segments = std::move(programs);
    return true;
  }

  /// Each line is "KEY = VALUE", or options such as "-x A=1 --mca btl self".
  void add_tune_file(const std::string& path) {
    for (const FileLine& line : read(path, "the tune file")) {
      const size_t equals = line.text.find('=');
      if (!line.text.starts_with('-') && equals != std::string::npos) {
        const std::string_view text = line.text;
        line_.defaults.push_back(
            {"mca", formatted("{}={}", trimmed(text.substr(0, equals)), unquoted(text.substr(equals + 1))),
             line.place});
        continue;
      }
      for (const Segment& segment : segments_in(line)) {
        if (!segment.command.empty())
          throw Error(formatted("{}: {} is not like KEY = VALUE, -mca KEY VALUE or -x NAME", line.place,
                                quoted_text(line.text)));
        append(line_.defaults, segment.settings);
      }
    }
  }

  void spread_settings() {
    if (line_.dialect == Dialect::open_mpi5) {
      // It gives the first program's variables to all.
      for (Setting& setting : line_.segments.front().settings) {
        if (has_word("export put-before put-after do-not-forward", setting.name))
          setting.reach = Setting::Reach::all;
      }
    }
    std::vector<Settings> inherited(line_.segments.size());
    for (size_t from = 0; from < inherited.size(); ++from) {
      for (const Setting& setting : line_.segments[from].settings) {
        if (setting.reach != Setting::Reach::all ||
            find_option(setting.name)->scope != OptionSpec::Scope::program)
          continue;
        for (size_t to = 0; to < inherited.size(); ++to) {
          if (to != from) inherited[to].push_back(setting);
        }
      }
    }
    for (size_t to = 0; to < inherited.size(); ++to) {
      append(inherited[to], line_.segments[to].settings);
      line_.segments[to].settings = std::move(inherited[to]);
    }
  }

  CommandLine& line_;
  const Environment& environment_;
};

}  // namespace

void add_option_files(CommandLine& line, const Environment& environment) { Reader(line, environment).run(); }

std::vector<FileLine> lines_of(std::string_view text, const std::string& path) {
  std::vector<FileLine> lines;
  bool goes_on = false;
  size_t number = 0;
  // Text pasted from a web page or a chat has no-break spaces.
  const std::string plain = replaced(text, "\xc2\xa0", " ");
  for (const std::string_view whole : split(plain, '\n')) {
    ++number;
    std::string_view line = trimmed(without_comment(whole));
    if (line.empty()) continue;
    if (!goes_on) lines.push_back({"", formatted("{}:{}", path, number)});
    goes_on = line.ends_with('\\');
    if (goes_on) line.remove_suffix(1);
    lines.back().text.append(line).append(goes_on ? " " : "");
  }
  return lines;
}

bool is_there_to_read(const std::string& path) {
  const Blocking blocking(path);
  const auto file = status_of(path);
  return file && S_ISREG(file->st_mode) && access(path.c_str(), R_OK) == 0;
}

}  // namespace plaunch

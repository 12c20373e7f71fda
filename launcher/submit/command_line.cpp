#include "launcher/submit/command_line.hpp"

#include <algorithm>

#include "common/values/error.hpp"

namespace plaunch::submit {
namespace {

/// These values stand in directives, which every system reads in its own way.
bool is_plain(std::string_view value) {
  constexpr std::string_view kMarks = ".,:@+/-";
  const auto is_allowed = [&](char letter) {
    return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') ||
           (letter >= '0' && letter <= '9') || letter == '_' || kMarks.find(letter) != std::string_view::npos;
  };
  return !value.empty() && !contains(kMarks, value.substr(0, 1)) && std::ranges::all_of(value, is_allowed);
}

std::optional<uint64_t> digits(std::string_view text, size_t least, size_t most) {
  return text.size() >= least && text.size() <= most ? to_number<uint64_t>(text) : std::nullopt;
}

/// "[DAYS-]HH:MM:SS", or 0.
uint64_t seconds_on_clock(std::string_view text) {
  const size_t dash = text.find('-');
  const bool has_days = dash != std::string_view::npos;
  const auto parts = split(has_days ? text.substr(dash + 1) : text, ':');
  if (parts.size() != 3) return 0;
  const auto days = digits(has_days ? text.substr(0, dash) : "0", 1, 4);
  const auto hours = digits(parts[0], 1, 5);
  const auto minutes = digits(parts[1], 2, 2);
  const auto seconds = digits(parts[2], 2, 2);
  return days && hours && minutes && seconds ? ((*days * 24 + *hours) * 60 + *minutes) * 60 + *seconds : 0;
}

/// "90", "30m", or 0.
uint64_t seconds_with_unit(std::string_view text) {
  constexpr std::pair<char, uint64_t> kUnits[] = {{'s', 1}, {'m', 60}, {'h', 3600}, {'d', 86400}};
  for (const auto& [unit, seconds] : kUnits) {
    if (text.ends_with(unit)) return digits(text.substr(0, text.size() - 1), 1, 8).value_or(0) * seconds;
  }
  return digits(text, 1, 8).value_or(0);
}

uint64_t parse_time(std::string_view text) {
  const uint64_t seconds = contains(text, ":") ? seconds_on_clock(text) : seconds_with_unit(text);
  if (seconds == 0) throw Error("--time takes 30m, 2h, a number of seconds, or HH:MM:SS");
  return seconds;
}

uint64_t parse_nodes(std::string_view text) {
  const auto nodes = digits(text, 1, 7);
  if (!nodes || text.starts_with('0')) throw Error("--nodes takes a number from 1");
  return *nodes;
}

const BatchSystem* parse_scheduler(std::string_view key) {
  Strings keys;
  for (const BatchSystem* system : batch_systems()) {
    const auto submitter = system->submitter();
    if (submitter && submitter->key == key) return system;
    if (submitter) keys.emplace_back(submitter->key);
  }
  const std::string last = std::move(keys.back());
  keys.pop_back();
  throw Error(formatted("--scheduler takes {} or {}", joined(keys, ", "), last));
}

}  // namespace

CommandLine parse_command_line(const Strings& arguments) {
  CommandLine line;
  std::string scheduler;
  std::string nodes;
  std::string time;
  const std::map<std::string_view, std::string*> plain_values{{"--scheduler", &scheduler},
                                                              {"--nodes", &nodes},
                                                              {"--time", &time},
                                                              {"--partition", &line.request.partition},
                                                              {"--account", &line.request.account},
                                                              {"--name", &line.request.name}};
  auto word = arguments.begin();
  for (; word != arguments.end() && *word != "--"; ++word) {
    const size_t equals = word->find('=');
    const std::string option = word->substr(0, equals);
    const auto take_value = [&] {
      if (equals != std::string::npos) return word->substr(equals + 1);
      if (++word == arguments.end()) throw Error(option + " needs a value");
      return *word;
    };
    if (option == "--help" || option == "-h") return {.help = true};
    if (option == "--wait") {
      line.wait = true;
    } else if (option == "--print") {
      line.print = true;
    } else if (option == "--submit-arg") {
      line.submit_arguments.push_back(take_value());
    } else if (const auto place = plain_values.find(option); place != plain_values.end()) {
      *place->second = take_value();
      if (!is_plain(*place->second))
        throw Error(option +
                    " takes letters, digits and _.,:@+/- only; give anything else with --submit-arg");
    } else {
      throw Error(formatted("unknown option {}; plaunch's own arguments go after --", *word));
    }
  }
  if (arguments.end() - word < 2) throw Error("nothing to run; give plaunch's arguments after --");
  line.plaunch_arguments.assign(word + 1, arguments.end());
  if (!nodes.empty()) line.request.nodes = parse_nodes(nodes);
  if (!scheduler.empty()) line.system = parse_scheduler(scheduler);
  if (!time.empty()) line.request.seconds = parse_time(time);
  return line;
}

std::string_view usage() {
  return R"(usage: plaunch-batch [--scheduler slurm|pbs|lsf|sge] [--nodes N] [--time T] [--partition P] [--account A]
                     [--name J] [--wait] [--print] [--submit-arg ARG]... -- PLAUNCH_ARGS...

Submits a job that runs plaunch PLAUNCH_ARGS, sized from -np, -N and the per-rank resources.
  --time T          30m, 2h, 90 (seconds) or HH:MM:SS
  --wait            wait for the job, and return its exit status
  --print           show the job script and submit nothing
  --submit-arg ARG  pass ARG to sbatch, qsub or bsub
)";
}

}  // namespace plaunch::submit

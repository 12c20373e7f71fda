#include "launcher/cli/placement_values.hpp"
#include "launcher/cli/typed_values.hpp"

namespace plaunch {
namespace {

using namespace typed;
constexpr auto kProgram = OptionSpec::Scope::program;
constexpr auto kList = OptionSpec::Scope::list;

constexpr OptionSpec inner(std::string_view name, std::string_view value_name, void (*apply)(Use),
                           OptionSpec::Scope scope = OptionSpec::Scope::job, uint8_t purposes = kAnyJob) {
  return {"", name, "", value_name, "", apply, scope, purposes};
}

void set_file_pattern(Use use, Stream stream) {
  use.all.output.file_patterns.at(static_cast<size_t>(stream)) = parse_pattern(use.argument.value());
  use.all.output.only_to_files.at(static_cast<size_t>(stream)) = true;
}

void set_xml_file(Use use) {
  use.all.output.xml = true;
  if (use.argument.value() == "-") return;
  use.all.output.file_patterns.fill(replaced(as<NotEmpty>(use), "%", "%%"));
  use.all.output.only_to_files.fill(true);
}

/// "COMMAND:RANKS", as in Intel MPI's -gtool.
wire::Wrapper parse_wrapper(std::string_view text) {
  const size_t colon = text.rfind(':');
  if (colon == std::string_view::npos) throw Error(formatted("{} is not COMMAND:RANKS", quoted_text(text)));
  const std::string_view ranks = trimmed(text.substr(colon + 1));
  if (contains(ranks, "=") || contains(ranks, "@"))
    throw Error(
        formatted("plaunch can only run ranks under a tool, so write {} as ranks alone, such as 0-3 or all",
                  quoted_text(ranks)));
  wire::Wrapper wrapper{parse_words(text.substr(0, colon)),
                        parse_rank_list(ranks == "all" ? "" : parse_not_empty(ranks))};
  if (wrapper.command.empty()) throw Error("it names no command");
  return wrapper;
}

void set_universe(Use use) {
  const std::string word = lowered(use.argument.value());
  use.all.placement.universe =
      word == "system" || word == "infinite" ? std::nullopt : std::optional(as<Count<1>>(use));
}

// clang-format off
constexpr OptionSpec kInnerOptions[] = {
  inner("default-hosts-file", "FILE", [](Use u) { u.all.default_hostfile = u.argument.value(); }, kList, kAnyJob | kPoolStart),
  inner("counted-hostfile", "FILE", [](Use u) { u.all.hostfile = as<NotEmpty>(u); u.all.turn_rules().file_counts_win = true; }),
  inner("skip-this-machine", "", [](Use u) { u.all.skips_this_machine = as<Flag>(u); }, OptionSpec::Scope::job, kAnyJob | kPoolStart),
  inner("most-hosts", "N", [](Use u) { u.all.most_hosts = as<Count<1>>(u); }),
  inner("ignore-batch-systems", "NAMES", [](Use u) { u.all.ignored_batch_systems = parse_names(u.argument.value()); }),
  inner("ranks-per-turn", "K", [](Use u) { u.all.turn_rules().per_turn = as<Count<1>>(u); }),
  inner("one-per-turn", "", [](Use u) { u.all.turn_rules().takes_one = true; }),
  inner("order-of-turns", "HOW", [](Use u) {
    u.all.turn_rules().order = one_of<TurnRules::Order>(u.argument.value(),
        {{"ascending", TurnRules::Order::ascending}, {"descending", TurnRules::Order::descending}}); }),
  inner("rank-map", "MAP", [](Use u) { u.all.turn_rules().rank_map = parse_rank_map(u.argument.value()); }),
  inner("universe", "N", set_universe),

  inner("cpus-per-mapped-rank", "N", [](Use u) { u.all.stated.cpus_per_proc = as<Count<1>>(u); }),
  inner("ranks-per-package", "K", [](Use u) { u.all.stated.per_package = as<Count<1>>(u); }),
  inner("keep-default-binding", "", [](Use u) { u.all.stated.keeps_default_binding = true; }),
  inner("pin-as-intel", "", [](Use u) { u.all.stated.pinning = true; }),

  inner("search-first", "DIRS", [](Use u) { u.program.search_first = as<NotEmpty>(u); }, kProgram),
  inner("search-first-for-all", "DIRS", [](Use u) { u.all.stated.for_all.search_first = as<NotEmpty>(u); }),
  inner("wdir-for-all", "DIR", [](Use u) { u.all.stated.for_all.directory = as<NotEmpty>(u); }),
  inner("start-in-stage", "", [](Use u) { u.all.starts_in_stage = true; }),
  inner("forward-only", "NAMES", [](Use u) { u.program.forwards_only = parse_names(u.argument.value()); }, kProgram),
  inner("forward-only-for-all", "NAMES", [](Use u) { u.all.stated.for_all.forwards_only = parse_names(u.argument.value()); }),
  inner("forward-all", "", [](Use u) { u.all.stated.for_all.forwards_only.reset(); u.all.clean_environment = false; }),
  inner("do-not-forward", "NAMES", [](Use u) {
    for (std::string& name : parse_names(u.argument.value())) u.program.not_forwarded.push_back(std::move(name)); }, kProgram),
  inner("put-before", "K V", [](Use u) { u.program.variable_edits.emplace_back(u.argument.value(), true); }, kProgram),
  inner("put-after", "K V", [](Use u) { u.program.variable_edits.emplace_back(u.argument.value(), false); }, kProgram),
  inner("variable-list", "LIST", [](Use u) { u.all.stated.variable_list = u.argument.value(); }),
  inner("variable-separator", "CHARACTER", [](Use u) { u.all.stated.variable_separator = as<NotEmpty>(u).front(); }),
  inner("mpi-prefix", "DIR", [](Use u) { u.all.stated.mpi_prefix = u.argument.value(); }),
  inner("run-under", "CMD:RANKS", [](Use u) { u.all.wrappers.push_back(parse_wrapper(u.argument.value())); }, kList),
  inner("number-programs", "", [](Use u) { u.all.numbers_programs = true; }),

  inner("tag-pattern", "PATTERN", [](Use u) { u.all.output.tag_pattern = parse_pattern(u.argument.value()); }),
  inner("rank-label", "PATTERN", [](Use u) { u.all.stated.rank_label = u.argument.value(); u.all.output.tag = true; }),
  inner("stdout-pattern", "PATTERN", [](Use u) { set_file_pattern(u, Stream::out); }),
  inner("stderr-pattern", "PATTERN", [](Use u) { set_file_pattern(u, Stream::err); }),
  inner("output-file", "PATH", [](Use u) { u.all.stated.output_file = as<NotEmpty>(u); }),
  inner("only-to-files", "", [](Use u) { u.all.output.only_to_files.fill(as<Flag>(u)); }),
  inner("xml-to", "FILE", set_xml_file),
  inner("process-table", "", [](Use u) { u.all.look.process_table = true; }),
  inner("exit-codes", "", [](Use u) { u.all.look.exit_codes = true; }),
  inner("pid-file", "FILE", [](Use u) { u.all.look.pid_file = as<NotEmpty>(u); }),

  // These name files of options, which take their place before any is applied.
  inner("tune-files", "FILES", nullptr),
  inner("tools-file", "FILE", nullptr),
  inner("no-default-files", "", nullptr),
};
// clang-format on

}  // namespace

std::span<const OptionSpec> inner_option_table() { return kInnerOptions; }

}  // namespace plaunch

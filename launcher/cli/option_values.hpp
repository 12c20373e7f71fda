#pragma once

// The options whose values have a grammar of their own. Each throws Error.

#include "common/values/parse.hpp"
#include "launcher/cli/options.hpp"

namespace plaunch {

template <class Choice>
Choice one_of(std::string_view text, std::initializer_list<std::pair<std::string_view, Choice>> choices) {
  Strings names;
  for (const auto& [name, choice] : choices) {
    if (lowered(text) == name) return choice;
    names.emplace_back(name);
  }
  throw Error(formatted("{} is not one of {}", quoted_text(text), joined(names, ", ")));
}

void apply_gpu_bind(std::string_view text, PlacementRequest& request);
/// "N" or "MIN:MAX".
void apply_rank_count(std::string_view text, Demand& demand);
RankVariables parse_rank_variables(std::string_view text);
/// For paths within the ranks' folder.
std::string parse_file_pattern(std::string_view text);
void apply_resource(std::string_view text, Demand& demand);
/// "K=V", or a name or pattern to take values from `source`.
void apply_variable(std::string_view text, const Environment& source, Environment& target, Strings& warnings);
/// "K=V" or, to name another separator than a colon, "K[;]=V".
void apply_variable_edit(std::string_view text, bool prepends, const Environment& source,
                         Environment& target);
/// "DIR" or "DIR:nocopy,nojobid".
void apply_output_folder(std::string_view text, Options& options);
/// Hydra's, for a tag or the name of a file.
std::string parse_pattern(std::string_view text);
std::string parse_interface(std::string_view text);
/// "a,n[1-3]".
std::set<std::string> parse_host_names(std::string_view text);
/// Without blanks around it, or a pair of quotes.
std::string_view unquoted(std::string_view text);
/// "A,B".
Strings parse_names(std::string_view text);
Bounds<uint32_t> parse_cpu_bounds(std::string_view text);
Bounds<uint64_t> parse_memory_bounds(std::string_view text);
StdinTarget parse_stdin_target(std::string_view text);
Millis parse_positive_duration(std::string_view text);
/// Zero means no limit.
std::optional<Millis> parse_time_limit(std::string_view text);
std::string parse_not_empty(std::string_view text);
Transport parse_ssh_kind(std::string_view text);
/// Whether a rank sees all of the job's GPUs on its host.
bool parse_gpu_visibility(std::string_view text);
Rank parse_rank(std::string_view text);
/// "0-3,7". An empty text gives an empty list.
std::vector<RankRange> parse_rank_list(std::string_view text);
void check_pool_name(std::string_view name);
/// "TERM", "SIGTERM", "term" or "15".
int parse_signal(std::string_view text);
bool parse_fault_tolerance(std::string_view text);

}  // namespace plaunch

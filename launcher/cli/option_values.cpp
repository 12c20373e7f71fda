#include "launcher/cli/option_values.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <csignal>
#include <cstring>

#include "common/sys/sockets.hpp"
#include "common/values/parse.hpp"
#include "launcher/hosts/host_names.hpp"
#include "launcher/hosts/host_table.hpp"

namespace plaunch {
namespace {

template <class Amount, class Parse>
Bounds<Amount> parse_bounds(std::string_view text, const Parse& parse) {
  const size_t colon = text.find(':');
  const Bounds<Amount> bounds{parse(text.substr(0, colon)), parse(text.substr(colon + 1))};
  if (bounds.ceiling < bounds.guaranteed)
    throw Error(formatted("in {} the maximum is below the minimum", quoted_text(text)));
  return bounds;
}

}  // namespace

void apply_rank_count(std::string_view text, Demand& demand) {
  const auto bounds =
      parse_bounds<uint32_t>(text, [](std::string_view part) { return parse_count(part, 1, kMostRanks); });
  demand.count = bounds.ceiling;
  demand.least = bounds.guaranteed < bounds.ceiling ? std::optional(bounds.guaranteed) : std::nullopt;
}

RankVariables parse_rank_variables(std::string_view text) {
  RankVariables sets;
  if (lowered(text) == "none") return sets;
  for (const std::string_view word : split(text, ',')) {
    const std::string name = lowered(trimmed(word));
    bool* const set = name == "mpi"       ? &sets.mpi
                      : name == "torch"   ? &sets.torch
                      : name == "jax"     ? &sets.jax
                      : name == "threads" ? &sets.threads
                                          : nullptr;
    if (set == nullptr)
      throw Error(
          formatted("{} is not a list of mpi, torch, jax and threads, or none alone", quoted_text(text)));
    *set = true;
  }
  return sets;
}

std::string parse_file_pattern(std::string_view text) {
  if (text.starts_with('/') || text.starts_with("~/") || std::ranges::count(split(text, '/'), "..") > 0)
    throw Error(formatted("{} leads out of the ranks' folder; give a path within that, such as 'ckpt/*'",
                          quoted_text(text)));
  return parse_not_empty(text);
}

void apply_gpu_bind(std::string_view text, PlacementRequest& request) {
  request.gpu_map.clear();
  if (text.starts_with("map:")) {
    request.gpu_bind = GpuBind::map;
    for (const std::string_view index : split(text.substr(4), ','))
      request.gpu_map.push_back(parse_count(index, 0, kMostGpus));
  } else if (text == "closest" || text == "order") {
    request.gpu_bind = text == "order" ? GpuBind::order : GpuBind::closest;
  } else {
    throw Error(formatted("{} is not closest, order or a list such as map:0,2,1,3", quoted_text(text)));
  }
}

void apply_resource(std::string_view text, Demand& demand) {
  const size_t equals = text.find('=');
  const std::string name = lowered(text.substr(0, equals));
  if (equals == std::string_view::npos || !contains(name, "/")) {
    throw Error(
        formatted("{} is not NAME=N with a / in the name, such as example.com/licence=1", quoted_text(text)));
  }
  if (gpu_resource_vendor(name)) {
    demand.gpus = parse_count(text.substr(equals + 1), 0, kMostGpus);
  } else {
    demand.resources[name] = parse_count(text.substr(equals + 1), 0);
  }
}

void apply_variable(std::string_view text, const Environment& source, Environment& target,
                    Strings& warnings) {
  const size_t equals = text.find('=');
  const std::string name(text.substr(0, equals));
  if (name.empty()) throw Error(formatted("{} names no variable", quoted_text(text)));
  if (equals != std::string_view::npos) {
    target[name] = text.substr(equals + 1);
    return;
  }
  Environment matches;
  for (const auto& variable : source) {
    if (variable.first == name || fnmatch(name.c_str(), variable.first.c_str(), 0) == 0)
      matches.insert(variable);
  }
  if (matches.empty()) warnings.push_back(formatted("{} is not set here, so it is not passed on", name));
  overlay(target, matches);
}

void apply_variable_edit(std::string_view text, bool prepends, const Environment& source,
                         Environment& target) {
  const size_t equals = text.find('=');
  std::string name(text.substr(0, equals));
  std::string separator = ":";
  if (name.size() > 3 && name.ends_with(']') && name[name.size() - 3] == '[') {
    separator = name[name.size() - 2];
    name.resize(name.size() - 3);
  }
  if (name.empty() || equals == std::string_view::npos)
    throw Error(formatted("{} is not a name and a value", quoted_text(text)));
  const std::string added(text.substr(equals + 1));
  const std::string before = value_of(target.contains(name) ? target : source, name);
  target[name] = before.empty() ? added : prepends ? added + separator + before : before + separator + added;
}

void apply_output_folder(std::string_view text, Options& options) {
  // Any other text after a colon is part of the name.
  const size_t colon = text.rfind(':');
  const std::string ending = colon == std::string_view::npos ? "" : lowered(text.substr(colon + 1));
  const auto modifiers = split(ending, ',');
  const auto count = [&](std::string_view name) {
    return static_cast<size_t>(std::ranges::count(modifiers, name));
  };
  const bool has_modifiers = !ending.empty() && count("nocopy") + count("nojobid") == modifiers.size();
  options.output.folder = parse_not_empty(has_modifiers ? text.substr(0, colon) : text);
  options.output.only_to_files.fill(has_modifiers && count("nocopy") > 0);
  options.stated.has_job_folder = !has_modifiers || count("nojobid") == 0;
}

std::string parse_pattern(std::string_view text) {
  for (size_t i = text.find('%'); i != std::string_view::npos; i = text.find('%', i + 2)) {
    if (i + 1 == text.size() || !contains("rhgt%", text.substr(i + 1, 1)))
      throw Error(formatted("{} is not one of %r (rank), %h (host), %g, %t (time) and %%",
                            quoted_text(text.substr(i, 2))));
  }
  return parse_not_empty(text);
}

std::string parse_interface(std::string_view text) {
  if (contains(text, "/") ? !is_address_range(std::string(text)) : text.empty() || contains(text, ","))
    throw Error(
        formatted("{} is not one interface such as ib0, or one range such as 10.0.0.0/8", quoted_text(text)));
  return std::string(text);
}

std::set<std::string> parse_host_names(std::string_view text) {
  RangeBudget budget;
  budget.spend(text);
  std::set<std::string> names;
  for (const std::string_view word : split_host_list(text)) {
    for (Host& host : parse_host_word(word)) names.insert(std::move(host.name));
  }
  return names;
}

std::string_view unquoted(std::string_view text) {
  text = trimmed(text);
  const bool is_quoted =
      text.size() >= 2 && text.front() == text.back() && (text.front() == '"' || text.front() == '\'');
  return is_quoted ? text.substr(1, text.size() - 2) : text;
}

Strings parse_names(std::string_view text) {
  Strings names;
  for (const std::string_view name : split(text, ',')) {
    if (!trimmed(name).empty()) names.emplace_back(trimmed(name));
  }
  return names;
}

Bounds<uint32_t> parse_cpu_bounds(std::string_view text) {
  return parse_bounds<uint32_t>(text, [](std::string_view part) { return parse_count(part, 1, 65536); });
}

Bounds<uint64_t> parse_memory_bounds(std::string_view text) {
  return parse_bounds<uint64_t>(text, parse_size);
}

StdinTarget parse_stdin_target(std::string_view text) {
  if (text == "all") return {StdinTarget::Kind::all};
  if (text == "none") return {StdinTarget::Kind::none};
  const auto rank = to_number<Rank>(text);
  if (!rank) throw Error(formatted("{} is not a rank, all or none", quoted_text(text)));
  return {StdinTarget::Kind::rank, *rank};
}

Millis parse_positive_duration(std::string_view text) {
  const Millis span = parse_duration(text);
  if (span == 0ms) throw Error("it must be longer than zero");
  return span;
}

std::optional<Millis> parse_time_limit(std::string_view text) {
  const Millis span = parse_duration(text);
  return span == 0ms ? std::nullopt : std::optional(span);
}

std::string parse_not_empty(std::string_view text) {
  if (text.empty()) throw Error("its value is empty");
  return std::string(text);
}

Transport parse_ssh_kind(std::string_view text) {
  return one_of<Transport>(
      text,
      {{"auto", Transport::automatic}, {"libssh2", Transport::libssh2}, {"system", Transport::system_ssh}});
}

bool parse_gpu_visibility(std::string_view text) {
  return one_of<bool>(text, {{"own", false}, {"job", true}});
}

Rank parse_rank(std::string_view text) { return parse_count(text, 0, kMostRanks - 1); }

std::vector<RankRange> parse_rank_list(std::string_view text) {
  std::vector<RankRange> ranges;
  if (text.empty()) return ranges;
  for (const std::string_view range : split(text, ',')) {
    const size_t dash = range.find('-');
    const auto first = to_number<Rank>(range.substr(0, dash));
    const auto last = to_number<Rank>(range.substr(dash + 1));
    if (!first || !last) throw Error(formatted("{} is not a list of ranks such as 0-3,7", quoted_text(text)));
    if (*last < *first)
      throw Error(formatted("the range {} runs backwards; write {}-{}", quoted_text(range), *last, *first));
    ranges.push_back({*first, *last});
  }
  return ranges;
}

void check_pool_name(std::string_view name) {
  const bool is_plain =
      lowered(name).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789._-") == std::string::npos;
  if (!is_plain || name.empty() || name.size() > 40 || name[0] == '-' || name[0] == '.') {
    throw Error(
        formatted("{} is not a pool name; use 1 to 40 letters, digits, '.', '_' or '-', and do not start "
                  "with '-' or '.'",
                  quoted_text(name)));
  }
}

int parse_signal(std::string_view text) {
  const auto number = to_number<int>(text);
  const std::string word = lowered(text);
  const std::string name = word.starts_with("sig") ? word.substr(3) : word;
  for (int signal = 1; signal < NSIG; ++signal) {
    const char* known = sigabbrev_np(signal);
    if (number == signal || (known != nullptr && name == lowered(known))) return signal;
  }
  throw Error(formatted("{} is not a signal such as TERM, SIGTERM or 15", quoted_text(text)));
}

bool parse_fault_tolerance(std::string_view text) {
  if (!has_word("ulfm mpi yes true 1 no false 0", text))
    throw Error(formatted("{} is neither ulfm nor no", quoted_text(text)));
  return !has_word("no false 0", text);
}

}  // namespace plaunch

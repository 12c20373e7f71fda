#include "launcher/cli/option_values.hpp"

#include <csignal>
#include <cstring>

#include "common/values/parse.hpp"
#include "launcher/hosts/host.hpp"

namespace plaunch {
namespace {

std::optional<Level> level_named(std::string_view name) {
  if (name == "package" || name == "socket") return Level::package;
  if (name == "numa") return Level::numa;
  if (name == "core") return Level::core;
  if (name == "hwthread") return Level::hwthread;
  return std::nullopt;
}

template <class Amount, class Parse>
Bounds<Amount> parse_bounds(std::string_view text, const Parse& parse) {
  const size_t colon = text.find(':');
  const Bounds<Amount> bounds{parse(text.substr(0, colon)), parse(text.substr(colon + 1))};
  if (bounds.ceiling < bounds.guaranteed)
    throw Error(formatted("in {} the maximum is below the minimum", quoted_text(text)));
  return bounds;
}

template <class Choice>
Choice one_of(std::string_view text, std::initializer_list<std::pair<std::string_view, Choice>> choices) {
  Strings names;
  for (const auto& [name, choice] : choices) {
    if (lowered(text) == name) return choice;
    names.emplace_back(name);
  }
  throw Error(formatted("{} is not one of {}", quoted_text(text), joined(names, ", ")));
}

void apply_map_modifier(std::string_view modifier, Options& options) {
  if (modifier.starts_with("pe=")) {
    options.cpus_per_mapped_rank = parse_count(modifier.substr(3), 1);
  } else if (modifier == "oversubscribe" || modifier == "nooversubscribe") {
    options.placement.oversubscribe = modifier == "oversubscribe";
  } else if (modifier == "hwtcpus" || modifier == "corecpus") {
    options.placement.use_hwthreads = modifier == "hwtcpus";
  } else {
    throw Error(formatted("{} is not one of PE=n, OVERSUBSCRIBE and HWTCPUS", quoted_text(modifier)));
  }
}

}  // namespace

void apply_map_by(std::string_view text, Options& options) {
  const std::string spelled = replaced(lowered(text), ",", ":");
  const auto parts = split(spelled, ':');
  PlacementRequest& request = options.placement;
  const bool is_ppr = parts[0] == "ppr" && parts.size() >= 3;
  const std::string_view object = parts[is_ppr ? 2 : 0];
  const auto level = level_named(object);
  if (!level && object != "node" && (is_ppr || (object != "slot" && !(object.empty() && parts.size() > 1)))) {
    throw Error(formatted("{} is not one of slot, node, numa, package, socket, core and ppr:K:OBJECT",
                          quoted_text(text)));
  }
  request.per_part = is_ppr ? std::optional(parse_count(parts[1], 1)) : std::nullopt;
  request.round_robin = !is_ppr && object == "node";
  request.spread_over = level.value_or(Level::host);
  options.cpus_per_mapped_rank.reset();
  for (size_t i = is_ppr ? 3 : 1; i < parts.size(); ++i) apply_map_modifier(parts[i], options);
  if (level == Level::hwthread) request.use_hwthreads = true;
}

void apply_bind_to(std::string_view text, PlacementRequest& request) {
  const std::string word = lowered(text);
  const auto level = level_named(word);
  if (!level && word != "share" && word != "none") {
    throw Error(formatted("{} is not one of share, none, hwthread, core, numa, package and socket",
                          quoted_text(text)));
  }
  request.bind_to = level ? BindTo::level : word == "none" ? BindTo::none : BindTo::share;
  request.bind_level = level.value_or(Level::core);
  request.binding_requested = level.has_value();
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
  } else if (source.contains(name)) {
    target[name] = value_of(source, name);
  } else {
    warnings.push_back(formatted("{} is not set here, so it is not passed on", name));
  }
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
  if (text != "ulfm" && text != "mpi" && text != "no")
    throw Error(formatted("{} is neither ulfm nor no", quoted_text(text)));
  return text != "no";
}

}  // namespace plaunch

#include "launcher/cli/placement_values.hpp"

#include <algorithm>

#include "launcher/cli/option_values.hpp"

namespace plaunch {
namespace {

constexpr uint32_t kMostCpus = 65536;
constexpr std::string_view kObjects = "package, socket, numa, l3cache, l2cache, l1cache, core and hwthread";

constexpr std::pair<std::string_view, Level> kLevelNames[] = {
    {"package socket skt", Level::package},
    {"numa numanode nm", Level::numa},
    {"l3cache l3dcache l3ucache", Level::l3cache},
    {"l2cache l2dcache l2ucache", Level::l2cache},
    {"core l1cache l1dcache l1icache l1ucache", Level::core},
    {"hwthread thread", Level::hwthread},
    {"board machine", Level::host}};

/// Open MPI takes the start of a word for the whole, as in `--map-by L3`.
bool means(std::string_view text, std::string_view word) {
  return text.size() >= 2 && word.starts_with(lowered(text));
}

std::optional<Level> level_named(std::string_view text) {
  for (const auto& [names, level] : kLevelNames) {
    if (std::ranges::any_of(words(names), [&](std::string_view name) { return means(text, name); }))
      return level;
  }
  return std::nullopt;
}

/// Colons or commas separate them, but for the commas of a list or a path.
std::vector<std::string_view> fields_of(std::string_view text) {
  std::vector<std::string_view> fields;
  for (const std::string_view piece : split(text, ':')) {
    const std::string key = lowered(piece.substr(0, piece.find('=')));
    if (key == "pe-list" || key == "file") {
      fields.push_back(piece);
    } else {
      std::ranges::copy(split(piece, ','), std::back_inserter(fields));
    }
  }
  return fields;
}

void refuse_devices(std::string_view word) {
  const std::string name = lowered(word);
  for (const char* device : {"dist", "gpu", "pci", "ib", "hfi", "hsn", "eth", "en"}) {
    if (name.starts_with(device)) {
      throw Error(
          formatted("plaunch does not place ranks by {}; --gpus-per-rank binds each beside its GPU, and "
                    "--nic-bind names its nearest card",
                    quoted_text(word)));
    }
  }
}

void apply_map_modifier(std::string_view modifier, std::string_view policy, Options& options) {
  PlacementRequest& request = options.placement;
  const size_t equals = modifier.find('=');
  const std::string key = lowered(modifier.substr(0, equals));
  const std::string_view value = equals == std::string_view::npos ? "" : modifier.substr(equals + 1);
  if (key == "pe") {
    options.stated.cpus_per_rank = parse_count(value, 1);
  } else if (key == "pe-list") {
    request.cpu_set = parse_cpu_list(value);
  } else if (key == "file" && policy == "seq") {
    options.hostfile = parse_not_empty(value);
  } else if (key == "file" && policy == "rankfile") {
    options.rankfile = parse_not_empty(value);
  } else if (to_number<uint32_t>(modifier) && !request.per_part && request.spread_over != Level::host) {
    request.parts_per_home = parse_count(modifier, 1, kMostCpus);
  } else if (means(modifier, "oversubscribe") || means(modifier, "nooversubscribe")) {
    request.oversubscribe = key.starts_with('o');
  } else if (key == "hwtcpus" || key == "corecpus") {
    request.use_hwthreads = key == "hwtcpus";
  } else if (key == "span") {
    request.walk = HostWalk::span;
  } else if (key == "nolocal") {
    options.skips_this_machine = true;
  } else if (key == "ordered") {
    request.takes_cpu_set_in_order = true;
  } else if (key == "display" || key == "displaydevel") {
    options.look.map = true;
  } else if (key == "displayalloc") {
    options.look.allocation = true;
  } else if (key != "inherit") {
    throw Error(
        formatted("{} is not one of PE=n, PE-LIST=, ORDERED, SPAN, OVERSUBSCRIBE, NOOVERSUBSCRIBE, NOLOCAL, "
                  "HWTCPUS, CORECPUS, INHERIT and FILE=",
                  quoted_text(modifier)));
  }
}

/// Hydra's "0+2,4-7,1x2": a set for each local rank, where x repeats one.
std::vector<std::vector<uint32_t>> parse_cpu_sets(std::string_view text) {
  std::vector<std::vector<uint32_t>> sets;
  for (const std::string_view entry : split(text, ',')) {
    const size_t times = entry.find('x');
    sets.insert(sets.end(),
                times == std::string_view::npos ? 1 : parse_count(entry.substr(times + 1), 1, 1024),
                parse_cpu_list(replaced(entry.substr(0, times), "+", ",")));
  }
  return sets;
}

void apply_bind_modifier(std::string_view modifier, PlacementRequest& request) {
  if (to_number<uint32_t>(modifier) && request.bind_to == BindTo::level) {
    request.parts_per_rank = parse_count(modifier, 1, kMostCpus);
  } else if (means(modifier, "overload-allowed") || means(modifier, "no-overload")) {
    request.allows_overload = means(modifier, "overload-allowed");
  } else if (means(modifier, "ordered")) {
    request.takes_cpu_set_in_order = true;
  } else if (means(modifier, "if-supported")) {
    request.binds_if_supported = true;
  } else {
    throw Error(formatted("{} is not one of a count, overload-allowed, no-overload, if-supported and ordered",
                          quoted_text(modifier)));
  }
}

}  // namespace

void apply_map_by(std::string_view text, Options& options) {
  const std::vector<std::string_view> fields = fields_of(text);
  PlacementRequest& request = options.placement;
  const std::string policy = lowered(fields[0]);
  const bool is_ppr = policy == "ppr" && fields.size() >= 3;
  const bool has_only_modifiers =
      contains(policy, "=") || policy == "hwtcpus" || (policy.empty() && fields.size() > 1);
  const std::string_view object = fields[is_ppr ? 2 : 0];
  const bool is_node = means(object, "node");
  const auto level = level_named(object);
  if (!level && !is_node &&
      (is_ppr || !(has_only_modifiers || means(policy, "slot") || has_word("seq rankfile", policy)))) {
    refuse_devices(object);
    throw Error(formatted("{} is not one of slot, node, seq, ppr:K:OBJECT, {}", quoted_text(text), kObjects));
  }
  options.stated.mapping = !has_only_modifiers;
  request.per_part = is_ppr ? std::optional(parse_count(fields[1], 1)) : std::nullopt;
  request.round_robin = !is_ppr && is_node;
  request.spread_over = level.value_or(Level::host);
  request.takes_turns_once = policy == "seq";
  request.walk = HostWalk::own;
  request.parts_per_home = 1;
  options.stated.cpus_per_rank.reset();
  for (size_t i = is_ppr ? 3 : has_only_modifiers ? 0 : 1; i < fields.size(); ++i) {
    if (!fields[i].empty()) apply_map_modifier(fields[i], policy, options);
  }
  if (policy == "rankfile" && options.rankfile.empty()) throw Error("write rankfile:file=FILE");
  if (level == Level::hwthread) request.use_hwthreads = true;
}

void apply_rank_by(std::string_view text, PlacementRequest& request) {
  const std::vector<std::string_view> fields = fields_of(text);
  const std::string way = lowered(fields.back());
  request.rank_level = level_named(fields[0]);
  if (fields.size() == (request.rank_level ? 2 : 1) && (way == "fill" || way == "span")) {
    request.rank_by = way == "fill" ? RankBy::fill : RankBy::span;
  } else if (fields.size() == 1 && (means(way, "node") || request.rank_level == Level::host)) {
    request.rank_by = RankBy::node;
  } else if (fields.size() == 1 && (means(way, "slot") || request.rank_level)) {
    request.rank_by = request.rank_level ? RankBy::part : RankBy::slot;
  } else {
    throw Error(formatted("{} is not one of slot, node, fill, span, {}; an object can have :fill or :span",
                          quoted_text(text), kObjects));
  }
}

void apply_bind_to(std::string_view text, Options& options) {
  PlacementRequest& request = options.placement;
  const std::vector<std::string_view> fields = fields_of(text);
  const std::string word = lowered(fields[0]);
  const bool is_listed = word == "rr" || (word == "user" && fields.size() > 1);
  const bool has_only_modifiers = word.empty() && fields.size() > 1;
  const auto level = is_listed ? Level::hwthread : level_named(word);
  if (!level && !has_only_modifiers && !has_word("share none cpu-list cpulist", word)) {
    refuse_devices(word);
    throw Error(formatted("{} is not one of share, none, {}", quoted_text(text), kObjects));
  }
  if (!has_only_modifiers) {
    options.stated.binding = true;
    request.bind_to = level ? BindTo::level : word == "share" ? BindTo::share : BindTo::none;
    request.bind_level = level.value_or(Level::core);
    request.binding_requested = level.has_value();
    request.bind_rule = is_listed ? BindRule::listed : BindRule::own;
    request.parts_per_rank = 1;
    request.cpu_lists.clear();
  }
  if (word == "user") request.cpu_lists = parse_cpu_sets(text.substr(word.size() + 1));
  for (size_t i = 1; i < fields.size() && !is_listed; ++i) apply_bind_modifier(fields[i], request);
}

std::vector<RankMapBlock> parse_rank_map(std::string_view text) {
  constexpr std::string_view kStart = "(vector,";
  const auto malformed = [&] {
    return Error(formatted("{} is not like (vector,(FIRST,HOSTS,RANKS),HOST)", quoted_text(text)));
  };
  const std::string plain = replaced(text, " ", "");
  if (!plain.starts_with(kStart) || !plain.ends_with(')')) throw malformed();
  const auto fields =
      split(std::string_view(plain).substr(kStart.size(), plain.size() - kStart.size() - 1), ',');
  std::vector<RankMapBlock> blocks;
  for (size_t i = 0; i < fields.size(); ++i) {
    if (const auto host = to_number<uint32_t>(fields[i])) {
      blocks.push_back({*host});
      continue;
    }
    if (!fields[i].starts_with('(') || i + 2 >= fields.size() || !fields[i + 2].ends_with(')'))
      throw malformed();
    blocks.push_back({parse_count(fields[i].substr(1), 0), parse_count(fields[i + 1], 1),
                      parse_count(fields[i + 2].substr(0, fields[i + 2].size() - 1), 1)});
    i += 2;
  }
  if (blocks.empty()) throw malformed();
  return blocks;
}

std::vector<uint32_t> parse_cpu_list(std::string_view text) {
  std::vector<uint32_t> cpus;
  std::vector<bool> seen(kMostCpus);
  for (const std::string_view range : split(text, ',')) {
    const size_t dash = range.find('-');
    const auto first = to_number<uint32_t>(trimmed(range.substr(0, dash)));
    const auto last = to_number<uint32_t>(trimmed(range.substr(dash + 1)));
    if (!first || !last || *last < *first || *last >= kMostCpus)
      throw Error(formatted("{} is not a list of CPUs such as 0-3,8", quoted_text(text)));
    for (uint32_t cpu = *first; cpu <= *last; ++cpu) {
      if (!seen[cpu]) cpus.push_back(cpu);
      seen[cpu] = true;
    }
  }
  return cpus;
}

}  // namespace plaunch

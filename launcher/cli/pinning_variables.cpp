#include "launcher/cli/pinning_variables.hpp"

#include <algorithm>

#include "launcher/cli/launcher_defaults.hpp"
#include "launcher/cli/option_values.hpp"
#include "launcher/cli/placement_values.hpp"

namespace plaunch {
namespace {

using Order = Pinning::Order;

Order parse_order(std::string_view text) {
  return one_of<Order>(text, {{"bunch", Order::bunch},
                              {"compact", Order::compact},
                              {"spread", Order::spread},
                              {"scatter", Order::scatter},
                              {"range", Order::bunch}});
}

/// Hexadecimal, of any length.
std::vector<uint32_t> parse_mask(std::string_view text) {
  const std::string_view digits = text.substr(text.starts_with("0x") ? 2 : 0);
  std::vector<uint32_t> cpus;
  for (uint32_t place = 0; place < digits.size(); ++place) {
    const auto digit = to_number<uint32_t>(digits.substr(digits.size() - 1 - place, 1), 16);
    if (!digit) throw Error(formatted("{} is not a hexadecimal mask", quoted_text(text)));
    for (uint32_t bit = 0; bit < 4; ++bit) {
      if ((*digit >> bit & 1) != 0) cpus.push_back(place * 4 + bit);
    }
  }
  if (cpus.empty()) throw Error(formatted("the mask {} has no CPU", quoted_text(text)));
  return cpus;
}

void apply_domain(std::string_view text, const Environment& variables, Pinning& pinning) {
  if (text.starts_with('[') && text.ends_with(']')) {
    for (const std::string_view mask : split(text.substr(1, text.size() - 2), ','))
      pinning.domains.push_back(parse_mask(trimmed(mask)));
    return;
  }
  const size_t colon = text.find(':');
  const std::string_view shape = text.substr(0, colon);
  if (colon != std::string_view::npos) {
    pinning.order = one_of<Order>(
        text.substr(colon + 1),
        {{"compact", Order::compact}, {"scatter", Order::scatter}, {"platform", pinning.order}});
  }
  const std::string threads = value_of(variables, "OMP_NUM_THREADS");
  if (shape == "auto" || (shape == "omp" && threads.empty())) return;
  if (shape == "omp" || to_number<uint32_t>(shape)) {
    pinning.level = Level::hwthread;
    pinning.size =
        parse_count(shape == "omp" ? std::string_view(threads).substr(0, threads.find(',')) : shape, 1);
    return;
  }
  if (!has_word("core socket sock numa node cache1 cache2 cache3 cache", shape)) {
    throw Error(
        formatted("{} is not one of auto, omp, a number of CPUs, [MASKS], core, cache1, cache2, cache3, "
                  "numa, socket and node",
                  quoted_text(shape)));
  }
  pinning.size = 1;
  pinning.level = one_of<Level>(shape, {{"core", Level::whole_core},
                                        {"socket", Level::package},
                                        {"sock", Level::package},
                                        {"numa", Level::numa},
                                        {"node", Level::host},
                                        {"cache1", Level::whole_core},
                                        {"cache2", Level::l2cache},
                                        {"cache3", Level::l3cache},
                                        {"cache", Level::l3cache}});
}

/// "0,2,4-7", or "allcores:map=scatter" and its like.
void apply_processor_list(std::string_view text, Pinning& pinning) {
  if (std::isdigit(static_cast<unsigned char>(text.front())) != 0) {
    // Unlike a set, it may name a CPU again.
    for (const std::string_view range : split(text, ',')) {
      for (const uint32_t cpu : parse_cpu_list(range)) {
        if (std::ranges::count(pinning.excluded, cpu) == 0) pinning.domains.push_back({cpu});
      }
    }
    if (pinning.domains.empty()) throw Error("I_MPI_PIN_PROCESSOR_EXCLUDE_LIST leaves none of these");
    return;
  }
  const bool has_set = text.starts_with("all");
  const std::string_view set = has_set ? text.substr(0, text.find(':')) : "allcores";
  std::string_view rest = text.substr(has_set ? set.size() : 0);
  if (rest.starts_with(':')) rest.remove_prefix(1);
  if (!rest.empty() && !rest.starts_with("map="))
    throw Error(
        formatted("plaunch does not take {}; list the CPUs, or write map=bunch, map=scatter or map=spread",
                  quoted_text(rest)));
  pinning.level = one_of<Level>(
      set, {{"all", Level::hwthread}, {"allcores", Level::whole_core}, {"allsocks", Level::package}});
  pinning.size = 1;
  pinning.takes_first_threads = set != "all";
  pinning.order = rest.empty() ? Order::compact : parse_order(rest.substr(4));
}

}  // namespace

Environment pinning_variables_in(const Environment& environment) {
  Environment variables;
  for (const auto& [name, value] : environment) {
    const bool pins = has_word(
        "I_MPI_PIN I_MPI_PIN_DOMAIN I_MPI_PIN_ORDER I_MPI_PIN_CELL I_MPI_PIN_PROCESSOR_LIST "
        "I_MPI_PIN_PROCESSOR_EXCLUDE_LIST",
        name);
    const bool sizes =
        name == "OMP_NUM_THREADS" && value_of(environment, "I_MPI_PIN_DOMAIN").starts_with("omp");
    if ((pins || sizes) && !trimmed(value).empty()) variables[name] = lowered(trimmed(value));
  }
  return variables;
}

std::optional<Pinning> parse_pinning(const Environment& variables) {
  const auto with = [&](std::string_view name, const auto& use) {
    if (const auto found = variables.find(name); found != variables.end())
      at_place(name, [&] { use(found->second); });
  };
  bool is_on = true;
  with("I_MPI_PIN", [&](std::string_view text) { is_on = parse_switch(text); });
  if (!is_on) return std::nullopt;
  Pinning pinning;
  with("I_MPI_PIN_ORDER", [&](std::string_view text) { pinning.order = parse_order(text); });
  with("I_MPI_PIN_CELL", [&](std::string_view text) {
    pinning.takes_first_threads = one_of<bool>(text, {{"unit", false}, {"core", true}});
  });
  with("I_MPI_PIN_PROCESSOR_EXCLUDE_LIST",
       [&](std::string_view text) { pinning.excluded = parse_cpu_list(text); });
  with("I_MPI_PIN_DOMAIN", [&](std::string_view text) { apply_domain(text, variables, pinning); });
  if (!variables.contains("I_MPI_PIN_DOMAIN"))
    with("I_MPI_PIN_PROCESSOR_LIST", [&](std::string_view text) { apply_processor_list(text, pinning); });
  return pinning;
}

}  // namespace plaunch

#include "launcher/client/check_table.hpp"

#include "launcher/cli/option_builder.hpp"
#include "launcher/client/table.hpp"

namespace plaunch {
namespace {

struct Findings {
  Strings all;
  Strings fatal;
};

/// The default --rank-env does not count, since most jobs never use that address.
bool needs_first_host(const Options& options) {
  const auto& sets = options.rank_variables;
  return options.is_per_gpu() || !options.interface.empty() || (sets && (sets->torch || sets->jax));
}

bool has_gpus(const protocol::HostView& view, const Host& host) {
  return view.inventory && (host.gpus.value_or(view.inventory->gpus.size()) > 0 || !view.gpu_masks.empty());
}

Findings findings_of(const protocol::HostView& view, const Host& host, const Options& options,
                     bool none_has_gpus) {
  Findings findings;
  const auto add = [&](const std::string& text, bool is_fatal) {
    findings.all.push_back(text);
    if (is_fatal) findings.fatal.push_back(text);
  };
  if (const size_t found = view.inventory->gpus.size(); host.gpus > found)
    add(formatted("is declared with {}, and {} found", counted(*host.gpus, "GPU"),
                  found == 0   ? "none was"
                  : found == 1 ? "1 was"
                               : formatted("{} were", found)),
        asks_for_gpus(options));
  if (options.is_per_gpu() && !has_gpus(view, host)) add("has no GPU for -pergpu", none_has_gpus);
  for (const Fault& fault : view.findings)
    add(fault_text(fault), fault.kind != Fault::Kind::first_host_unreached || needs_first_host(options));
  return findings;
}

}  // namespace

CheckTable describe_check(const std::vector<protocol::HostView>& views, const Hosts& hosts,
                          const Options& options) {
  Table table({"host", "link", "login", "cores", "memory", "gpus", "state"});
  std::map<std::string, std::vector<HostId>> failures;
  bool has_good_host = false;
  const bool none_has_gpus = std::ranges::none_of(
      views, [&](const protocol::HostView& view) { return has_gpus(view, hosts.at(view.id)); });
  for (const protocol::HostView& view : views) {
    const Host& host = hosts.at(view.id);
    if (view.state != protocol::HostState::up) {
      table.add(
          {host.label, "-", "-", "-", "-", "-", view.fault ? fault_text(*view.fault) : "no answer yet"});
      continue;
    }
    const Findings findings = findings_of(view, host, options, none_has_gpus);
    table.add({host.label, std::string(name_of(view.lineage->link)),
               formatted("{:.0f} ms", to_seconds(view.lineage->login_time) * 1000),
               std::to_string(view.inventory->cores.size()), size_text(view.inventory->memory),
               std::to_string(view.inventory->gpus.size()),
               findings.all.empty()
                   ? "ok"
                   : (findings.fatal.empty() ? "ok, but " : "") + joined(findings.all, "; ")});
    for (const std::string& text : findings.fatal) failures[text].push_back(view.id);
    has_good_host = has_good_host || findings.fatal.empty();
  }
  Strings errors;
  const HostNames names(hosts);
  for (const auto& [text, ids] : failures) errors.push_back(formatted("{} {}", names.of(ids), text));
  return {table.text(""), options.skip_bad_hosts && has_good_host ? "" : joined(errors, "\n")};
}

}  // namespace plaunch

#include "launcher/client/report.hpp"

#include <algorithm>

#include "launcher/client/stored_json.hpp"

namespace plaunch {
namespace {

using protocol::HostState;

constexpr int kVersion = 1;

Json host_entry(const ReportFacts& facts, const protocol::HostView& host) {
  // One that was lost under a running job is shown as the job had it.
  const bool was_good = host.lineage && (host.state == HostState::up || !facts.run.ranks.empty());
  return {{"name", facts.names.of(host.id)},
          {"parent", was_good && host.lineage->parent ? Json(facts.names.of(host.lineage->parent)) : Json()},
          {"link", was_good ? Json(name_of(host.lineage->link)) : Json()},
          {"slots", host.slots ? Json(*host.slots) : Json()}};
}

void add_place(const ReportFacts& facts, const Ledger::Entry& rank, Json& entry) {
  const Plan& plan = facts.run.plan;
  const Rank seat = rank.seat;
  const Binding& binding = rank.binding_in(plan);
  entry["host"] = facts.names.of(plan.host_of(seat));
  entry["local_rank"] = plan.ranks[seat].local_rank;
  if (facts.run.applies_binding) entry["cpus"] = or_null(ranges_text(binding.cpus));
  for (const Gpu& gpu : binding.gpus) entry["gpus"].push_back({{"id", gpu.id}, {"pci", or_null(gpu.pci)}});
  entry["nic"] = or_null(binding.nic);
}

Json rank_entry(const ReportFacts& facts, Rank rank, bool with_pid) {
  Json entry{{"rank", rank},    {"host", nullptr},       {"local_rank", nullptr},
             {"cpus", nullptr}, {"gpus", Json::array()}, {"nic", nullptr}};
  const Ledger::Entry result =
      facts.run.ranks.empty() ? Ledger::Entry{Ledger::State::never_started, rank} : facts.run.ranks[rank];
  if (result.has_seat()) add_place(facts, result, entry);
  if (facts.is_dry_run) return entry;
  if (const Spawned* world = world_of(rank, facts.run.spawned)) {
    entry["world"] = world - facts.run.spawned.data() + 1;
    entry["world_rank"] = rank - world->first_rank;
  }
  const bool has_ended = result.state == Ledger::State::ended;
  entry["exit_code"] = has_ended && result.signal == 0 ? Json(result.code) : Json();
  entry["signal"] = has_ended && result.signal != 0 ? Json(result.signal) : Json();
  entry["seconds"] = has_ended ? Json(to_seconds(result.run_time)) : Json();
  entry["max_rss_bytes"] = has_ended ? Json(result.max_rss) : Json();
  if (result.state == Ledger::State::skipped) entry["skipped"] = true;
  if (with_pid) entry["pid"] = result.pid != 0 ? Json(result.pid) : Json();
  return entry;
}

Json attempt_entry(const ReportFacts& facts, const protocol::Attempt& attempt) {
  Json hosts = Json::array();
  for (const HostId host : attempt.hosts) hosts.push_back(facts.names.of(host));
  return {{"start", static_cast<double>(attempt.start) / 1000},
          {"seconds", to_seconds(attempt.length)},
          {"exit_code", attempt.status},
          {"error", or_null(attempt.error)},
          {"hosts", std::move(hosts)}};
}

}  // namespace

// Entry by entry, since a tree of a million ranks would take gigabytes.
std::string report_text(const ReportFacts& facts, bool with_pids) {
  const protocol::Snapshot& run = facts.run;
  std::string text =
      formatted("{{\"version\": {}, \"exit_code\": {}, \"error\": {},\n \"hosts\": [", kVersion,
                facts.exit_code ? std::to_string(*facts.exit_code) : "null", dumped(or_null(facts.error)));
  const auto add = [&](const Json& entry) {
    text.append(text.ends_with('[') ? "\n  " : ",\n  ").append(dumped(entry));
  };
  for (const protocol::HostView& host : run.hosts) add(host_entry(facts, host));
  text += "],\n \"ranks\": [";
  const size_t ranks = run.ranks.empty() ? run.plan.ranks.size() : run.ranks.size();
  for (Rank rank = 0; rank < ranks; ++rank) add(rank_entry(facts, rank, with_pids));
  text += "]";
  if (facts.is_dry_run) return text + "}\n";
  text += ",\n \"attempts\": [";
  for (const protocol::Attempt& attempt : facts.attempts) add(attempt_entry(facts, attempt));
  return text + "],\n \"seconds\": " +
         dumped({{"spawn", to_seconds(run.spawn_time)}, {"run", to_seconds(run.run_time)}}) + "}\n";
}

}  // namespace plaunch

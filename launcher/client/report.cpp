#include "launcher/client/report.hpp"

#include <nlohmann/json.hpp>

namespace plaunch {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kVersion = 1;

std::string dumped(const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); }

Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json host_entry(const ReportFacts& facts, HostId id) {
  const Roster& roster = *facts.roster;
  const wire::Lineage& lineage = roster[id].ready.lineage;
  const bool is_ready = roster[id].state == Roster::State::ready;
  const std::optional<uint32_t>& declared = roster.hosts()[id].slots;
  return {{"name", roster.name_of(id)},
          {"parent", is_ready && lineage.parent != kHead ? Json(roster.name_of(lineage.parent)) : Json()},
          {"link", is_ready ? Json(name_of(lineage.link)) : Json()},
          {"slots", is_ready   ? Json(facts.capacities.at(id).slots)
                    : declared ? Json(*declared)
                               : Json()}};
}

void add_place(const ReportFacts& facts, Rank seat, Json& entry) {
  const Binding& binding = facts.plan->binding_of(seat);
  entry["host"] = facts.roster->name_of(facts.plan->host_of(seat));
  entry["local_rank"] = facts.plan->ranks[seat].local_rank;
  if (facts.binding_applied) entry["cpus"] = or_null(ranges_text(binding.cpus));
  for (const Gpu& gpu : binding.gpus) entry["gpus"].push_back({{"id", gpu.id}, {"pci", or_null(gpu.pci)}});
  entry["nic"] = or_null(binding.nic);
}

Json rank_entry(const ReportFacts& facts, Rank rank) {
  Json entry{{"rank", rank},    {"host", nullptr},       {"local_rank", nullptr},
             {"cpus", nullptr}, {"gpus", Json::array()}, {"nic", nullptr}};
  const bool has_started = facts.ledger != nullptr && !facts.ledger->entries().empty();
  const Ledger::Entry result =
      has_started ? facts.ledger->entries()[rank] : Ledger::Entry{Ledger::State::never_started, rank};
  if (result.state != Ledger::State::waiting) add_place(facts, result.seat, entry);
  if (facts.is_dry_run) return entry;
  const bool has_ended = result.state == Ledger::State::ended;
  entry["exit_code"] = has_ended && result.signal == 0 ? Json(result.code) : Json();
  entry["signal"] = has_ended && result.signal != 0 ? Json(result.signal) : Json();
  entry["seconds"] = has_ended ? Json(to_seconds(result.run_time)) : Json();
  entry["max_rss_bytes"] = has_ended ? Json(result.max_rss) : Json();
  return entry;
}

}  // namespace

// Entry by entry, since a tree of a million ranks would take gigabytes.
std::string report_text(const ReportFacts& facts) {
  std::string text = formatted("{{\"version\": {}, \"exit_code\": {}, \"error\": {},\n \"hosts\": [",
                               kVersion, facts.exit_code, dumped(or_null(facts.error)));
  const auto add = [&](const Json& entry) {
    text.append(text.ends_with('[') ? "\n  " : ",\n  ").append(dumped(entry));
  };
  for (HostId id = 0; facts.roster != nullptr && id < facts.roster->hosts().size(); ++id) {
    if ((*facts.roster)[id].state != Roster::State::not_contacted) add(host_entry(facts, id));
  }
  text += "],\n \"ranks\": [";
  size_t ranks = facts.plan != nullptr ? facts.plan->ranks.size() : 0;
  if (facts.ledger != nullptr && !facts.ledger->entries().empty()) ranks = facts.ledger->entries().size();
  for (Rank rank = 0; rank < ranks; ++rank) add(rank_entry(facts, rank));
  text += "]";
  if (!facts.is_dry_run)
    text += ",\n \"seconds\": " + dumped({{"spawn", facts.spawn_seconds}, {"run", facts.run_seconds}});
  return text + "}\n";
}

}  // namespace plaunch

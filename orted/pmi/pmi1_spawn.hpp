#pragma once

#include <utility>

#include "common/wire/mpi_messages.hpp"

namespace plaunch {

/// Gathers a spawn request of PMI-1: for each program, lines of NAME=VALUE from "mcmd=spawn" to "endcmd".
class Pmi1SpawnReader {
 public:
  /// Twice what Linux lets one program have as arguments.
  static constexpr size_t kMostBytes = size_t{4} << 20;

  bool is_in_program() const { return !fields_.empty(); }
  bool has_room_for(std::string_view line) const { return bytes_ + line.size() < kMostBytes; }

  /// Returns the request after its last line.
  std::optional<wire::Spawn> add(std::string_view line) {
    bytes_ += line.size() + 1;
    if (trimmed(line) != "endcmd") {
      const size_t equals = std::min(line.find('='), line.size());
      fields_[std::string(trimmed(line.substr(0, equals)))] = line.substr(std::min(equals + 1, line.size()));
      return std::nullopt;
    }
    const Environment fields = std::exchange(fields_, {});
    wire::Spawn::Part& part = spawn_.parts.emplace_back();
    part.count = to_number<uint32_t>(value_of(fields, "nprocs")).value_or(0);
    part.arguments = {value_of(fields, "execname")};
    for (size_t i = 1; fields.contains(formatted("arg{}", i)); ++i)
      part.arguments.push_back(value_of(fields, formatted("arg{}", i)));
    part.keys = pairs_in(fields, "info");
    spawn_.first_keys.merge(pairs_in(fields, "preput"));
    spawn_.awaits_init = !spawn_.first_keys.empty();
    if (value_of(fields, "spawnssofar") != value_of(fields, "totspawns")) return std::nullopt;
    bytes_ = 0;
    return std::exchange(spawn_, {});
  }

 private:
  static Environment pairs_in(const Environment& fields, std::string_view kind) {
    Environment pairs;
    for (size_t i = 0; fields.contains(formatted("{}_key_{}", kind, i)); ++i)
      pairs[value_of(fields, formatted("{}_key_{}", kind, i))] =
          value_of(fields, formatted("{}_val_{}", kind, i));
    return pairs;
  }

  Environment fields_;
  wire::Spawn spawn_;
  size_t bytes_ = 0;
};

}  // namespace plaunch

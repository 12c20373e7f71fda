#include "launcher/batch/batch_system.hpp"
#include "launcher/batch/grants.hpp"

namespace plaunch {
namespace {

class Oar final : public BatchSystem {
 public:
  std::string_view name() const override { return "OAR"; }

  bool is_detected(const Environment& environment) const override {
    return has_value(environment, "OAR_NODEFILE");
  }

  Allocation read_grant(const Environment& environment) const override {
    return {this, value_of(environment, "OAR_JOB_ID"), read_slot_lines(environment, "OAR_NODEFILE")};
  }

  std::optional<std::string> missing_grant(const Environment& environment) const override {
    if (!has_value(environment, "OAR_JOB_ID")) return std::nullopt;
    return "OAR_JOB_ID is set, but OAR_NODEFILE is not";
  }

  Strings file_variables() const override { return {"OAR_NODEFILE"}; }

  DaemonStart daemon_start(const Environment& environment) const override {
    const auto oarsh = find_command("oarsh", environment);
    if (!oarsh) return DaemonStart::by_ssh("oarsh is not on the PATH");
    // It joins the job's cpuset and devices on each host, so the grant needs no counts.
    return {.way = DaemonStart::Way::remote_command, .details = {{*oarsh}}};
  }
};

}  // namespace

const BatchSystem& oar() {
  static const Oar system;
  return system;
}

}  // namespace plaunch

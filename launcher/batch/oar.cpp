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

  Strings file_variables() const override { return {"OAR_NODEFILE"}; }

  DaemonStart daemon_start(const Environment&) const override {
    return {DaemonStart::Way::remote_command, {"oarsh"}};
  }
};

}  // namespace

const BatchSystem& oar() {
  static const Oar system;
  return system;
}

}  // namespace plaunch

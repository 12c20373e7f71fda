#pragma once

#include "launcher/client/wording.hpp"
#include "orted/pmi/pmi1_server.hpp"

namespace plaunch {

/// A PMI-1 server for ranks 0 and 1 of three, with the tokens 10 and 11, that writes down what it does.
class Pmi1Recorder final : public Pmi1Server::Actions {
 public:
  explicit Pmi1Recorder(bool survives_failures = false)
      : server(*this, {{0, 0, 10}, {1, 1, 11}},
               {.job_id = "job", .pmix_namespace = "world", .survives_failures = survives_failures},
               {.node_of_rank = {0, 0, 1}}) {}

  void reply(Pmi1Server::Client client, std::string_view text) override {
    log.push_back(formatted("{}: {}", client, trimmed(text)));
  }
  void hang_up(Pmi1Server::Client client) override { log.push_back(formatted("hang up {}", client)); }
  void fence(wire::Fence fence) override { log.push_back("fence " + fence.data); }
  void ask(wire::MpiRequest request) override { requests.push_back(std::move(request)); }
  void on_init(uint32_t /*seat*/) override {}
  void on_waiting(uint32_t /*seat*/) override {}
  void on_finalize(uint32_t seat) override { log.push_back(formatted("finalize {}", seat)); }
  void on_abort(uint32_t seat, int code, std::string_view message) override {
    log.push_back(formatted("abort {} {} {}", seat, code, message));
  }
  void on_unserved(uint32_t /*seat*/, const Fault& fault, bool is_fatal) override {
    log.push_back((is_fatal ? "fatal: " : "refused: ") + fault_text(fault));
  }

  Strings log;
  std::vector<wire::MpiRequest> requests;
  Pmi1Server server;
};

}  // namespace plaunch

#pragma once

// Messages behind PMI-1 and PMIx. A "node" is a host with ranks, numbered by its node rank.

#include "common/wire/job_messages.hpp"

namespace plaunch::wire {

/// Up: a rank here has called for MPI start-up, so this host needs the Layout.
struct LayoutWanted {};

/// Down, on demand, so that other jobs never pay for it.
struct Layout {
  std::vector<HostId> node_hosts;
  Strings node_names;
  std::vector<uint32_t> node_of_rank;
  std::vector<uint32_t> program_sizes;
};

/// Up: a rank waits for all the others to start MPI for the `session`th time.
struct MpiWaiting {
  uint32_t session = 0;
  bool by_pmix = false;
};

/// Up, merged at each level; the head daemon answers with FenceDone.
struct Fence {
  std::string key;
  uint32_t nodes_in = 1;
  uint32_t nodes_needed = 0;  // zero: all
  std::string data;
};

/// Down: all nodes' data, joined.
struct FenceDone {
  std::string key;
  std::string data;
};

/// From one host to another: asks for what a rank has published or, as the reply, carries it.
struct PeerData {
  HostId from{};
  HostId to{};
  uint64_t request = 0;
  Rank rank = 0;
  bool is_reply = false;
  int32_t status = 0;
  std::string data;
};

/// From a daemon to its PMIx helper process.
struct PmixSetup {
  std::string name_space;
  std::string folder;
  std::string library;         // empty: the built-in one
  bool only_if_newer = false;  // than the built-in one
  uint32_t node_rank = 0;
  Layout layout;
};

/// From the helper: where libpmix listens, or why it cannot.
struct PmixListening {
  uint16_t port = 0;
  std::string error;
  std::string version;
};

/// From the helper: what a rank did.
struct PmixClient {
  enum class Event : uint8_t { connected, finalized, aborted, spawned };
  Rank rank = 0;
  Event event = Event::connected;
  int32_t code = 0;
  std::string text;
};

}  // namespace plaunch::wire

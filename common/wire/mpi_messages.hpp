#pragma once

// Messages behind PMI-1 and PMIx. A "node" is a host with ranks, numbered by its node rank.
// A "world" is the ranks of one run, and is known by its PMIx namespace.

#include <variant>

#include "common/wire/job_messages.hpp"

namespace plaunch::wire {

/// The most data that fences and meetings may hold at once. It is well within what one frame can carry.
constexpr size_t kMostFenceData = size_t{512} << 20;

/// The tag of the Meet in which worlds connect.
constexpr const char* kConnectTag = "connect";

/// Up: a rank here has called for MPI start-up, so this host needs the Layout.
struct LayoutWanted {};

/// Down, on demand, so that other jobs never pay for it.
struct Layout {
  std::vector<HostId> node_hosts;
  Strings node_names;
  std::vector<uint32_t> node_of_rank;
  std::vector<uint32_t> program_sizes;
  Strings process_sets;  // by program; empty for one that is in none
  uint32_t universe = 0;
  Environment first_keys;  // what its parent put in a spawned world's PMI-1 store
};

/// Up: a rank waits for all the others to start MPI for the `session`th time.
struct MpiWaiting {
  uint32_t session = 0;
  bool by_pmix = false;
};

/// Up, merged at each level: a node has entered a fence of the whole world. The head daemon answers with
/// FenceDone.
struct Fence {
  std::string key;
  uint32_t nodes_in = 1;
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
  bool is_for_controller = false;  // which asks on behalf of another world
};

/// Some ranks of one world.
struct Members {
  std::string name_space;
  std::vector<Rank> ranks;  // empty: all

  auto operator<=>(const Members&) const = default;
};

/// All the members on this host have entered a fence, a connect or the making of a group.
struct Meet {
  std::string tag;
  std::vector<Members> members;  // in the same order on every host
  std::string data;
};

/// Asks for what a rank of another world has published.
struct Fetch {
  std::string name_space;
  Rank rank = 0;
};

struct Name {
  std::string key;
  std::string value;
  bool is_bytes = false;
  std::string name_space;  // this and the rank are its publisher's
  Rank rank = 0;
};

struct Publish {
  std::vector<Name> names;
  bool until_read = false;
};

struct Lookup {
  Strings keys;
  bool waits = false;
  std::optional<Millis> patience;
};

struct Unpublish {
  Strings keys;  // empty: all of the rank's
};

struct Spawn {
  struct Part {
    Strings arguments;
    uint32_t count = 0;
    Environment environment;
    Environment keys;  // of its MPI_Info
  };

  std::vector<Part> parts;
  bool awaits_init = false;  // the caller waits for the new ranks to start MPI
  Environment first_keys;
  uint32_t callers_program = 0;
};

/// Text for the user from a rank's MPI library. Those with the same topic are one message.
struct LibraryMessage {
  std::string topic;
  std::string text;
};

using MpiCall = std::variant<Meet, Fetch, Publish, Lookup, Unpublish, Spawn, LibraryMessage>;

/// Tells an answer's way back to whoever asked.
struct Asker {
  HostId host{};
  bool by_pmix = false;
  uint64_t request = 0;
};

/// Up to the controller, which answers all but a LibraryMessage.
struct MpiRequest {
  Asker asker;
  Rank rank = 0;
  MpiCall call;
};

struct WorldSize {
  std::string name_space;
  uint32_t size = 0;
};

/// Down to one host.
struct MpiAnswer {
  enum class Status : uint8_t { ok, not_found, exists, timed_out, peer_ended, failed };

  Asker asker;
  Status status = Status::ok;
  std::string data;
  std::vector<WorldSize> worlds;  // those that the answer speaks of
  std::vector<Name> names;
  uint64_t context = 0;  // of a meeting; no other has it
};

/// Down, once on each link: the same answer for each of the askers, of whom a host has at most one.
struct SharedAnswer {
  std::vector<Asker> askers;
  MpiAnswer answer;
};

/// Down, to a job that survives failures.
struct RanksDied {
  Members dead;
};

/// Where a rank of this host is bound, in PMIx's words. The texts are empty if it is not.
struct Locality {
  std::string cpus;
  std::string parts;
};

/// From a daemon to its PMIx helper process.
struct PmixSetup {
  std::string name_space;
  std::string folder;
  std::string library;         // empty: the built-in one
  bool only_if_newer = false;  // than the built-in one
  uint32_t node_rank = 0;
  Layout layout;
  bool survives_failures = false;
  std::vector<Locality> localities;  // by local rank
  std::string why_not_the_ranks;     // if their libpmix could not be loaded
};

/// From the helper: where libpmix listens, or why it cannot.
struct PmixListening {
  uint16_t port = 0;
  std::string error;
  std::string version;
};

/// From the helper: what a rank did.
struct PmixClient {
  enum class Event : uint8_t { connected, finalized, aborted, unserved, wanted_groups };
  Rank rank = 0;
  Event event = Event::connected;
  int32_t code = 0;
  std::string text;
};

}  // namespace plaunch::wire

#pragma once

#include "common/values/environment.hpp"
#include "launcher/hosts/host.hpp"
#include "launcher/placement/request.hpp"

namespace plaunch {

/// Positions in Inventory::cores.
using CoreSet = std::vector<uint32_t>;

/// What a host's daemon found or, in a dry run, what is assumed.
struct Survey {
  const Inventory* inventory = nullptr;  // null for a host that the job may not use
  Environment gpu_masks;
  bool is_assumed = false;
};

/// What the fit counts on one host: the declared amounts where there are any, else the detected ones.
struct Capacity {
  uint32_t slots = 0;
  uint32_t most_ranks = 0;  // with --oversubscribe, max_slots; else the slots
  uint32_t cores = 0;
  uint64_t memory = 0;
  uint32_t gpus = 0;
  const Host* host = nullptr;
  std::map<std::string, uint32_t> held_resources;  // by other jobs
  std::optional<uint32_t> idle_slots;              // what it would have, where other jobs hold some of it
  bool has_unnamed_cores = false;  // it was granted a number of the cores, and nothing tells which
  uint32_t idle_gpus = 0;          // with those that other jobs hold
  std::string gpu_mask;            // as NAME=VALUE, if it hides some of the GPUs
};

struct Machine {
  Inventory usable;  // the cores that ranks may be bound to, and the pool of GPUs
  Capacity capacity;
};

/// With `believe_masks`, a GPU mask is taken to list real GPUs even where none was detected.
Machine make_machine(const Host& host, const Survey& survey, const PlacementRequest& request,
                     bool believe_masks);

/// True if no host was seen to have a GPU, so that only the masks can tell of any.
bool must_believe_masks(const std::vector<Survey>& surveys);

/// Leaves only the cores at these positions, which are in order.
void keep_cores(Inventory& inventory, const std::vector<uint32_t>& kept);

/// The same host with each hardware thread as a core.
Inventory split_into_threads(const Inventory& inventory);

/// The positions of the cores in each part of that level, in order.
std::vector<CoreSet> parts_of(const Inventory& inventory, Level level);

}  // namespace plaunch

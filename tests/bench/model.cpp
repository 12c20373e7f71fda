// Runs the real state machines on a simulated cluster whose costs are given, and prints one line of JSON.
// usage: model HOSTS RADIX LATENCY_US LOGIN_ROUND_TRIPS PARENT_US CHILD_US FIRST_LOGIN_US PROBE_US MESSAGE_US

#include <unistd.h>

#include <cstdlib>
#include <new>

#include "common/sys/descriptor.hpp"
#include "tests/sim/scenario.hpp"

namespace {

/// The heap that the head daemon's state machines hold. operator new can only reach a global.
struct HeadHeap {
  bool is_running = false;
  size_t held = 0;
  size_t peak = 0;
};

HeadHeap& head_heap() {
  static HeadHeap heap;
  return heap;
}

struct alignas(std::max_align_t) Header {
  size_t charged;
};

}  // namespace

void* operator new(size_t size) {
  auto* header = static_cast<Header*>(std::malloc(sizeof(Header) + size));
  if (header == nullptr) throw std::bad_alloc();
  HeadHeap& heap = head_heap();
  header->charged = heap.is_running ? size : 0;
  heap.held += header->charged;
  heap.peak = std::max(heap.peak, heap.held);
  return header + 1;
}

[[gnu::noinline]] void operator delete(void* memory) noexcept {
  if (memory == nullptr) return;
  Header* header = static_cast<Header*>(memory) - 1;
  head_heap().held -= header->charged;
  std::free(header);
}

void operator delete(void* memory, size_t /*size*/) noexcept { operator delete(memory); }

int main(int argc, char** argv) {
  using namespace plaunch;
  if (argc != 10) return 2;
  const auto number = [&](int index) { return to_number<uint32_t>(argv[index]).value_or(0); };
  const sim::Summary summary = sim::simulate(
      {.hosts = number(1),
       .spawn = {.radix = number(2) == 0 ? SpawnOptions::kFlat : number(2)},
       .costs = {Micros(number(3)), 0us, static_cast<int>(number(4)), Micros(number(5)), Micros(number(6)),
                 Micros(number(7)), Micros(number(8)), Micros(number(9)), true},
       .on_head_active = [](bool is_running) { head_heap().is_running = is_running; }});
  write_all(STDERR_FILENO, joined(summary.violations, "\n"));
  write_all(
      STDOUT_FILENO,
      formatted(
          R"({{"seconds": {}, "messages": {}, "head_messages": {}, "head_children": {}, "head_bytes": {}}})"
          "\n",
          to_seconds(summary.took), summary.messages, summary.head_messages, summary.head_children,
          head_heap().peak));
  return summary.violations.empty() ? 0 : 1;
}

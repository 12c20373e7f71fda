// What clients, controllers and plaunch-ctl say to each other, and a detached job's record.

#include "launcher/client/record.hpp"
#include "launcher/control/protocol.hpp"
#include "launcher/control/tree_spec.hpp"
#include "launcher/ctl/listing.hpp"
#include "tests/fuzz/support.hpp"

using namespace plaunch;

namespace {

template <class Message>
void round_trip(std::string_view body) {
  const std::string frame = wire::to_frame(wire::Frames<Message>::decode(body));
  wire::FrameReader reader;
  reader.feed(frame);
  require(wire::to_frame(reader.next<Message>().value()) == frame);
}

/// The entries of `output` when it is read `step` bytes at a time.
std::string entries_in(std::string_view output, size_t step) {
  EntryReader reader;
  std::string seen;
  const auto add = [&](const RecordEntry& entry) {
    seen += formatted("{} {} {} {}:{}\n", entry.rank.value_or(0), entry.host, milliseconds_of(entry.time),
                      entry.data.size(), entry.data);
  };
  unless_refused([&] {
    for (size_t start = 0; start < output.size(); start += step) {
      reader.feed(output.substr(start, step));
      while (const auto entry = reader.next()) add(*entry);
    }
    if (const auto entry = reader.rest()) add(*entry);
  });
  return seen;
}

const std::string& record_with(std::string_view name, std::string_view content) {
  write_scratch(name, content);
  return scratch().path();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  std::string_view input(data, size);
  unless_refused([&] {
    switch (take_choice(input, 10)) {
      case 0: return round_trip<protocol::Request>(input);
      case 1: return round_trip<protocol::Event>(input);
      case 2: return round_trip<protocol::Query>(input);
      case 3: return round_trip<protocol::Answer>(input);
      case 4: return round_trip<TreeSpec>(input);
      case 5: return protocol::check_greeting(input, "the pool");
      case 6: return require(entries_in(input, 3) == entries_in(input, size));
      case 7: read_record_header(record_with("job.json", input)); return;
      case 8: read_record_status(record_with("status.json", input)); return;
      default: return require(!contains(ctl::ended_ranks_table(input, "report.json"), "\x1b"));
    }
  });
  return 0;
}

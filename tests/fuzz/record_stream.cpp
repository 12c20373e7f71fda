// The input is first read as if it came over a link. Then it is a script of what befalls the bytes between
// two ends, which must still deliver the stream whole and in order.

#include "orted/start/record_stream.hpp"

#include <cstddef>
#include <cstdlib>
#include <string>
#include <string_view>

using namespace plaunch;

namespace {

void harm(std::string& bytes, unsigned char how, std::string_view noise) {
  if (bytes.empty()) return;
  const size_t place = bytes.size() * (how / 4U) / 64;
  if (how % 4 == 1) bytes.erase(place, how * size_t{37});
  if (how % 4 == 2) bytes.insert(place, noise);
  if (how % 4 == 3) bytes[place] = static_cast<char>(~bytes[place]);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  const std::string_view input(data, size);
  RecordStream reader(RecordStream::End::parent);
  reader.receive(input.substr(0, size / 2));
  reader.receive(input.substr(size / 2));

  RecordStream parent(RecordStream::End::parent);
  RecordStream child(RecordStream::End::child);
  std::string sent;
  std::string got;
  const auto exchange = [&](unsigned char down_harm, unsigned char up_harm) {
    std::string down = parent.take_output();
    harm(down, down_harm, "noise");
    got += child.receive(down);
    std::string up = child.take_output();
    harm(up, up_harm, "noise");
    parent.receive(up);
  };
  for (size_t i = 0; i + 2 < size && i < 96; i += 3) {
    std::string piece;
    while (piece.size() < static_cast<unsigned char>(input[i]) * size_t{40}) piece += input;
    parent.write(piece);
    sent += piece;
    exchange(static_cast<unsigned char>(input[i + 1]), static_cast<unsigned char>(input[i + 2]));
  }
  for (int round = 0; round < 200 && !parent.is_all_confirmed(); ++round) {
    if (parent.unsent() == 0) parent.probe();
    exchange(0, 0);
    exchange(0, 0);
  }
  if (got != sent) std::abort();
  return 0;
}

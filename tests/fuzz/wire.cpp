#include <cstdlib>

#include "common/values/error.hpp"
#include "common/wire/framing.hpp"
#include "common/wire/greeting.hpp"
#include "common/wire/packing.hpp"

using namespace plaunch;

namespace {

template <class Message>
void round_trip(std::string_view bytes) {
  wire::FrameReader reader;
  try {
    for (const std::string_view piece : {bytes.substr(0, bytes.size() / 2), bytes.substr(bytes.size() / 2)}) {
      reader.feed(piece);
      while (auto message = reader.next<Message>()) {
        if constexpr (std::is_same_v<Message, wire::Up>) wire::unpack(*message);
        const std::string frame = wire::to_frame(*message);
        wire::FrameReader again;
        again.feed(frame);
        if (wire::to_frame(again.next<Message>().value()) != frame) std::abort();
      }
    }
  } catch (const Error&) {
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  wire::GreetingReader greeting;
  greeting.feed({data, size});
  while (greeting.next()) {
  }
  round_trip<wire::Down>({data, size});
  round_trip<wire::Up>({data, size});
  return 0;
}

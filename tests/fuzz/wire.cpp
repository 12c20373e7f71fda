#include <cstdlib>

#include "common/values/error.hpp"
#include "common/wire/framing.hpp"
#include "common/wire/greeting.hpp"

using namespace plaunch;

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  wire::GreetingReader greeting;
  greeting.feed({data, size});
  while (greeting.next()) {
  }
  wire::FrameReader reader;
  try {
    for (const std::string_view piece :
         {std::string_view(data, size / 2), std::string_view(data + size / 2, size - size / 2)}) {
      reader.feed(piece);
      while (const auto message = reader.next()) {
        const std::string frame = wire::to_frame(*message);
        wire::FrameReader again;
        again.feed(frame);
        if (wire::to_frame(again.next().value()) != frame) std::abort();
      }
    }
  } catch (const Error&) {
  }
  return 0;
}

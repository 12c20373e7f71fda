#include "tests/unit/orted/pmi1_recorder.hpp"

using namespace plaunch;

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  Pmi1Recorder recorder;
  recorder.server.on_bytes(0, "cmd=initack pmiid=10\n");
  recorder.server.on_bytes(1, "cmd=initack pmiid=11\n");
  // Pieces go in turn to the two ranks, to a stranger, and in as another host's fence data.
  Pmi1Server::Client turn = 0;
  for (const std::string_view piece : split({data, size}, '|')) {
    turn == 3 ? recorder.server.on_fence_done({"pmi1", std::string(piece)})
              : recorder.server.on_bytes(turn, piece);
    turn = (turn + 1) % 4;
  }
  return 0;
}

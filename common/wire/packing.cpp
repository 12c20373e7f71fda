#include "common/wire/packing.hpp"

#include <lz4.h>

#include <span>

#include "common/values/error.hpp"
#include "common/wire/credit.hpp"

namespace plaunch::wire {
namespace {

constexpr size_t kLeastWorthPacking = 4096;
// On log lines this takes a quarter less time than the default, for 2% more bytes.
constexpr int kAcceleration = 4;

std::span<Output> output_in(Up& message) {
  auto* from_job = std::get_if<FromJob>(&message);
  auto* outputs = from_job != nullptr ? std::get_if<Outputs>(&from_job->message) : nullptr;
  return outputs != nullptr ? outputs->pieces : std::span<Output>();
}

}  // namespace

void pack(Up& message) {
  for (Output& output : output_in(message)) {
    const size_t size = output.data.size();
    if (output.unpacked_size != 0 || size < kLeastWorthPacking || size > kLocalWindow) continue;
    // With only this much room, LZ4 gives up on data that would not shrink by an eighth.
    std::string bytes(size - size / 8, '\0');
    const int packed = LZ4_compress_fast(output.data.data(), bytes.data(), static_cast<int>(size),
                                         static_cast<int>(bytes.size()), kAcceleration);
    if (packed <= 0) continue;
    bytes.resize(static_cast<size_t>(packed));
    output.data = std::move(bytes);
    output.unpacked_size = static_cast<uint32_t>(size);
  }
}

void check_packed(Up& message) {
  uint64_t total = 0;
  for (const Output& output : output_in(message)) total += output.unpacked_size;
  if (total > kLocalWindow) throw Error("packed output is larger than a window");
}

void unpack(Up& message) {
  check_packed(message);
  for (Output& output : output_in(message)) unpack_piece(output);
}

void unpack_piece(Output& output) {
  if (output.unpacked_size == 0) return;
  const int size = static_cast<int>(std::exchange(output.unpacked_size, 0));
  const std::string bytes = std::exchange(output.data, std::string(static_cast<size_t>(size), '\0'));
  if (LZ4_decompress_safe(bytes.data(), output.data.data(), static_cast<int>(bytes.size()), size) != size)
    throw Error("packed output is damaged");
}

}  // namespace plaunch::wire

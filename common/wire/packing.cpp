#include "common/wire/packing.hpp"

#include <lz4.h>

#include "common/values/error.hpp"
#include "common/wire/credit.hpp"

namespace plaunch::wire {
namespace {
constexpr size_t kLeastWorthPacking = 4096;
}

std::optional<PackedOutput> pack(const Output& output) {
  const size_t size = output.data.size();
  if (size < kLeastWorthPacking || size > kLocalWindow) return std::nullopt;
  // With only this much room, LZ4 gives up on data that would not shrink by an eighth.
  std::string bytes(size - size / 8, '\0');
  const int packed = LZ4_compress_default(output.data.data(), bytes.data(), static_cast<int>(size),
                                          static_cast<int>(bytes.size()));
  if (packed <= 0) return std::nullopt;
  bytes.resize(static_cast<size_t>(packed));
  return PackedOutput{{output.rank, output.stream, output.continues, std::move(bytes)},
                      static_cast<uint32_t>(size)};
}

Output unpack(const PackedOutput& packed) {
  if (packed.size > kLocalWindow) throw Error("packed output is larger than a window");
  const std::string& bytes = packed.output.data;
  Output output{packed.output.rank, packed.output.stream, packed.output.continues,
                std::string(packed.size, '\0')};
  const int size = static_cast<int>(packed.size);
  if (LZ4_decompress_safe(bytes.data(), output.data.data(), static_cast<int>(bytes.size()), size) != size)
    throw Error("packed output is damaged");
  return output;
}

}  // namespace plaunch::wire

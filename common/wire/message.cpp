#include "common/wire/message.hpp"

#include "common/wire/codec.hpp"

namespace plaunch::wire {

template struct Frames<Down>;
template struct Frames<Up>;
template struct Frames<ToPmix>;
template struct Frames<FromPmix>;

}  // namespace plaunch::wire

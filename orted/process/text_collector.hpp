#pragma once

#include "common/link/descriptor_link.hpp"
#include "common/values/text.hpp"

namespace plaunch {

/// Keeps the end of what a helper process writes to a pipe.
class TextCollector {
 public:
  TextCollector(EventLoop& loop, Descriptor pipe, size_t limit) : link_(loop, std::move(pipe)) {
    link_.attach({[this, limit](std::string_view bytes) { append_to_tail(text_, bytes, limit); },
                  [](const std::string&) {}});
  }

  const std::string& text() {
    link_.read_pending();
    return text_;
  }

 private:
  DescriptorLink link_;
  std::string text_;
};

}  // namespace plaunch

#pragma once

#include <algorithm>
#include <initializer_list>

#include "common/values/text.hpp"

namespace plaunch {

/// For a cell that may be empty.
inline std::string or_dash(std::string text) { return text.empty() ? "-" : std::move(text); }

/// Left-aligned columns of text, stored compactly enough for a million rows.
class Table {
 public:
  explicit Table(std::initializer_list<std::string_view> headings) : widths_(headings.size()) {
    add(headings);
  }

  /// A cell for each heading.
  void add(std::initializer_list<std::string_view> cells) {
    auto width = widths_.begin();
    for (const std::string_view cell : cells) {
      *width = std::max(*width, cell.size());
      ++width;
      cells_ += cell;
      sizes_.push_back(static_cast<uint32_t>(cell.size()));
    }
  }

  /// With no final newline.
  std::string text(std::string_view indent) const {
    std::string text;
    std::string_view rest = cells_;
    for (size_t cell = 0; cell < sizes_.size();) {
      text.append(cell == 0 ? "" : "\n").append(indent);
      for (size_t column = 0; column < widths_.size(); ++column, ++cell) {
        text += rest.substr(0, sizes_[cell]);
        rest.remove_prefix(sizes_[cell]);
        if (column + 1 < widths_.size()) text.append(widths_[column] + 2 - sizes_[cell], ' ');
      }
      text.erase(text.find_last_not_of(' ') + 1);
    }
    return text;
  }

 private:
  std::vector<size_t> widths_;
  std::string cells_;
  std::vector<uint32_t> sizes_;
};

}  // namespace plaunch

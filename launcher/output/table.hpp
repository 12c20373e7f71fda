#pragma once

#include <algorithm>

#include "common/values/text.hpp"

namespace plaunch {

/// Left-aligned columns of text.
class Table {
 public:
  explicit Table(Strings headings) : widths_(headings.size()) { add(std::move(headings)); }

  /// The last cell of a row may run on across the columns after it.
  void add(Strings cells) {
    for (size_t column = 0; column + 1 < cells.size(); ++column)
      widths_.at(column) = std::max(widths_.at(column), cells[column].size());
    rows_.push_back(std::move(cells));
  }

  /// With no final newline.
  std::string text(std::string_view indent) const {
    std::string text;
    for (const Strings& row : rows_) {
      text.append(text.empty() ? "" : "\n").append(indent);
      for (size_t column = 0; column + 1 < row.size(); ++column)
        text.append(row[column]).append(widths_[column] + 2 - row[column].size(), ' ');
      text += row.back();
    }
    return text;
  }

 private:
  std::vector<size_t> widths_;
  std::vector<Strings> rows_;
};

}  // namespace plaunch

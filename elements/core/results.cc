// SPDX-License-Identifier: BSD-3-Clause
#include "core/results.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

namespace orrery {
namespace {

Results::Column& columnAt(Results::Table& table, size_t index, std::string_view name) {
  if (index == table.size()) table.push_back({std::string(name), {}, {}});
  if (table[index].name != name) {
    throw std::logic_error(concat("column ", name, " stands where ", table[index].name, " did"));
  }
  return table[index];
}

template <class T>
void append(std::vector<T>& items, const std::vector<T>& more) {
  items.insert(items.end(), more.begin(), more.end());
}

}  // namespace

void Results::row(const std::string& table, std::initializer_list<Cell> cells) {
  Table& columns = tables_[table];
  size_t index = 0;
  for (const Cell& cell : cells) {
    Column& column = columnAt(columns, index++, cell.column);
    if (cell.is_text) {
      column.texts.emplace_back(cell.text);
    } else {
      column.numbers.push_back(cell.number);
    }
  }
}

void Results::warn(std::string sentence) {
  if (std::find(warnings_.begin(), warnings_.end(), sentence) == warnings_.end()) {
    warnings_.push_back(std::move(sentence));
  }
}

void Results::waits(std::string who, std::string whom, std::string why) {
  waits_.push_back({std::move(who), std::move(whom), std::move(why)});
}

void Results::combine(const std::string& metric, const Share& share) {
  const auto [found, is_new] = metrics_.try_emplace(metric, share);
  if (is_new) return;
  Share& total = found->second;
  if (total.rule != share.rule) throw std::logic_error(concat(metric, " is combined in two ways"));
  switch (share.rule) {
    case Rule::Sum:
    case Rule::Ratio:
      total.value += share.value;
      total.denominator += share.denominator;
      break;
    case Rule::Least:
      total.value = std::min(total.value, share.value);
      break;
    case Rule::Most:
      total.value = std::max(total.value, share.value);
      break;
    case Rule::Quantile:
      total.histogram.merge(share.histogram);
      break;
  }
}

void Results::merge(const Results& other) {
  for (const auto& [metric, share] : other.metrics_) combine(metric, share);
  for (const auto& [name, table] : other.tables_) {
    for (size_t index = 0; index < table.size(); ++index) {
      Column& column = columnAt(tables_[name], index, table[index].name);
      append(column.numbers, table[index].numbers);
      append(column.texts, table[index].texts);
    }
  }
  files_.insert(other.files_.begin(), other.files_.end());
  invariants_.insert(other.invariants_.begin(), other.invariants_.end());
  append(notes_, other.notes_);
  for (const std::string& warning : other.warnings_) warn(warning);
  append(waits_, other.waits_);
}

std::map<std::string, double> Results::metrics() const {
  std::map<std::string, double> values;
  for (const auto& [metric, total] : metrics_) {
    double value = total.value;
    if (total.rule == Rule::Ratio) value = total.denominator == 0 ? 0 : value / total.denominator;
    if (total.rule == Rule::Quantile) value = static_cast<double>(total.histogram.quantile(value));
    values[metric] = value * total.scale;
  }
  return values;
}

}  // namespace orrery

// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <cstdint>
#include <initializer_list>
#include <map>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "core/archive.h"
#include "core/histogram.h"

namespace orrery {

/// What a component hands in when the run is over.
///
/// The engine merges all components' results in the order in which the config added them, so a
/// component reports only its own share, and says how shares combine. Sum whole numbers where the
/// result must not depend on how the model is cut into components.
class Results {
 public:
  struct Cell {
    template <class Number, class = std::enable_if_t<std::is_arithmetic_v<Number>>>
    Cell(std::string_view column, Number value)
        : column(column), number(static_cast<double>(value)) {}
    Cell(std::string_view column, std::string_view value)
        : column(column), text(value), is_text(true) {}

    std::string_view column;
    double number = 0;
    std::string_view text;
    bool is_text = false;
  };

  /// One of its two lists is filled.
  struct Column {
    std::string name;
    std::vector<double> numbers;
    std::vector<std::string> texts;
    void serialize(Archive& archive) { archive(name, numbers, texts); }
  };
  using Table = std::vector<Column>;

  struct Wait {
    std::string who;
    std::string whom;
    std::string why;
    void serialize(Archive& archive) { archive(who, whom, why); }
  };

  template <class Number>
  void sum(const std::string& metric, Number value) {
    combine(metric, {Rule::Sum, static_cast<double>(value)});
  }
  /// A sum that counts violations of an invariant. The run fails unless it is zero, with a message
  /// that ends in `meaning`.
  template <class Number>
  void mustBeZero(const std::string& metric, Number value, std::string meaning) {
    sum(metric, value);
    invariants_[metric] = std::move(meaning);
  }
  void least(const std::string& metric, double value) { combine(metric, {Rule::Least, value}); }
  void most(const std::string& metric, double value) { combine(metric, {Rule::Most, value}); }
  /// `scale` times the sum of the numerators over the sum of the denominators; 0 if that is 0.
  template <class Numerator, class Denominator>
  void ratio(const std::string& metric, Numerator numerator, Denominator denominator,
             double scale = 1) {
    combine(metric,
            {Rule::Ratio, static_cast<double>(numerator), static_cast<double>(denominator), scale});
  }
  /// `scale` times a quantile of all components' values.
  void quantile(const std::string& metric, const Histogram& values, double share,
                double scale = 1) {
    combine(metric, {Rule::Quantile, share, 0, scale, values});
  }

  /// Adds a row to a table of the run directory. All its rows have the same columns.
  void row(const std::string& table, std::initializer_list<Cell> cells);
  /// A file for the run directory, for data too large for a table. One component writes each.
  void file(const std::string& name, std::string bytes) { files_[name] = std::move(bytes); }
  /// A line to print after the headline.
  void note(std::string line) { notes_.push_back(std::move(line)); }
  /// A sentence that says why a figure may not be trusted. It is printed, stored, and shown by
  /// reports and sweeps. A warning that several components give counts once.
  void warn(std::string sentence);
  /// Says that `who` is stuck until `whom` moves. If the waits of all components form a circle, or
  /// the run ends with work left, it fails with a message made of them.
  void waits(std::string who, std::string whom, std::string why);

  void merge(const Results& other);
  std::map<std::string, double> metrics() const;
  const std::map<std::string, Table>& tables() const { return tables_; }
  const std::map<std::string, std::string>& files() const { return files_; }
  const std::vector<std::string>& notes() const { return notes_; }
  const std::vector<std::string>& warnings() const { return warnings_; }
  /// The meaning of each metric that must be zero.
  const std::map<std::string, std::string>& invariants() const { return invariants_; }
  const std::vector<Wait>& waits() const { return waits_; }
  void serialize(Archive& archive) {
    archive(metrics_, invariants_, tables_, files_, notes_, warnings_, waits_);
  }

 private:
  enum class Rule : uint8_t { Sum, Least, Most, Ratio, Quantile };
  struct Share {
    Rule rule = Rule::Sum;
    double value = 0;
    double denominator = 0;
    double scale = 1;
    Histogram histogram{};
    void serialize(Archive& archive) { archive(rule, value, denominator, scale, histogram); }
  };

  void combine(const std::string& metric, const Share& share);

  std::map<std::string, Share> metrics_;
  std::map<std::string, std::string> invariants_;
  std::map<std::string, Table> tables_;
  std::map<std::string, std::string> files_;
  std::vector<std::string> notes_;
  std::vector<std::string> warnings_;
  std::vector<Wait> waits_;
};

}  // namespace orrery

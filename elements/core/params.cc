// SPDX-License-Identifier: BSD-3-Clause
#include "core/params.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "core/error.h"
#include "core/text.h"

namespace orrery {
namespace {

using Json = nlohmann::json;

Param declare(Param::Kind kind, std::string name, Param::Default fallback, std::string help) {
  Param param;
  param.kind = kind;
  param.name = std::move(name);
  param.fallback = std::move(fallback);
  param.help = std::move(help);
  return param;
}

std::optional<double> parseFlag(std::string_view text) {
  const std::string word = lowercase(text);
  if (word == "true" || word == "on" || word == "yes" || word == "1") return 1;
  if (word == "false" || word == "off" || word == "no" || word == "0") return 0;
  return std::nullopt;
}

std::optional<double> parseValue(const Param& param, std::string_view text) {
  if (param.kind == Param::Kind::Flag) return parseFlag(text);
  if (param.kind == Param::Kind::Quantity) return parseQuantity(text, param.unit);
  const auto value = parseNumber(text);
  if (param.kind == Param::Kind::Number || !value) return value;
  // "1e6" is a whole number too, for as long as a double holds it exactly.
  const bool whole =
      parseInteger(text) || (*value == std::floor(*value) && std::abs(*value) < 0x1p53);
  return whole ? value : std::nullopt;
}

bool inRange(const Param& param, double value) {
  return value >= (param.least.empty() ? 0 : parseValue(param, param.least).value()) &&
         (param.most.empty() || value <= parseValue(param, param.most).value()) &&
         (value != 0 || !param.excludes_zero);
}

std::string describeQuantity(const std::string& unit) {
  if (unit == "s") return "a time with its unit (10ns, 2.5us, 30min, 5y)";
  if (unit == "B") return "a size with its unit (64B, 2KiB)";
  if (unit == "B/s") return "a bandwidth with its unit (20GB/s, 100Gb/s)";
  return concat("a quantity with its unit (5", unit, ", 5k", unit, ")");
}

std::string describeRange(const Param& param) {
  const std::string least = param.least.empty() ? "0" : param.least;
  if (param.excludes_zero) return param.most.empty() ? " above 0" : " above 0, up to " + param.most;
  if (!param.most.empty()) return concat(" from ", least, " to ", param.most);
  return concat(" of ", least, " or more");
}

[[noreturn]] void reject(const Param& param, std::string_view text) {
  constexpr size_t kLongestShown = 200;
  const bool may_be_bits = param.unit == "B" && !text.empty() && text.back() == 'b';
  throw InputError(param.name, " is '", text.substr(0, kLongestShown),
                   text.size() > kLongestShown ? "..." : "", "', but must be ", param.expected(),
                   may_be_bits ? "; a small b could mean bits, so write B for bytes" : "");
}

/// Returns the items of a list. Text that is no JSON gives a value that is no array.
Json listIn(std::string_view text) {
  return trimmed(text).empty() ? Json::array() : Json::parse(text, nullptr, false);
}

std::optional<std::vector<uint32_t>> parseIntegers(std::string_view text) {
  text = trimmed(text);
  if (text.size() >= 2 && text.front() == '[' && text.back() == ']')
    text = text.substr(1, text.size() - 2);
  std::vector<uint32_t> numbers;
  for (const std::string_view word : split(text, ", \n")) {
    const int64_t number = parseInteger(word).value_or(-1);
    if (number < 0 || number > INT32_MAX) return std::nullopt;
    numbers.push_back(static_cast<uint32_t>(number));
  }
  return numbers;
}

bool isIntegers(const Param& param, std::string_view text) {
  const auto numbers = parseIntegers(text);
  if (!numbers || numbers->empty()) return numbers.has_value();
  const auto [min, max] = std::minmax_element(numbers->begin(), numbers->end());
  return inRange(param, *min) && inRange(param, *max);
}

ParamText membersOfRecord(const Json& record, const std::vector<Param>& fields) {
  ParamText members;
  size_t place = 0;
  for (const auto& [key, value] : record.items()) {
    const std::string& name = record.is_array() ? fields[place++].name : key;
    if (!value.is_null())
      members[name] = value.is_string() ? value.get<std::string>() : value.dump();
  }
  return members;
}

bool fitsItem(const Param& param, const Json& item) {
  if (param.kind == Param::Kind::Texts) return item.is_string();
  if (param.kind == Param::Kind::IntegerLists)
    return item.is_array() && isIntegers(param, item.dump());
  return item.is_object() || (item.is_array() && item.size() <= param.fields.size());
}

void rejectUnknownNames(const std::vector<Param>& declared, const ParamText& given) {
  std::vector<std::string> names;
  names.reserve(declared.size());
  for (const Param& param : declared) names.push_back(param.name);
  for (const auto& [name, value] : given) {
    if (std::find(names.begin(), names.end(), name) == names.end()) {
      throw InputError("there is no parameter '", name, "'; the parameters are ",
                       join(names, ", "));
    }
  }
}

template <class Map>
const auto& lookUp(const Map& values, std::string_view name) {
  const auto found = values.find(name);
  if (found == values.end()) throw std::logic_error(concat("parameter '", name, "' has no value"));
  return found->second;
}

}  // namespace

Param Param::integer(std::string name, Default fallback, std::string help) {
  return declare(Kind::Integer, std::move(name), std::move(fallback), std::move(help));
}

Param Param::number(std::string name, Default fallback, std::string help) {
  return declare(Kind::Number, std::move(name), std::move(fallback), std::move(help));
}

Param Param::quantity(std::string name, std::string unit, Default fallback, std::string help) {
  Param param = declare(Kind::Quantity, std::move(name), std::move(fallback), std::move(help));
  param.unit = std::move(unit);
  return param;
}

Param Param::flag(std::string name, Default fallback, std::string help) {
  return declare(Kind::Flag, std::move(name), std::move(fallback), std::move(help));
}

Param Param::choice(std::string name, std::vector<std::string> choices, Default fallback,
                    std::string help) {
  Param param = declare(Kind::Choice, std::move(name), std::move(fallback), std::move(help));
  param.choices = std::move(choices);
  return param;
}

Param Param::text(std::string name, Default fallback, std::string help) {
  return declare(Kind::Text, std::move(name), std::move(fallback), std::move(help));
}

Param Param::integers(std::string name, Default fallback, std::string help) {
  return declare(Kind::Integers, std::move(name), std::move(fallback), std::move(help));
}

Param Param::integerLists(std::string name, Default fallback, std::string help) {
  return declare(Kind::IntegerLists, std::move(name), std::move(fallback), std::move(help));
}

Param Param::texts(std::string name, Default fallback, std::string help) {
  return declare(Kind::Texts, std::move(name), std::move(fallback), std::move(help));
}

Param Param::records(std::string name, std::vector<Param> fields, Default fallback,
                     std::string help) {
  Param param = declare(Kind::Records, std::move(name), std::move(fallback), std::move(help));
  param.fields = std::move(fields);
  return param;
}

Param Param::byDefault(std::function<std::string(const Params&)> text_for) && {
  default_for = std::move(text_for);
  return std::move(*this);
}

Param Param::picksPolicy(std::string interface) && {
  policy_interface = std::move(interface);
  return std::move(*this);
}

Param Param::atLeast(std::string limit) && {
  least = std::move(limit);
  return std::move(*this);
}

Param Param::atMost(std::string limit) && {
  most = std::move(limit);
  return std::move(*this);
}

Param Param::positive() && {
  excludes_zero = true;
  return std::move(*this);
}

Param Param::needs(std::string what, std::function<bool(const Params&)> is_met) && {
  help += concat(" It needs ", what, ".");
  prerequisite = std::move(what);
  has_effect = std::move(is_met);
  return std::move(*this);
}

std::string Param::expected() const {
  switch (kind) {
    case Kind::Integer:
      return "a whole number" + describeRange(*this);
    case Kind::Number:
      return "a number" + describeRange(*this);
    case Kind::Quantity:
      return describeQuantity(unit) + describeRange(*this);
    case Kind::Flag:
      return "on or off";
    case Kind::Choice:
      return "one of " + join(choices, ", ");
    case Kind::Integers:
      return "a list of whole numbers" + describeRange(*this) + ", such as [0, 1, 4]";
    case Kind::IntegerLists:
      return "a JSON list of lists of whole numbers" + describeRange(*this);
    case Kind::Texts:
      return "a JSON list of texts";
    case Kind::Records:
      return "a JSON list of objects";
    case Kind::Text:
      break;
  }
  return "text";
}

std::vector<Param> operator+(std::vector<Param> first, const std::vector<Param>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

std::vector<Param> ofPart(const std::string& part, std::vector<Param> declared) {
  for (Param& param : declared) param.part = part;
  return declared;
}

ParamText membersOf(std::string_view json, std::string_view what) {
  const Json object = Json::parse(json, nullptr, false);
  if (!object.is_object()) throw InputError(what, " is no JSON object");
  return membersOfRecord(object, {});
}

Params::Params(const std::vector<Param>& declared, const ParamText& given) {
  rejectUnknownNames(declared, given);
  for (const Param& param : declared) {
    const auto found = given.find(param.name);
    if (found == given.end() && !param.fallback) {
      throw InputError(param.name, " is not set; it must be ", param.expected());
    }
    std::string& text = texts_[param.name];
    text = found == given.end() ? param.fallback.value_or("") : found->second;
    if (found == given.end() && param.default_for) text = param.default_for(*this);
    read(param, text);
  }
  for (const Param& param : declared) {
    if (param.has_effect && given.count(param.name) != 0 && !param.has_effect(*this)) {
      without_effect_.push_back({param.name, param.prerequisite, isDefault(param)});
    }
  }
}

void Params::read(const Param& param, std::string& text) {
  using Kind = Param::Kind;
  if (param.kind == Kind::Records) records_[param.name];
  const bool is_unset = text.empty() && param.fallback == "";
  if (param.kind == Kind::Text || is_unset) return;
  if (param.kind == Kind::Choice) {
    const auto match = std::find_if(param.choices.begin(), param.choices.end(), [&](auto& choice) {
      return lowercase(choice) == lowercase(trimmed(text));
    });
    if (match == param.choices.end()) reject(param, text);
    text = *match;
  } else if (param.kind == Kind::Integers) {
    if (!isIntegers(param, text)) reject(param, text);
  } else if (param.kind > Kind::Integers) {
    const Json list = listIn(text);
    const auto fits = [&](const Json& item) { return fitsItem(param, item); };
    if (!list.is_array() || !std::all_of(list.begin(), list.end(), fits)) reject(param, text);
    if (param.kind != Kind::Records) return;
    for (const Json& item : list) {
      std::vector<ParamText>& records = records_[param.name];
      records.push_back(membersOfRecord(item, param.fields));
      if (param.fields.empty()) continue;
      inContext(concat("entry ", records.size() - 1, " of ", param.name),
                [&] { return Params(param.fields, records.back()); });
    }
  } else {
    const auto value = parseValue(param, text);
    if (!value || !inRange(param, *value)) reject(param, text);
    numbers_[param.name] = *value;
  }
}

std::vector<uint32_t> Params::integers(std::string_view name) const {
  return parseIntegers(text(name)).value_or(std::vector<uint32_t>());
}

std::vector<std::vector<uint32_t>> Params::integerLists(std::string_view name) const {
  return listIn(text(name));
}

std::vector<std::string> Params::texts(std::string_view name) const { return listIn(text(name)); }

std::vector<ParamText> Params::records(std::string_view name) const {
  return lookUp(records_, name);
}

bool Params::isDefault(const Param& param) const {
  const auto value = numbers_.find(param.name);
  if (value == numbers_.end() || !param.fallback) return text(param.name) == param.fallback;
  return value->second == parseValue(param, *param.fallback);
}

const Params& Params::requireEffect() const {
  for (const NoEffect& param : without_effect_) {
    if (!param.is_default) throw InputError(noEffectMessage(param.name, param.prerequisite));
  }
  return *this;
}

int64_t Params::integer(std::string_view name) const {
  if (const auto exact = parseInteger(text(name))) return *exact;
  const double value = number(name);
  if (std::abs(value) >= 0x1p63)
    throw InputError(name, " is '", text(name), "', which is too large");
  return std::llround(value);
}

double Params::number(std::string_view name) const { return lookUp(numbers_, name); }

const std::string& Params::text(std::string_view name) const { return lookUp(texts_, name); }

std::string noEffectMessage(std::string_view name, std::string_view prerequisite) {
  return concat(name, " has no effect in this run; it needs ", prerequisite);
}

}  // namespace orrery

// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace orrery {

std::string_view trimmed(std::string_view text);
std::string lowercase(std::string_view text);

/// The trimmed, non-empty pieces of `text` between any of the `separators`.
std::vector<std::string_view> split(std::string_view text, std::string_view separators);
std::string join(const std::vector<std::string>& pieces, std::string_view separator);

/// These read the whole of `text` or nothing, in any locale. Infinity and NaN are not numbers.
std::optional<int64_t> parseInteger(std::string_view text);
std::optional<double> parseNumber(std::string_view text);

/// Reads "20GB/s", "16 GiB" or "10ns" with SST's prefixes, and returns it in `unit` ("B/s", "B",
/// "s", ...). Rates may also be in bits ("b/s"), and times in "min", "h", "d" or "y".
/// The unit is never optional.
std::optional<double> parseQuantity(std::string_view text, std::string_view unit);

}  // namespace orrery

// SPDX-License-Identifier: BSD-3-Clause
#include "core/text.h"

#include <gtest/gtest.h>

namespace orrery {
namespace {

TEST(Quantity, ReadsDecimalAndBinaryPrefixes) {
  EXPECT_EQ(parseQuantity("20GB/s", "B/s"), 20e9);
  EXPECT_EQ(parseQuantity(" 16 GiB ", "B"), 16.0 * (1U << 30U));
  EXPECT_EQ(parseQuantity("10ns", "s"), 1e-8);
  EXPECT_EQ(parseQuantity("100as", "s"), 1e-16);
  EXPECT_EQ(parseQuantity("2EB", "B"), 2e18);
  EXPECT_EQ(parseQuantity("1.5e3kHz", "Hz"), 1.5e6);
}

TEST(Quantity, TakesBitsOnlyInARate) {
  EXPECT_EQ(parseQuantity("100Gb/s", "B/s"), 12.5e9);
  EXPECT_EQ(parseQuantity("64kb", "B"), std::nullopt);
}

TEST(Quantity, HasNoThousandthsOfData) {
  EXPECT_EQ(parseQuantity("64mB", "B"), std::nullopt);
  EXPECT_EQ(parseQuantity("100mb/s", "B/s"), std::nullopt);
}

TEST(Quantity, RefusesAMissingOrWrongUnit) {
  for (const char* text :
       {"20", "20G", "20GB", "20ns", "GB/s", "", "infGB/s", "20 G B/s", "1e308EB/s"}) {
    EXPECT_EQ(parseQuantity(text, "B/s"), std::nullopt) << text;
  }
}

TEST(Text, NumbersAreReadWholeOrNotAtAll) {
  EXPECT_EQ(parseInteger(" -12 "), -12);
  EXPECT_EQ(parseInteger("12x"), std::nullopt);
  EXPECT_EQ(parseInteger("99999999999999999999"), std::nullopt);
  EXPECT_EQ(parseNumber("0.5"), 0.5);
  EXPECT_EQ(parseNumber("nan"), std::nullopt);
}

TEST(Text, SplitTrimsAndDropsEmptyPieces) {
  EXPECT_EQ(split(" a, b;;c ", ",;"), (std::vector<std::string_view>{"a", "b", "c"}));
}

}  // namespace
}  // namespace orrery

// SPDX-License-Identifier: BSD-3-Clause
#include "engines/headline.h"

#include <gtest/gtest.h>

namespace orrery {
namespace {

std::string filled(const std::string& pattern, double value) {
  return headlineText(pattern, {{"a", value}, {"b", value / 100}});
}

TEST(Headline, WritesATimeInTheUnitThatSuitsIt) {
  EXPECT_EQ(filled("{a} s", 0.0006252), "625.2 µs");
  EXPECT_EQ(filled("{a} s", 0.99999), "1 s");
  EXPECT_EQ(filled("{a} s", 0), "0 s");
  EXPECT_EQ(filled("{a} s, {b} s.", -4200), "-70 min, -42 s.");
  EXPECT_EQ(filled("{a} ± {b} s at", 0.02), "20 ± 0.2 ms at");
  EXPECT_EQ(filled("{a} steps, {a} s/step", 0.5), "0.5 steps, 0.5 s/step");
}

TEST(Headline, WritesASizeInTheUnitThatSuitsIt) {
  EXPECT_EQ(filled("{a} GB, {b} GB", 6.4), "6.4 GB, 64 MB");
  EXPECT_EQ(filled("{a} GB at {a} GB/s", 9728), "9.728 TB at 9,728 GB/s");
}

TEST(Headline, GivesACountItsPlural) {
  EXPECT_EQ(filled("{a} idle node(s) of 1 GPU(s)", 1001), "1,001 idle nodes of 1 GPU");
  EXPECT_EQ(filled("{a} time(s)", 1), "1 time");
  EXPECT_EQ(filled("job1(s) {a}\n name(s)", 2), "job1(s) 2\n name(s)");
}

TEST(Headline, LeavesWhatIsNoFieldAlone) {
  EXPECT_EQ(filled("{c} s {a:%} {a", 0.25), "{c} s 25% {a");
  EXPECT_EQ(filled("{if a}yes\n{unless a}no", 0), "no");
  EXPECT_EQ(filled("", 1200), "a: 1,200\nb: 12");
}

}  // namespace
}  // namespace orrery

// SPDX-License-Identifier: BSD-3-Clause
#include "core/batch_means.h"

#include <gtest/gtest.h>

#include <numeric>

namespace orrery {
namespace {

TEST(BatchMeans, GivesStudentsInterval) {
  const Estimate few = batchMeans({1, 2, 3, 4, 5});
  EXPECT_DOUBLE_EQ(few.mean, 3);
  EXPECT_NEAR(few.margin, 2.776 * std::sqrt(2.5 / 5), 1e-9);

  std::vector<double> many(11);
  std::iota(many.begin(), many.end(), 0);
  EXPECT_NEAR(batchMeans(many).margin, 2.228, 0.004);  // The standard error is 1.
}

TEST(BatchMeans, OneBatchIsWithinNoShare) {
  EXPECT_FALSE(batchMeans({7}).isWithin(1));
  EXPECT_TRUE(batchMeans({7, 7}).isWithin(0));
}

TEST(BatchMeans, TheWarmUpEndsWhereTheFigureStopsDrifting) {
  EXPECT_EQ(warmUpBatches({1, 5, 10, 10, 11, 10, 9, 10, 11, 9}), 2U);
  EXPECT_EQ(warmUpBatches({4, 4, 4, 4}), 0U);
  EXPECT_EQ(warmUpBatches({1, 2, 3, 4, 5, 6, 7, 8}), 4U);
}

}  // namespace
}  // namespace orrery

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <gtest/gtest.h>

#include <cstdlib>

int main(int argc, char** argv) {
  // The same cases every time, unless the caller asks for others.
  setenv("RC_PARAMS", "seed=7174", 0);
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}

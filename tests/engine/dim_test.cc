// Size expressions: what the simplifier proves, and that it never changes a value.
#include "ir/dim.h"

#include <gtest/gtest.h>

#include <random>

namespace tiercel {
namespace {

TEST(Dim, ProvesWhatFusionNeeds) {
  DimPool pool;
  const Dim h = pool.input("H");
  const Dim w = pool.input("W");
  EXPECT_EQ(floor_div(h + 2 - 3, 1) + 1, h);
  EXPECT_EQ(floor_div(h + 2 - 3, 2) + 1, ceil_div(h, 2));
  EXPECT_EQ(floor_div(h * 6 * w, 3), w * 2 * h);
  EXPECT_EQ(broadcast(broadcast(h, w), h), broadcast(w, h));
  EXPECT_NE(pool.input("H"), h);
  EXPECT_TRUE((h + pool.late()).is_late());
  EXPECT_EQ(to_string(min(h * 2, 7)), "min((H * 2), 7)");
}

TEST(Dim, SymbolsEvaluateToWhatNumbersGive) {
  using Operation = Dim (*)(Dim, Dim);
  const std::array<Operation, 7> operations{operator+, operator-, operator*,  floor_div,
                                            min,       max,       unless_zero};
  std::mt19937 random(1);
  for (int round = 0; round < 3000; ++round) {
    DimPool pool;
    std::vector<Dim> symbolic{pool.input("a"), pool.input("b"), -3, -1, 0, 1, 2, 6};
    std::vector<Dim> numeric = symbolic;
    numeric[0] = static_cast<int64_t>(random() % 7);
    numeric[1] = static_cast<int64_t>(random() % 7);
    for (int step = 0; step < 8; ++step) {
      const Operation operation = operations[random() % operations.size()];
      const size_t left = random() % symbolic.size();
      const size_t right = random() % symbolic.size();
      symbolic.push_back(operation(symbolic[left], symbolic[right]));
      numeric.push_back(operation(numeric[left], numeric[right]));
    }
    std::vector<int64_t> values(pool.size());
    values[0] = numeric[0].number();
    values[1] = numeric[1].number();
    pool.evaluate(values);
    for (size_t i = 0; i < symbolic.size(); ++i) {
      ASSERT_EQ(symbolic[i].evaluate(values), numeric[i].number()) << to_string(symbolic[i]);
      ASSERT_TRUE(!symbolic[i].is_non_negative() || numeric[i].number() >= 0)
          << to_string(symbolic[i]);
    }
  }
}

}  // namespace
}  // namespace tiercel

#include "cluster/node.hpp"

#include "support/checks.hpp"

namespace chorus::test {
namespace {

TEST(Nodes, RanksDivideTheCoresAndEachGetsOneAtLeast) {
    const std::vector<Core> cores{0, 8, 1, 9, 2};
    EXPECT_THAT(cluster::own_cores(cores, 0, 2), ElementsAre(0, 8));
    EXPECT_THAT(cluster::own_cores(cores, 1, 2), ElementsAre(1, 9, 2));
    EXPECT_THAT(cluster::own_cores(cores, 6, 7), ElementsAre(2));
}

TEST(Nodes, ACardIsSharedOnlyWithARankThatHasNothingElse) {
    using Cards = std::vector<std::string>;
    const auto dealt = [](const std::vector<cluster::Choice>& choices) {
        return cluster::assign_cards(choices);
    };
    EXPECT_THAT(dealt({2, {{"a", "b", "c"}, true}}), ElementsAre(Cards{"a", "c"}, Cards{"b"}));
    EXPECT_THAT(dealt({2, {{"a"}, true}}), ElementsAre(Cards{"a"}, Cards{}));
    EXPECT_THAT(dealt({4, {{"a", "b"}, false}}), ElementsAre(Cards{"a"}, Cards{"b"}, Cards{"a"}, Cards{"b"}));
    EXPECT_THAT(dealt({{{"b"}, true}, {{"a"}, true}}), ElementsAre(Cards{"b"}, Cards{"a"}));
}

}  // namespace
}  // namespace chorus::test

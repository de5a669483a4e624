#include "footprint/analysis.hpp"

#include "support/checks.hpp"

namespace chorus::test {
namespace {

TEST(Analyses, OneThatIsNestedWithoutEndIsRefused) {
    EXPECT_ERROR(decode_analysis(std::string(1'000'000, '\x91') + '\0'), "is damaged");
    Analysis sound;
    sound.questions = {"cl_khr_fp64"};
    EXPECT_EQ(decode_analysis(encode(sound)).questions, sound.questions);
}

}  // namespace
}  // namespace chorus::test

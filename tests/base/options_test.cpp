#include "base/option_table.hpp"
#include "base/text.hpp"
#include "support/checks.hpp"

namespace chorus::test {
namespace {

struct Parsed {
    Options options;
    std::vector<std::string> rest;
};

Parsed parse(std::vector<std::string> words) {
    words.insert(words.begin(), "program");
    std::vector<char*> argv;
    argv.reserve(words.size() + 1);
    for (std::string& word : words) argv.push_back(word.data());
    int argc = static_cast<int>(argv.size());
    argv.push_back(nullptr);
    Parsed parsed{Options::from_command_line(argc, argv.data()), {}};
    parsed.rest.assign(argv.begin() + 1, argv.begin() + argc);
    return parsed;
}

TEST(Options, FlagsAreTakenAndOtherArgumentsStay) {
    const auto [options, rest] =
        parse({"in.png", "--devices", "cpu/2", "--clone=3", "--no-zero-copy", "--json", "--split", "Always",
               "--shares", "1.5:1", "--memory-limit", "1.5G", "--", "--verbose"});
    EXPECT_THAT(rest, ElementsAre("in.png", "--json", "--", "--verbose"));
    EXPECT_EQ(options.devices, "cpu/2");
    EXPECT_EQ(options.clone, 3U);
    EXPECT_FALSE(options.zero_copy);
    EXPECT_FALSE(options.verbose);
    EXPECT_EQ(options.split, Split::always);
    EXPECT_THAT(options.shares, ElementsAre(1.5, 1));
    EXPECT_EQ(options.memory_limit, 1536 * mebibyte);
}

TEST(Options, NamedOnesOverrideTheFields) {
    const Options options = validate({.clone = 2, .named = {{"clone", "3"}, {"no-cache", "1"}}});
    EXPECT_EQ(options.clone, 3U);
    EXPECT_FALSE(options.cache);
    EXPECT_ERROR(validate({.named = {{"clone", "many"}}}), "clone must be a number from 1 to 64, not 'many'");
    EXPECT_ERROR(validate({.named = {{"clones", "2"}}}), "there is no option named 'clones'");
}

TEST(Options, AFlagOverridesItsVariable) {
    const ScopedVariable clone("CHORUS_CLONE", "4");
    const ScopedVariable copies("CHORUS_NO_ZERO_COPY", "yes");
    EXPECT_EQ(Options::from_environment().clone, 4U);
    EXPECT_FALSE(Options::from_environment().zero_copy);
    EXPECT_EQ(parse({"--clone", "2"}).options.clone, 2U);
    EXPECT_TRUE(parse({"--no-zero-copy=0"}).options.zero_copy);
}

TEST(Options, ABadValueIsNamedWithItsSource) {
    EXPECT_ERROR(parse({"--clone", "0"}), "--clone must be a number from 1 to 64, not '0'");
    EXPECT_ERROR(parse({"--split", "sometimes"}), "auto, always or never");
    EXPECT_ERROR(parse({"--shares", "0:0"}), "not all zero");
    EXPECT_ERROR(parse({"--shares", "1:nan"}), "--shares must be");
    EXPECT_ERROR(parse({"--memory-limit", "1,5G"}), "a size such as");
    EXPECT_ERROR(parse({"--devices"}), "--devices needs a value");
    EXPECT_ERROR(validate({.clone = 65}), "clone must be from 1 to 64");
    const ScopedVariable verbose("CHORUS_VERBOSE", "loud");
    EXPECT_ERROR(Options::from_environment(), "CHORUS_VERBOSE must be 1 or 0, not 'loud'");
}

TEST(Options, AMisspeltVariableIsNamedAndTheUsersOwnIsNot) {
    const ScopedVariable slip("CHORUS_VERFY", "1");
    const ScopedVariable inverse("CHORUS_CACHE", "0");
    const ScopedVariable own("CHORUS_ROOT", "/opt");
    EXPECT_THAT(misspelt_variables(),
                testing::UnorderedElementsAre("CHORUS_VERFY has no effect. Did you mean CHORUS_VERIFY?",
                                              "CHORUS_CACHE has no effect. Did you mean CHORUS_NO_CACHE?"));
}

TEST(Options, TheManualListsEveryOne) {
    const std::string manual = read_file(CHORUS_SOURCE_DIR "/docs/options.md", mebibyte);
    for (const OptionSpec& spec : option_table()) {
        EXPECT_THAT(manual, AllOf(HasSubstr('`' + spec.flag()), HasSubstr('`' + spec.variable() + '`')));
    }
}

TEST(Text, SizesAreReadAsPeopleWriteThem) {
    EXPECT_EQ(parse_bytes("4096"), 4096U);
    EXPECT_EQ(parse_bytes("64m"), 64 * mebibyte);
    EXPECT_EQ(parse_bytes("2 GiB"), 2 * gibibyte);
    for (const char* bad : {"", "G", "-1", "1X", "0.1", "1e3", "99999999999T"})
        EXPECT_EQ(parse_bytes(bad), std::nullopt) << bad;
}

TEST(Text, ALiteralHoldsNothingThatCouldEndIt) {
    EXPECT_EQ(c_literal("a\"b\\c\né"), R"("a\"b\\c\012\303\251")");
}

}  // namespace
}  // namespace chorus::test

/// The translation of PTX for CUDA, on modules written in the manner of NVIDIA's OpenCL compiler.
#include "base/process.hpp"
#include "base/text.hpp"
#include "providers/cl_headers.hpp"
#include "providers/cuda/ptx_coarsening.hpp"
#include "support/checks.hpp"

#include <random>

namespace chorus::test {
namespace {

using cuda::ChannelOrders;
using cuda::KernelInterface;
using cuda::Translation;

std::string module_of(std::string_view definitions) {
    return fmt::format("// A comment\n.version 8.0\n.target sm_75, texmode_independent\n.address_size 64\n{}",
                       definitions);
}

std::string entry_of(std::string_view name, std::string_view parameters, std::string_view body) {
    return fmt::format(
        ".entry {}({})\n{{\n.reg .b32 %r<9>;\n.reg .f32 %f<9>;\n.reg .b64 %rd<9>;\n.reg .pred "
        "%p<2>;\n{}\nret;\n}}\n",
        name, parameters, body);
}

/// Empty on a machine without CUDA's toolkit.
std::filesystem::path assembler() {
    const std::string folders = environment("PATH").value_or("") + ":/usr/local/cuda/bin";
    for (const std::filesystem::path folder : split(folders, ':')) {
        if (std::filesystem::exists(folder / "ptxas")) return folder / "ptxas";
    }
    return {};
}

/// NVIDIA's assembler, where there is one, must take the text.
void expect_to_assemble(const std::string& text) {
    const std::filesystem::path ptxas = assembler();
    if (ptxas.empty()) return;
    const TemporaryFolder folder;
    const std::array<std::string, 4> arguments{"-arch=sm_75", folder.write("k.ptx", text), "-o",
                                               folder.path() / "k.cubin"};
    EXPECT_EQ(error_of([&] { run_filter(ptxas, "", 60, arguments); }), no_error) << text;
}

Translation translated(std::string_view definitions, ChannelOrders orders = ChannelOrders::plain) {
    Translation translation = cuda::translate(module_of(definitions), orders);
    EXPECT_THAT(translation.text,
                Not(testing::ContainsRegex(
                    "%envreg|texmode|\\.texref|\\.surfref|\\.samplerref|\\.ptr +\\.(shared|const)")));
    expect_to_assemble(translation.text);
    return translation;
}

std::vector<Bytes> offsets_of(const KernelInterface& kernel) {
    std::vector<Bytes> offsets;
    std::ranges::transform(kernel.parameters, std::back_inserter(offsets),
                           &KernelInterface::Parameter::offset);
    offsets.push_back(kernel.launch_offset);
    return offsets;
}

constexpr std::string_view with_images = R"(
.global .samplerref edge = { addr_mode_0 = clamp_to_edge, addr_mode_1 = clamp_to_edge, addr_mode_2 = clamp_to_edge, filter_mode = nearest, force_unnormalized_coords = 1 };
.global .samplerref none$1 = { addr_mode_0 = wrap, addr_mode_1 = wrap, addr_mode_2 = wrap, filter_mode = nearest, force_unnormalized_coords = 1 };
.entry k(.param .texref in, .param .u64 .ptr .surfref out, .param .samplerref given)
{
    .reg .b32 %r<9>;
    .reg .f32 %f<9>;
    .reg .b64 %rd<9>;
    ld.param.u64 %rd1, [out];
    txq.width.b32 %r1, [in];
    suq.channel_order.b32 %r2, [%rd1];
    tex.a2d.v4.f32.s32 {%f1, %f2, %f3, %f4}, [in, edge, {%r2, %r1, %r1, %r1}];
    tex.2d.v4.f32.f32 {%f1, %f2, %f3, %f4}, [in, given, {%f1, %f4}];
    tex.1d.v4.s32.s32 {%r3, %r4, %r5, %r6}, [in, none$1, {%r1}];
    tex.2d.v4.f32.f32 {%f1, %f2, %f3, %f4}, [in, edge, {%f1, %f2}];
    sust.p.2d.v4.b32.trap [%rd1, {%r1, %r2}], {%r3, %r4, %r5, %r6};
    suld.b.2d.b32.trap {%r3}, [out, {%r1, %r2}];
    ret;
})";

TEST(Ptx, ArgumentsAreLaidOutAsDeclaredWithTheLaunchLast) {
    const Translation translation =
        translated(entry_of("k",
                            ".param .u8 tag, .param .u64 .ptr .global .align 4 out, .param .align 16 .b8 "
                            "record[20], .param .f32 x",
                            "mov.b32 %r1, %envreg4; @!%p1 mov.u32 %r2, %envreg9;") +
                   entry_of("none", "", ""));
    EXPECT_THAT(offsets_of(translation.kernels.at("k")), ElementsAre(0, 8, 16, 36, 40));
    EXPECT_THAT(offsets_of(translation.kernels.at("none")), ElementsAre(0));
    EXPECT_THAT(translation.text, AllOf(HasSubstr("ld.param.b32 %r1, [__chorus_launch+16];"),
                                        HasSubstr("@!%p1 ld.param.b32 %r2, [__chorus_launch+36];")));
    EXPECT_FALSE(translation.kernels.at("k").shares_launch);
}

TEST(Ptx, ACoarseKernelCountsItsGroupsItselfAndGoesOnWhereItWouldReturn) {
    const Translation both = translated(
        ".const .align 4 .b8 table[4] = {1, 2, 3, 4};\n" +
        entry_of("k", ".param .u32 n",
                 "mov.u32 %r1, %ctaid.x; mov.u32 %r2, %ctaid.y; @%p1 ret; ld.const.u32 %r3, [table];") +
        entry_of("other", "", ""));
    const Translation coarse = cuda::coarsened(both, "k");
    expect_to_assemble(coarse.text);
    EXPECT_THAT(coarse.text,
                AllOf(HasSubstr("%r1, chorus_group; mov.u32 %r2, %ctaid.y; @%p1 bra chorus_next;"),
                      Not(HasSubstr("other"))));
    EXPECT_EQ(offsets_of(coarse.kernels.at("k")), offsets_of(both.kernels.at("k")));
}

TEST(Ptx, AKernelWhoseWorkItemsMayCooperateIsNotCoarsened) {
    for (const char* body : {"bar.sync 0;", "st.shared.u32 [%r1], %r2;",
                             "shfl.sync.up.b32 %r1, %r1, 1, 0, -1;", "mov.u32 %r1, %nctaid.x;", "exit;"})
        EXPECT_ERROR(cuda::coarsened(translated(entry_of("k", "", body)), "k"), "it has");
}

TEST(Ptx, AWideVectorsOffsetDoesNotDependOnWhereTheCardPutsParameters) {
    const Translation translation =
        translated(entry_of("k", ".param .u8 tag, .param .align 128 .b8 wide[128], .param .f32 x", ""));
    EXPECT_THAT(offsets_of(translation.kernels.at("k")), ElementsAre(0, 16, 144, 152));
    EXPECT_THAT(translation.text, HasSubstr(".param .align 16 .b8 wide[128]"));
}

TEST(Ptx, OnlyWholeTokensAreEdited) {
    const std::string body =
        "// mov.b32 %r1, %envreg31; }\n/* ld.const.u32 { */ .pragma \"nounroll\";\n$L__BB0_1: "
        "ld.global.L1::no_allocate.u32 %r1, [%rd1];";
    EXPECT_THAT(cuda::translate(module_of(entry_of("k", ".param .u64 .ptr .const .align 4 table", body)),
                                ChannelOrders::plain)
                    .text,
                HasSubstr(body));
}

TEST(Ptx, DebuggingInformationAndMetadataAreDropped) {
    const Translation translation = translated(entry_of("k", "", ".loc 1 4 0\nmov.u32 %r1, 1;") +
                                               ".file 1 \"a; {\"\n.section .debug_str { $L__s: .b8 0 "
                                               "}\n.metadata_section { .metadata 0 { \"k\", \"}\" } }");
    EXPECT_THAT(translation.text,
                AllOf(HasSubstr("mov.u32 %r1, 1;"), Not(testing::ContainsRegex("\\.loc |\\.file|section"))));
}

TEST(Ptx, ConstantsBecomeGlobalOnlyWhereAKernelTakesAPointerToThem) {
    const std::string table = ".const .align 4 .b8 table[8] = {1, 0, 0, 0, 2};\n" +
                              entry_of("k", "", "mov.u64 %rd1, table; ld.const.u32 %r1, [%rd1+4];");
    EXPECT_THAT(translated(table).text, AllOf(HasSubstr(".const .align 4"), HasSubstr("ld.const.u32")));
    const Translation mixed = translated(
        table + entry_of("other", ".param .u64 .ptr .const .align 4 given", "cvta.const.u64 %rd1, %rd2;"));
    EXPECT_THAT(mixed.text, AllOf(Not(HasSubstr(".const")), HasSubstr("ld.global.nc.u32 %r1, [%rd1+4];"),
                                  HasSubstr("cvta.global.u64")));
    EXPECT_FALSE(mixed.has_variables);
}

TEST(Ptx, LocalPointersAreOffsetsIntoTheDynamicSharedMemory) {
    const Translation translation = translated(
        entry_of("k", ".param .u64 .ptr .shared .align 32 tile",
                 "ld.param.u64 %rd1, [tile]; ld.param.u32 %r1, [ tile ]; st.shared.u32 [%rd1], %r1;"));
    EXPECT_EQ(translation.kernels.at("k").parameters.front().target_alignment, 32U);
    EXPECT_THAT(translation.text, AllOf(HasSubstr("mov.u64 chorus_start, __chorus_shared"),
                                        HasSubstr("mov.u32 chorus_start, __chorus_shared")));
}

TEST(Ptx, AShortOpcodeAndASecondDefinitionAreRefused) {
    const std::string parameter = ".param .u64 .ptr .shared .align 4 tile";
    EXPECT_THAT(cuda::translate(module_of(entry_of("k", parameter, "u [tile];")), ChannelOrders::plain)
                    .kernels.at("k")
                    .refusal,
                HasSubstr("uses a local pointer"));
    EXPECT_THAT(error_of([&] {
                    cuda::translate(module_of(entry_of("k", parameter, "") + entry_of("k", "", "")),
                                    ChannelOrders::plain);
                }),
                HasSubstr("defines k twice"));
}

TEST(Ptx, FunctionsThatAreNotInlinedFindTheLaunchInSharedMemory) {
    const Translation translation = translated(
        ".func (.param .b32 r) vprintf(.param .b64 a, .param .b64 b);\n.func inner();\n.func outer() { "
        "call.uni inner, (); ret; }\n"
        ".func inner() { .reg .b32 %r<2>; mov.b32 %r1, %envreg3; ret; }\n.global .align 1 .b8 _$_str[2] = "
        "{10};\n" +
        entry_of("k", "", "call.uni outer, ();") +
        entry_of("prints", "",
                 "{ .param .b64 a; .param .b64 b; .param .b32 r; call.uni (r),\nvprintf,\n(a, b); }"));
    EXPECT_THAT(translation.text, HasSubstr("ld.shared.b32 %r1, [__chorus_shared+12];"));
    EXPECT_TRUE(translation.kernels.at("k").shares_launch);
    EXPECT_FALSE(translation.kernels.at("k").prints);
    EXPECT_TRUE(translation.kernels.at("prints").prints);
    EXPECT_FALSE(translation.has_variables);
}

TEST(Ptx, AnImageGetsATextureForEachOfItsSamplers) {
    const Translation translation = translated(with_images);
    const KernelInterface& kernel = translation.kernels.at("k");
    using Sampler = KernelInterface::Sampler;
    EXPECT_THAT(
        kernel.parameters[0].samplers,
        ElementsAre(Sampler(SamplerState{CL_FALSE, CL_ADDRESS_CLAMP_TO_EDGE, CL_FILTER_NEAREST}), Sampler(2U),
                    Sampler(SamplerState{CL_FALSE, CL_ADDRESS_NONE, CL_FILTER_NEAREST})));
    EXPECT_THAT(offsets_of(kernel), ElementsAre(0, 56, 96, 104));
    // The layer stays an integer, and so does a coordinate that no sampler changes.
    EXPECT_THAT(translation.text,
                AllOf(HasSubstr("[chorus_handle, {%r2, chorus_x1, chorus_x2, chorus_x3}]"),
                      HasSubstr("tex.1d.v4.s32.s32"), HasSubstr("ld.param.b32 %r2, [out+16];"),
                      HasSubstr("sub.s32 chorus_last, %r2, chorus_last; sust.p.2d.v4.b32.zero "
                                "[chorus_handle, {%r1, chorus_last}]"),
                      HasSubstr("sub.rn.f32 chorus_last")));
    EXPECT_GT(translated(with_images, ChannelOrders::any).text.size(), translation.text.size());
}

TEST(Ptx, WhatIsNotUnderstoodCostsOnlyTheKernelsThatReachIt) {
    const std::string images =
        ".param .texref in, .param .texref other, .param .surfref out, .param .samplerref s";
    for (const auto& [parameters, body, cause] : std::initializer_list<std::array<std::string, 3>>{
             {"", "mov.b32 %r1, %envreg10;", "%envreg10"},
             {"", "add.u32 %r1, %envreg3, 1;", "meaning is not known"},
             {"", "call.uni unknown, ();", "it calls unknown"},
             {"", "call.uni odd, ();", "%envreg20"},
             {"", "call.uni sound, ();", "a kernel that is not inlined"},
             {".param .u64 .ptr .shared .align 4 tile", "mov.u64 %rd1, tile;", "local pointer"},
             {images, "mov.u64 %rd1, in; st.u64 [%rd2], %rd1;", "st.u64"},
             {images, "mov.u64 %rd1, in; mov.u64 %rd1, other;", "mov.u64"},
             {images, "txq.width.b32 %r1, [%rd1];", "through memory"},
             {images, "txq.num_samples.b32 %r1, [in];", "txq.num_samples"},
             {images, "tex.level.2d.v4.f32.f32 {%f1, %f2, %f3, %f4}, [in, s, {%f1, %f2}], %f3;", "tex.level"},
             {images, "sust.b.1d_buffer.b32.trap [out, {%r1}], {%r2};", "image1d_buffer_t"}}) {
        const Translation translation =
            cuda::translate(module_of(".func unknown();\n.func odd() { mov.b32 %r1, %envreg20; ret; }\n" +
                                      entry_of("sound", "", "") + entry_of("k", parameters, body)),
                            ChannelOrders::plain);
        EXPECT_THAT(translation.kernels.at("k").refusal, HasSubstr(cause)) << body;
        EXPECT_EQ(translation.kernels.at("sound").refusal, "");
        EXPECT_THAT(translation.text,
                    AllOf(HasSubstr(".entry sound("), Not(HasSubstr(".entry k(")), Not(HasSubstr("odd"))));
    }
}

TEST(Ptx, KernelsThatShareVariablesAreRefusedTogether) {
    const std::string counter = ".global .align 4 .u32 counter = 3;\n" + entry_of("sound", "", "");
    EXPECT_TRUE(translated(counter).has_variables);
    EXPECT_ERROR(translated(counter + entry_of("k", "", "mov.b32 %r1, %envreg10;")),
                 "share variables with k");
}

TEST(Ptx, AModuleThatIsNotUnderstoodIsRefusedWithItsCause) {
    const auto refusal = [](const std::string& text) {
        return error_of([&] { cuda::translate(text, ChannelOrders::plain); });
    };
    EXPECT_THAT(refusal("\177ELF"), HasSubstr("not PTX"));
    EXPECT_THAT(refusal(".version 8.0\n.target sm_75, map_f64_to_f32\n"), HasSubstr("map_f64_to_f32"));
    EXPECT_THAT(refusal(".version 8.0\n.target sm_75\n.address_size 32\n"), HasSubstr("64 bits"));
    EXPECT_THAT(refusal(module_of(".alias a, b;")), HasSubstr(".alias"));
    EXPECT_THAT(refusal(module_of(".entry k(.param .pipe p) {}")), HasSubstr("no size"));
    EXPECT_THAT(refusal(module_of(".entry k() { ret;")), HasSubstr("ends too early"));
}

TEST(Ptx, DamagedTextIsTranslatedOrRefused) {
    std::mt19937 random(shuffle_seed());
    int refused = 0;
    for (int round = 0; round < 2000; ++round) {
        std::string text =
            module_of(std::string(with_images) + entry_of("l", ".param .u64 .ptr .shared .align 4 tile",
                                                          "ld.param.u64 %rd1, [tile]; call.uni f, ();"));
        const std::size_t at = random() % text.size();
        text.replace(at, random() % 12, text.substr(random() % text.size(), random() % 6));
        if (error_of([&] { cuda::translate(text, ChannelOrders::any); }) != no_error) ++refused;
    }
    EXPECT_THAT(refused, AllOf(testing::Gt(100), testing::Lt(1900)));
}

}  // namespace
}  // namespace chorus::test

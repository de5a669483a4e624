/// Sources as real programs write them: with vendors' dialects, and different for each kind of device.
#include "support/analysis.hpp"
#include "support/drivers.hpp"

namespace chorus::test {
namespace {

KernelSummary summary_with_body(const std::string& body) {
    return summaries_of("kernel void k(global uint* v) { uint x = v[get_global_id(0)];" + body +
                        "v[get_global_id(0)] = x; }")
        .at(0);
}

TEST(Assembly, ThatOnlyComputesCostsNothing) {
    for (const char* statement :
         {R"(asm("prmt.b32 %0, %0, 0, 0x0123;" : "+r"(x));)", R"(__asm__ volatile("" ::: "memory");)",
          R"(asm volatile("{ .reg .pred p; setp.eq.u32 p, %0, 0; @p mov.u32 %0, %%laneid; }" : "+r"(x));)",
          R"(float y; ulong z = x; asm("cvt.rn.f32.u64 %0, %1;" : "=f"(y) : "l"(z)); x = y;)",
          R"(asm("v_add3_u32 %0, %0, %0, %0" : "+v"(x));)"}) {
        const KernelSummary kernel = summary_with_body(statement);
        EXPECT_EQ(kernel.whole_reason + kernel.unread_reason, "") << statement;
        EXPECT_TRUE(kernel.shares_in_groups);
    }
}

TEST(Assembly, ThatMayTouchMemoryOrAskForItsGroupKeepsTheKernelWhole) {
    for (const char* statement :
         {R"(asm("ld.global.u32 %0, [%1];" : "=r"(x) : "l"(v));)",
          R"(asm("add.u32 %0, %0, 1; st.global.u32 [%0], %0;" : "+r"(x));)",
          R"(asm("mov.u32 %0, %%ctaid.x;" : "=r"(x));)", R"(asm("mov.u64 %0, %1;" : "=r"(x) : "l"(v));)",
          R"(asm("v_mov_b32 %0, s6" : "=v"(x));)", R"(asm("mov.u32 %0, 1;" : "=m"(v[1]));)",
          R"(asm("exit;");)"})
        EXPECT_THAT(summary_with_body(statement).whole_reason, HasSubstr("inline assembly")) << statement;
}

TEST(Dialect, SharingWithinAGroupIsNoticed) {
    EXPECT_FALSE(summary_with_body("x += get_group_id(0) + get_local_id(0);").shares_in_groups);
    for (const char* body : {"local uint s[4]; s[0] = x;", "barrier(CLK_GLOBAL_MEM_FENCE);",
                             "x += ((volatile global uint*)v)[0];"})
        EXPECT_TRUE(summary_with_body(body).shares_in_groups) << body;
}

TEST(Dialect, OnlySharingWithoutABarrierMayRelyOnWarps) {
    const auto may_rely = [](const std::string& body) {
        return summary_with_body("local uint s[64]; const int i = get_local_id(0); " + body)
            .may_rely_on_warps;
    };
    for (const char* body : {"s[i] = x; barrier(CLK_LOCAL_MEM_FENCE); x = s[63 - i];",
                             "for (int k = 0; k < get_num_groups(0); ++k) { if (i < 9) s[i] = x; "
                             "barrier(CLK_LOCAL_MEM_FENCE); x = s[k]; barrier(CLK_LOCAL_MEM_FENCE); }"})
        EXPECT_FALSE(may_rely(body)) << body;
    for (const char* body :
         {"s[i] = x; x = s[i ^ 1];", "s[i] = x; if (v[9]) barrier(CLK_LOCAL_MEM_FENCE); x = s[i ^ 1];",
          "for (int k = 0; k < 9; ++k) { s[i] = x; barrier(CLK_LOCAL_MEM_FENCE); x = s[k]; }",
          "if (i < 8) return; s[i] = x; barrier(CLK_LOCAL_MEM_FENCE); x = s[i ^ 1];",
          "int n = 1; if (v[i]) { v[i] = 0; n = 2; } while (n--) barrier(CLK_LOCAL_MEM_FENCE);",
          "if (x > 7) s[0] = i; barrier(CLK_LOCAL_MEM_FENCE); x = s[0];",
          "s[v[i] % 64] = i; barrier(CLK_LOCAL_MEM_FENCE); x = s[i];",
          "s[i] = x; mem_fence(CLK_LOCAL_MEM_FENCE); x = s[i ^ 1];", "s[i] = x; x = vload2(i / 2, s).x;",
          "x += ((volatile global uint*)v)[0];"})
        EXPECT_TRUE(may_rely(body)) << body;
}

/// PoCL's compiler targets this machine's CPU, and the analyzer's does not.
constexpr std::string_view with_a_native_builtin = R"(
    int twice(int x) { return 2 * x; }
    #if defined(__x86_64__) && __has_builtin(__builtin_ia32_pause)
    int native(int x) { __builtin_ia32_pause(); return twice(x); }
    #else
    int native(int x) { __builtin_arm_yield(); return twice(x); }
    #endif
    kernel void caller(global int* v) { v[get_global_id(0)] = native(get_global_id(0)); }
    kernel void innocent(global int* v) { v[get_global_id(0)] = twice(get_global_id(0)) + __has_builtin(nonsense); })";

TEST(Dialect, AFunctionThatOnlyTheDeviceCanReadCostsOnlyItsCallers) {
    const Runtime runtime({.devices = "cpu", .clone = 2, .split = Split::always});
    const Program program = runtime.build(with_a_native_builtin);
    std::vector<int> doubled = counting<int>(1024);
    for (int& value : doubled) value *= 2;
    for (const std::string name : {"caller", "innocent"}) {
        const Buffer<int> out(runtime, doubled.size());
        const LaunchReport report = program.kernel(name)(Range(doubled.size()).local(16), out).wait();
        EXPECT_EQ(contents(out), doubled);
        EXPECT_EQ(devices_used(report), name == "caller" ? 1U : 2U);
        if (name == "caller") {
            EXPECT_THAT(report.notes,
                        Contains(HasSubstr("needs native, which only the device's compiler can read")));
        }
    }
    EXPECT_ERROR(runtime.build("void typo(void) { nonsense; } kernel void k(void) {}"), "nonsense");
}

TEST(Dialect, AKernelsDigestCoversWhatItReachesAndNothingElse) {
    const std::string source = R"(
        typedef struct __attribute__((packed)) { FIELD a; enum { limit = LIMIT } b; } Pair;
        constant int table[] = {ENTRY};
        int helper(void);
        kernel void by_type(global Pair* p) { p->a = 1; }
        kernel void by_enumerator(global int* v) { *v = limit; }
        kernel void by_call(global int* v) { *v = helper(); }
        kernel void alone(global int* v) { *v = 1; }
        int helper(void) { return table[0]; })";
    const auto changed_by = [&](const std::string& head, const std::vector<std::string>& options) {
        const auto usual = summaries_of(source, {"-DFIELD=int", "-DLIMIT=1", "-DENTRY=1"});
        const auto other = summaries_of(head + source, options);
        std::vector<std::string> names;
        for (std::size_t index = 0; index < usual.size(); ++index) {
            if (usual[index].code_digest != other.at(index).code_digest) names.push_back(usual[index].name);
        }
        return names;
    };
    EXPECT_THAT(changed_by("", {"-DFIELD=int", "-DLIMIT=1", "-DENTRY=2"}), ElementsAre("by_call"));
    EXPECT_THAT(changed_by("", {"-DFIELD=int", "-DLIMIT=2", "-DENTRY=1"}),
                ElementsAre("by_type", "by_enumerator"));
    EXPECT_THAT(changed_by("#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n\n\n",
                           {"-DFIELD=int", "-DLIMIT=1", "-DENTRY=1"}),
                IsEmpty());
    EXPECT_EQ(
        changed_by("#pragma OPENCL FP_CONTRACT OFF\n", {"-DFIELD=int", "-DLIMIT=1", "-DENTRY=1"}).size(), 4U);
}

TEST(Dialect, UnitsAreJoinedOnlyIfThatMeansWhatLinkingDoes) {
    const std::string header =
        "typedef struct { int a; } S; static int own(S s) { return s.a; } int weigh(S s);\n";
    const auto analysis_with = [&](const std::string& other, const std::vector<std::string>& options = {}) {
        Source source = make_source(
            header + "kernel void k(global S* v) { v[get_global_id(0)].a = weigh(*v) + own(*v); }", "k.cl",
            {});
        source.linked.push_back(make_source(other, "other.cl", options));
        const Options uncached{.cache = false};
        return analyze(source, enumerate_devices(uncached).front(), DiskCache(uncached));
    };
    const std::string definition = "int weigh(S s) { return own(s); }";
    EXPECT_EQ(analysis_with(header + definition).kernels.at(0).whole_reason, "");
    EXPECT_ERROR(analysis_with("typedef struct { int a; } S; static int own(S s) { return 1; }" + definition),
                 "redefinition");
    EXPECT_ERROR(analysis_with("#pragma OPENCL FP_CONTRACT OFF\n" + header + definition), "pragma");
    EXPECT_ERROR(analysis_with(header + definition, {"-cl-fast-relaxed-math"}), "different options");
    EXPECT_ERROR(analysis_with(header + "static int __attribute__((overloadable)) f(int x) { return x; }" +
                               definition),
                 "overload");
}

}  // namespace
}  // namespace chorus::test

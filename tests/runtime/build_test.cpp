#include "runtime/kernel_state.hpp"
#include "runtime/runtime_state.hpp"
#include "support/drivers.hpp"

namespace chorus::test {
namespace {

namespace fs = std::filesystem;

constexpr const char* storing_value = "kernel void k(global int* out) { out[get_global_id(0)] = VALUE; }\n";

int stored_by(const Runtime& runtime, const Program& program) {
    const Buffer<int> out(runtime, 64);
    program.kernel("k")(Range(64).local(16), overwrites(out, each()));
    return out.read().back();
}

/// One device, with a cache of its own, and an analyzer that counts its runs.
class Cache : public testing::Test {
protected:
    int run(const fs::path& file, const std::vector<std::string>& build_options = {}) const {
        const Runtime runtime(options);
        return stored_by(runtime, runtime.build_file(file, build_options));
    }

    std::size_t analyses() const {
        return try_read_file(folder.path() / "runs", kibibyte).value_or("").size();
    }

    const TemporaryFolder folder;
    Options options{.devices = "cpu", .cache_dir = folder.path() / "cache"};
    const fs::path source =
        folder.write("my kernels/k.cl", std::string("#include \"value.h\"\n") + storing_value);
    const ScopedVariable real{
        "REAL_ANALYZER",
        environment("CHORUS_ANALYZER").value_or(module_containing(nullptr).parent_path() / "chorus-analyze")};
    const ScopedVariable counter{
        "CHORUS_ANALYZER",
        folder.script("counter", R"sh(printf . >> "$(dirname "$0")/runs"; exec "$REAL_ANALYZER")sh")};
};

TEST_F(Cache, AWarmStartRunsNoAnalyzerButAnEditedHeaderDoes) {
    const std::vector<std::string> include{"-I", folder.path() / "headers"};
    const fs::path header = folder.write("headers/value.h", "#define VALUE 1\n");
    EXPECT_EQ(run(source, include), 1);
    EXPECT_EQ(run(source, include), 1);
    EXPECT_EQ(analyses(), 1U);

    const auto stamp = fs::last_write_time(header);
    fs::last_write_time(folder.write("headers/value.h", "#define VALUE 2\n"), stamp);
    EXPECT_EQ(run(source, include), 2);
    folder.write("my kernels/value.h", "#define VALUE 3\n");  // earlier on the search path
    EXPECT_EQ(run(source, include), 3);
}

TEST_F(Cache, TruncatedEntriesAreBuiltAgain) {
    folder.write("my kernels/value.h", "#define VALUE 4\n");
    run(source);
    for (const auto& entry : fs::directory_iterator(options.cache_dir))
        fs::resize_file(entry, entry.file_size() / 2);
    EXPECT_EQ(run(source), 4);
    EXPECT_EQ(analyses(), 2U);
}

TEST_F(Cache, AnotherDriverMissesIt) {
    opencl::Member member = opencl::choose_members(options).front();
    opencl::Listed updated = *member.listed;
    const auto entries_after_building = [&] {
        const DiskCache cache(options);
        const opencl::Program program(std::make_shared<opencl::Context>(member), "kernel void k(void) {}", "",
                                      &cache);
        return std::distance(fs::directory_iterator(options.cache_dir), {});
    };
    EXPECT_EQ(entries_after_building(), 1);
    EXPECT_EQ(entries_after_building(), 1);
    EXPECT_THAT(updated.identity,
                AllOf(HasSubstr(updated.info.driver), HasSubstr(updated.platform.library_stamp)));
    updated.identity += " and a half";
    member.listed = &updated;
    EXPECT_EQ(entries_after_building(), 2);
}

TEST_F(Cache, AHomeThatCannotBeWrittenCostsOnlyTime) {
    folder.write("my kernels/value.h", "#define VALUE 5\n");
    const ScopedVariable home("XDG_CACHE_HOME", folder.write("not a folder", ""));
    options.cache_dir.clear();
    EXPECT_EQ(run(source), 5);
}

TEST_F(Cache, WithoutTheAnalyzerALaunchStaysWhole) {
    const ScopedVariable broken("CHORUS_ANALYZER", folder.script("broken", "echo nonsense"));
    const Kernel kernel = kernel_of(clones(), storing_value, {"-DVALUE=get_global_id(0)"});
    const Buffer<int> out(clones(), 1000);
    EXPECT_THAT(kernel(1000, overwrites(out, each())).wait().notes,
                Contains(HasSubstr("could not be analysed")));
    EXPECT_EQ(contents(out), counting<int>(1000));
    EXPECT_ERROR(kernel(1000, 1), "argument 1");
}

TEST(Build, ErrorsShowTheUsersFileAndLine) {
    const TemporaryFolder folder;
    folder.write("helper.h", "\n\nint helper(void) { return undeclared; }\n");
    const auto error = [&](const std::string& text) {
        return error_of([&] { in_place().build_file(folder.write("my kernel.cl", text)); });
    };
    EXPECT_THAT(error("\xEF\xBB\xBF#define A 1\r\n\r\n\r\nkernel void k(global int* v) { v[0] = A +; }\r\n"),
                AllOf(HasSubstr("my kernel.cl:4:"), Not(HasSubstr("__chorus"))));
    EXPECT_THAT(error("#include \"helper.h\"\n"), AllOf(HasSubstr("helper.h:3:"), HasSubstr("undeclared")));
    EXPECT_THAT(error("\n#include \"absent.h\"\n"),
                AllOf(HasSubstr("my kernel.cl:2:"), HasSubstr("absent.h")));
    EXPECT_THAT(error("#include \"my kernel.cl\"\n"), HasSubstr("nested too deeply"));
    EXPECT_THAT(error("\xFF\xFEk"), HasSubstr("save it as UTF-8"));
    EXPECT_THROW(in_place().build("nonsense"), BuildError);
    EXPECT_ERROR(in_place().build("blur.cl"), "which is for build_file");
    EXPECT_ERROR(in_place().build_file(folder.path() / "absent.cl"), "absent.cl: No such file");
    EXPECT_ERROR(in_place().build("kernel void a(void) {}").kernel("b"), "no kernel named 'b'. It has: a");
}

TEST(Build, FilesAsPeopleSaveThemBuildAndSplit) {
    const TemporaryFolder folder;
    folder.write("größe.h", "\xEF\xBB\xBF#pragma once\r\n#define VALUE \\\r\n 6 // caf\xE9\r\n");
    const fs::path file = folder.write(
        "k.cl", std::string("\xEF\xBB\xBF#include \"größe.h\"\r\n") + storing_value + "// no final newline");
    const Buffer<int> out(in_place(), 640);
    EXPECT_GT(devices_used(in_place().build_file(file).kernel("k")(640, overwrites(out, each())).wait()), 1U);
    EXPECT_THAT(contents(out), Each(6));
}

TEST(Build, AnOptionsTextStaysText) {
    EXPECT_EQ(stored_by(in_place(), in_place().build(storing_value, {"-D", R"(VALUE=sizeof "a -w b" + 1)"})),
              8);
    EXPECT_ERROR(in_place().build(storing_value, {"-DVALUE=1\n#error"}), "line break");
    EXPECT_ERROR(in_place().build(storing_value, {"-w -DVALUE=1"}), "a string of its own");
    EXPECT_ERROR(in_place().build("kernel void k(global int* a) { *a = A; }", {"-DA=1 -DB=2"}),
                 "holds ' -D'");
}

TEST(Devices, SubDevicesOutliveTheirRuntime) {
    const auto ids = [] {
        std::vector<cl_device_id> all;
        for (const opencl::Member& member : opencl::choose_members({.devices = "cpu/2"}))
            all.push_back(member.id);
        return all;
    };
    const std::vector<cl_device_id> first = ids();
    const std::vector<opencl::Member> held = opencl::choose_members({.devices = "cpu/2"});
    EXPECT_EQ(ids(), first);
    EXPECT_EQ(held.front().id, first.front());
}

TEST(Build, AKernelWithVariablesRunsOneProgramAtEverySize) {
    const auto runtime = std::make_shared<detail::RuntimeState>(Options{.devices = "cpu"});
    const detail::ProgramState program(
        *runtime, make_source("global int n; kernel void k() { atomic_inc(&n); }", "k.cl",
                              {"-cl-std=" + version_with_variables(runtime->infos.front())}));
    const auto built_for = [&](const Range& range) {
        return program.kernel("k").prepare({range, {}}).spec->kernels[0];
    };
    EXPECT_EQ(built_for(Range(1024).local(64)), built_for(Range(1009).local(64)));
}

TEST(Devices, OneWithoutDoublesIsLeftOutWithAReason) {
    const auto runtime = std::make_shared<detail::RuntimeState>(
        Options{.devices = "cpu/2", .split = Split::always, .cache = false});
    // No driver at hand lacks them, so the runtime is told that its first device does.
    runtime->infos[0].fp64 = false;
    const detail::ProgramState program(*runtime, make_source("kernel void k(double x) {}", "k.cl", {}));
    const LaunchReport report =
        runtime->engine().wait(*program.kernel("k").launch(1024, std::array{detail::argument(0.5)}));
    EXPECT_THAT(report.notes,
                Contains(HasSubstr("(part 1 of 2) is left out: the device has no double precision")));
    EXPECT_EQ(report.devices[1].work_items, 1024U);
}

}  // namespace
}  // namespace chorus::test

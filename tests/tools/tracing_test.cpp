/// `--trace`, `chorus view` and `chorus doctor`, on real drivers.
#include "tools/programs.hpp"
#include "trace/diagnosis.hpp"
#include "trace/recorder.hpp"

#include <set>

namespace chorus::test {
namespace {

class Tracing : public Programs {
protected:
    std::set<std::string> categories(const std::string& file) const {
        std::set<std::string> found;
        const json trace = json::parse(read_file(folder.path() / file, gibibyte));
        for (const json& event : trace.at("traceEvents")) {
            if (event.at("ph") == "X") found.insert(event.at("cat"));
        }
        return found;
    }

    trace::Diagnosis diagnosis(const std::string& file) const {
        return trace::diagnose(trace::read_trace(folder.path() / file).runs.at(0));
    }
};

TEST_F(Tracing, EveryDoorWritesATrace) {
    const std::string apart = " --devices cpu --clone 2 --split always ";
    shell("CHORUS_TRACE='é 1.json' chorus-example-histogram 300007" + apart);
    EXPECT_THAT(categories("é 1.json"),
                testing::IsSupersetOf({"upload", "compute", "download", "merging", "build"}));

    shell("chorus run --trace run.json" + apart +
          "/usr/bin/python3 '" CHORUS_SOURCE_DIR "/examples/unmodified.py'");
    const trace::Diagnosis run = diagnosis("run.json");
    EXPECT_EQ(run.devices.at(0).items + run.devices.at(1).items, 1'000'000U);
    EXPECT_EQ(run.devices.at(0).down.bytes + run.devices.at(1).down.bytes, 4'000'000U);
    EXPECT_THAT(shell("chorus view run.json"), AllOf(HasSubstr("on 2 devices"), HasSubstr("The largest loss"),
                                                     HasSubstr("The timeline is in run.html")));

    EXPECT_THAT(shell("chorus bench render --steps 3 --seconds 0 --json --trace bench.json" + apart),
                HasSubstr("speedup_over_untraced"));
    EXPECT_THAT(categories("bench.json"), testing::IsSupersetOf({"stage", "focus"}));
}

TEST_F(Tracing, AKilledRunLeavesATrace) {
    shell(
        "{ chorus-example-search --bits 64 --trace t.json & "
        "until grep -qs '\"compute\"' t.json; do sleep 0.01; done; kill -KILL $!; wait; }");
    EXPECT_GT(diagnosis("t.json").kernels.at(0).items, 0U);
}

TEST_F(Tracing, AKernelThatNeverEndsIsInTheTraceOfAKilledRun) {
    folder.write("stuck.py", R"(import pyopencl as cl
context = cl.create_some_context(False)
queue = cl.CommandQueue(context)
flag = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=bytes(4))
cl.Program(context, "kernel void k(global volatile int* f) { while (*f == 0); }").build().k(queue, [1], None, flag)
queue.finish()
)");
    shell(
        "{ chorus run --trace t.json /usr/bin/python3 stuck.py & until grep -qs chorus_under_way t.json; do "
        "sleep 0.01; done; kill -KILL $!; wait; }");
    EXPECT_TRUE(trace::read_trace(folder.path() / "t.json").is_cut_off);
    EXPECT_GE(diagnosis("t.json").kernels.at(0).seconds, 0.1);
}

TEST_F(Tracing, MistakesAreNamed) {
    EXPECT_THAT(shell("echo hello >t.json; chorus view t.json"),
                AllOf(HasSubstr("t.json is no trace"), HasSubstr("status 1")));
    const std::string view =
        "cp '" CHORUS_SOURCE_DIR "/tests/trace/trace-1.json' t.json; chorus view t.json ";
    EXPECT_THAT(shell(view + "-o ./t.json"), HasSubstr("would replace the trace"));
    EXPECT_THAT(shell(view + "-o other.json"), HasSubstr("the page is HTML"));
    EXPECT_THAT(shell("export CHORUS_TRACE=t.json; chorus devices; " + view.substr(view.find("chorus view"))),
                HasSubstr("on 2 devices"));
    EXPECT_THAT(shell("chorus run --trace t.json --report t.json true"), HasSubstr("cannot both be"));
    EXPECT_THAT(shell(view + "-o absent/page.html"), HasSubstr("cannot write absent/page.html"));
    EXPECT_THAT(shell(view + "--from 900"), HasSubstr("nothing to diagnose"));
    EXPECT_THAT(shell("chorus run --trace absent/t.json echo ran"),
                AllOf(HasSubstr("cannot write the trace"), Not(HasSubstr("ran\n"))));
}

TEST_F(Tracing, ThePageWorksInChromiumAt100000EventsAndKeepsNamesAsText) {
    if (!shell("command -v chromium-headless-shell").starts_with('/')) GTEST_SKIP() << "there is no Chromium";
    const std::string name = "</script><img src=x onerror=injected=1><!--$DATA\x1b[2J";
    {
        trace::Recorder recorder(std::make_shared<trace::TraceFile>(folder.path() / "t.json"),
                                 {name, {{name}}, true});
        trace::Record run{trace::Activity::compute, recorder.label({name, "whole", name})};
        run.end = run.amount = 64;
        run.is_first = true;
        for (int index = 0; index < 100'000; ++index) {
            run.stamps = run.span = {index * millisecond, (index + 1) * millisecond};
            recorder.add(run);
        }
    }
    EXPECT_THAT(shell("chorus view t.json"), AllOf(HasSubstr("<img"), Not(HasSubstr("\x1b"))));
    const std::string page = shell(
        "{ echo '<script>'; cat '" CHORUS_SOURCE_DIR
        "/tests/tools/page_probe.js'; echo '</script>'; } >>t.html; chromium-headless-shell --no-sandbox "
        "--user-data-dir=profile --window-size=1200,900 --dump-dom \"file://$PWD/t.html\"");
    const std::string_view mark = "<pre id=\"seen\">";
    ASSERT_THAT(page, HasSubstr(std::string(mark)));
    const std::size_t start = page.find(mark) + mark.size();
    const json seen = json::parse(page.substr(start, page.find("</pre>", start) - start));
    EXPECT_EQ(seen.at("injected"), false);
    EXPECT_EQ(seen.at("images"), 0);
    EXPECT_THAT(seen.at("kernels").get<std::string>(), AllOf(HasSubstr(name), HasSubstr("100000")));
    EXPECT_THAT(seen.at("details").get<std::string>(),
                AllOf(HasSubstr(name), HasSubstr("compute: 1 ms"), HasSubstr("64 work-items")));
    EXPECT_NEAR(seen.at("zoom").get<double>(), 1 << 14, 1);
    EXPECT_LT(seen.at("rectangles"), 2000) << "drawing must cost by the pixel, not by the event";
}

TEST_F(Programs, TheDoctorMeasuresEachDevice) {
    const json report = json::parse(shell("chorus doctor --json --devices cpu/2 | cat"));
    ASSERT_EQ(report.at("devices").size(), 2U);
    for (const char* key : {"launch_seconds", "pageable_up", "pageable_down", "pinned_up", "pinned_down",
                            "both_ways", "up_with_all"})
        EXPECT_GT(report.at("devices")[1].at(key), 0) << key;
    for (const json& check : report.at("checks"))
        EXPECT_TRUE(check.at("ok") || check.at("part") == "vendors") << check;
}

TEST_F(Programs, TheDoctorNamesWhatIsBroken) {
    folder.write("vendors/gone.icd", "libgone.so\n");
    folder.write("vendors/blank.icd", "");
    folder.write("vendors/stale.icd", "/gone/libpocl.so.2\n");
    EXPECT_THAT(shell("OCL_ICD_FILENAMES= OCL_ICD_VENDORS=vendors CHORUS_ANALYZER=/bin/false chorus doctor "
                      "--cache-dir /dev/null/cache"),
                AllOf(HasSubstr("libgone.so"), HasSubstr("blank.icd names no driver"),
                      HasSubstr("libpocl.so.2 is present, but not registered"),
                      HasSubstr("PROBLEM  analyzer"), HasSubstr("PROBLEM  cache"), HasSubstr("status 1")));
}

TEST_F(Programs, ADriverThatAbortsIsNamedByTheDoctorAndCanBeExcluded) {
    folder.write("vendors/pocl.icd", "libpocl.so.2\n");
    folder.write("vendors/crash.icd", CHORUS_ABORTING_DRIVER "\n");
    const std::string with_it = "OCL_ICD_FILENAMES= OCL_ICD_VENDORS=vendors chorus ";
    EXPECT_THAT(shell(with_it + "doctor"), AllOf(HasSubstr("aborting_driver.so does not work"),
                                                 HasSubstr("signal 6"), HasSubstr("--devices '!crash.icd'"),
                                                 HasSubstr("needs no copies"), HasSubstr("status 1\n")));
    for (const std::string list : {"!crash.icd", "cpu,!crash", "!libchorus_aborting_driver.so"}) {
        EXPECT_THAT(shell(fmt::format("{}devices --devices '{}'", with_it, list)),
                    AllOf(HasSubstr("(cpu)"), Not(HasSubstr("status"))));
    }
    EXPECT_THAT(shell(with_it + "run --devices '!crash.icd' clinfo -l"), HasSubstr("Chorus ("));
}

TEST_F(Programs, ASourceIsAnalysedOnceForAllDevicesOfOneKind) {
    folder.script("counter", R"(printf . >> "$WORK/runs"; exit 1)");
    folder.write("build.py", R"(import pyopencl as cl
cl._cl._Program(cl.create_some_context(False), "/* include */ kernel void k() {}")._build(options=b""))");
    EXPECT_EQ(
        shell(
            R"(CHORUS_ANALYZER="$WORK/counter" chorus run --quiet --devices cpu --clone 3 /usr/bin/python3 build.py; cat runs)"),
        ".");
}

}  // namespace
}  // namespace chorus::test

#include "support/checks.hpp"
#include "trace/advice.hpp"
#include "trace/recorder.hpp"

#include <nlohmann/json.hpp>

namespace chorus::test {
namespace {

class TraceFiles : public testing::Test {
protected:
    std::shared_ptr<trace::TraceFile> opened(Bytes limit = trace::largest_trace) const {
        return std::make_shared<trace::TraceFile>(file, limit);
    }

    static void record(const std::shared_ptr<trace::TraceFile>& sink, int events,
                       std::string_view name = "a") {
        trace::Recorder recorder(sink, {.program = "program", .simulated = true});
        for (int index = 0; index < events; ++index) {
            recorder.add({trace::Activity::build, recorder.label(name), {index + 0.0, index + 0.5}});
            if (index % 10 == 0) recorder.flush();
        }
    }

    std::string text() const { return read_file(file, gibibyte); }
    std::size_t events() const { return trace::read_trace(file).runs.at(0).events.size(); }
    std::string complaint(const std::string& contents) const {
        return error_of([&] { trace::read_trace(folder.write("bad.json", contents)); });
    }

    const TemporaryFolder folder;
    const std::filesystem::path file = folder.path() / "été 1.json";
};

TEST_F(TraceFiles, ItIsWholeJsonWhileItIsWritten) {
    trace::Recorder recorder(opened(), {.simulated = true});
    EXPECT_TRUE(nlohmann::json::accept(text()));
    // Nothing here asks for a write, so these show that records do not pile up in memory.
    for (int index = 0; index < 70'000; ++index)
        recorder.add({trace::Activity::build, recorder.label("a"), {index + 0.0, index + 0.5}});
    EXPECT_TRUE(text().ends_with("}\n]}\n"));
    EXPECT_GT(text().size(), 60'000U * 60);
}

TEST_F(TraceFiles, WritersAtOneTimeShareItAndALaterOneStartsAfresh) {
    {
        const auto first = opened();
        record(first, 3);
        record(opened(), 4);
    }
    EXPECT_EQ(trace::read_trace(file).runs.size(), 2U);
    record(opened(), 5);
    EXPECT_EQ(trace::read_trace(file).runs.size(), 1U);
    EXPECT_EQ(events(), 5U);
}

TEST_F(TraceFiles, OneCutOffGivesWhatItHasAndIsMendedByTheNextWriter) {
    const auto sink = opened();
    record(sink, 9);
    std::filesystem::resize_file(file, text().size() - 20);
    EXPECT_TRUE(trace::read_trace(file).is_cut_off);
    EXPECT_EQ(events(), 8U);
    record(sink, 1);
    EXPECT_TRUE(nlohmann::json::accept(text()));
}

TEST_F(TraceFiles, ItEndsWholeAtItsLimit) {
    testing::internal::CaptureStderr();
    record(opened(8 * kibibyte), 1000);
    EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr("at its limit of 8 KiB"));
    EXPECT_LE(text().size(), 8 * kibibyte);
    EXPECT_TRUE(nlohmann::json::accept(text()));
    EXPECT_GT(events(), 50U);
}

TEST_F(TraceFiles, NamesStayText) {
    record(opened(), 1, "\"},\n{\\ \x1b[2J é \xff");
    EXPECT_THAT(trace::read_trace(file).names, ElementsAre("\"},\n{\\ \x1b[2J é \uFFFD"));
}

TEST_F(TraceFiles, AnotherFileIsNotReplaced) {
    const std::filesystem::path program = folder.write("program", "precious");
    EXPECT_ERROR(trace::TraceFile::open(program), "is no trace, so it is not replaced");
    EXPECT_EQ(read_file(program, kibibyte), "precious");
    EXPECT_ERROR(trace::TraceFile::open(folder.path() / "absent" / "t.json"), "cannot write the trace");
}

TEST_F(TraceFiles, OneSavedByAnEditorIsRead) {
    record(opened(), 3);
    folder.write(file.filename(), as_windows_saves(nlohmann::json::parse(text()).dump(2)));
    EXPECT_EQ(events(), 3U);
}

TEST_F(TraceFiles, WhatIsNoTraceIsNamed) {
    EXPECT_THAT(complaint(""), HasSubstr("bad.json is no trace: it is empty"));
    EXPECT_THAT(complaint("kernel void k() {}"), HasSubstr("it is not JSON"));
    EXPECT_THAT(complaint(std::string("\xFF\xFE{\0}\0", 6)), HasSubstr("it is in UTF-16"));
    EXPECT_THAT(complaint(R"({"traceEvents":[]})"), HasSubstr("is no trace of Chorus's"));
    EXPECT_THAT(complaint(std::string(100'000, '[')), HasSubstr("nested over 32 deep"));
    EXPECT_THAT(complaint(R"({"otherData":{"chorus_trace":2}})"), HasSubstr("version 2"));
    EXPECT_ERROR(trace::read_trace(folder.path()), "is a folder");
    record(opened(), 3);
    std::string damaged = text();
    EXPECT_THAT(complaint(damaged.insert(damaged.rfind("\"dur\":") + 6, "-")),
                HasSubstr("is damaged at event"));
}

TEST_F(TraceFiles, Version1StillOpens) {
    const trace::Trace trace = trace::read_trace(CHORUS_SOURCE_DIR "/tests/trace/trace-1.json");
    const trace::Run& run = trace.runs.at(0);
    EXPECT_EQ(run.facts.program, "chorus-example-vadd");
    const trace::Diagnosis diagnosis = trace::diagnose(run);
    ASSERT_EQ(diagnosis.devices.size(), 2U);
    EXPECT_EQ(diagnosis.devices[0].items + diagnosis.devices[1].items, 65536U);
    EXPECT_EQ(diagnosis.devices[0].down.bytes + diagnosis.devices[1].down.bytes, 4 * 65536U);
    EXPECT_EQ(run.kernels.at(0).name, "vadd");
}

}  // namespace
}  // namespace chorus::test

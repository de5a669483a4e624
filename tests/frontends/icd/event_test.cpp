#include "client.hpp"

#include <future>
#include <thread>

namespace chorus::client {
namespace {

using Events = Client;

cl_int state_of(const cl::Event& event) {
    return event.getInfo<CL_EVENT_COMMAND_EXECUTION_STATUS>();
}

TEST_F(Events, AUserEventHoldsBackAWriteAndAllThatFollows) {
    const cl::Buffer values(context, 0, bytes);
    Ints late(count);
    cl::UserEvent gate(context);
    const std::vector<cl::Event> waits{gate};
    queue.enqueueWriteBuffer(values, CL_FALSE, 0, bytes, late.data(), &waits);
    const cl::Event added = add(values, 5);
    EXPECT_EQ(state_of(added), CL_QUEUED);
    std::ranges::copy(counting(count), late.begin());
    gate.setStatus(CL_COMPLETE);
    EXPECT_EQ(contents(values), counting(count, 5));
    EXPECT_EQ(state_of(added), CL_COMPLETE);
    EXPECT_EQ(status_of([&] { gate.setStatus(CL_COMPLETE); }), CL_INVALID_OPERATION);
}

TEST_F(Events, ALaunchIsRunningBetweenItsPredecessorsEndAndItsOwn) {
    const cl::Program program =
        built("kernel void spin(global uint* v) { for (int i = 0; i < 1 << 24; ++i) *v = *v * *v + i; }");
    const cl::Buffer value = buffer_of({1});
    // A busy host can miss any one launch.
    bool was_seen = false;
    for (int attempt = 0; attempt < 100 && !was_seen; ++attempt) {
        std::array<cl::Event, 2> events;
        for (cl::Event& event : events) queue.enqueueTask(kernel(program, "spin", value), nullptr, &event);
        for (cl_int state = CL_QUEUED; state > CL_COMPLETE; std::this_thread::yield()) {
            state = state_of(events[1]);
            if (state == CL_RUNNING) {
                ASSERT_EQ(state_of(events[0]), CL_COMPLETE);
                was_seen = true;
            }
        }
    }
    EXPECT_TRUE(was_seen);
}

/// On one device, most of these launches are replayed, and have no events of their own.
TEST_F(Events, ALongRunOfShortLaunchesKeepsItsArgumentsAndItsOrder) {
    constexpr int rounds = 600;
    const cl::CommandQueue other(context, device);
    std::array buffers{buffer_of(counting(64)), buffer_of(Ints(64))};
    cl::Kernel adding = kernel(common_program(), "add");
    cl::Kernel reversing = kernel(common_program(), "reverse");
    cl::Event last;
    for (int round = 0; round < rounds; ++round, std::swap(buffers[0], buffers[1])) {
        adding.setArg(0, buffers[0]);
        adding.setArg(1, round);
        reversing.setArg(0, buffers[0]);
        reversing.setArg(1, buffers[1]);
        queue.enqueueNDRangeKernel(adding, cl::NullRange, 64, 16);
        queue.enqueueNDRangeKernel(reversing, cl::NullRange, 64, 16, nullptr,
                                   round % 100 == 99 ? &last : nullptr);
        if (round % 200 != 199) continue;
        const std::vector<cl::Event> waits{last};
        Ints seen(64);
        other.enqueueReadBuffer(buffers[1], CL_TRUE, 0, 64 * sizeof(int), seen.data(), &waits);
        EXPECT_EQ(seen, counting(64, round * (round + 1) / 2));
    }
    for (int round = 0; round < rounds; ++round)
        queue.enqueueNDRangeKernel(adding, cl::NullRange, 64, 16, nullptr,
                                   round + 1 == rounds ? &last : nullptr);
    while (state_of(last) > CL_COMPLETE) std::this_thread::yield();  // with neither a flush nor a wait
    EXPECT_EQ(state_of(last), CL_COMPLETE);
}

TEST_F(Events, ALaunchWithNoGlobalSizeDoesNothing) {
    const cl::Buffer values = buffer_of({4});
    cl_event event = nullptr;
    ASSERT_EQ(clEnqueueNDRangeKernel(queue(), kernel(common_program(), "add", values, 1)(), 1, nullptr,
                                     nullptr, nullptr, 0, nullptr, &event),
              CL_SUCCESS);
    cl::Event(event).wait();
    EXPECT_EQ(contents(values), Ints{4});
}

TEST_F(Events, AQueueNamesTheDeviceThatItWasGiven) {
    for (const cl_device_type type : {cl_device_type{CL_DEVICE_TYPE_ALL}, cl_device_type{0xFF}}) {
        cl_device_id found = nullptr;
        ASSERT_EQ(clGetDeviceIDs(cl::Platform::getDefault()(), type, 1, &found, nullptr), CL_SUCCESS);
        EXPECT_EQ(cl::CommandQueue(context, cl::Device(found)).getInfo<CL_QUEUE_DEVICE>()(), found);
    }
}

TEST_F(Events, AFailedUserEventCancelsWhatWaitsForIt) {
    const cl::Buffer values = buffer_of(counting(count));
    cl::UserEvent gate(context);
    cl::Event first = add(values, 1, {gate});
    const cl::Event second = add(values, 1, {first});
    std::promise<cl_int> heard;
    first.setCallback(
        CL_COMPLETE,
        [](cl_event, cl_int status, void* data) {
            static_cast<std::promise<cl_int>*>(data)->set_value(status);
        },
        &heard);
    auto answer = heard.get_future();
    gate.setStatus(-7);
    EXPECT_EQ(status_of([&] { second.wait(); }), CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
    EXPECT_LT(answer.get(), 0);
    EXPECT_EQ(contents(values), counting(count));
}

TEST_F(Events, AnOutOfOrderQueueGoesPastWhatWaitsUntilABarrier) {
    queue = cl::CommandQueue(context, device, cl::QueueProperties::OutOfOrder);
    const cl::Buffer held = buffer_of(counting(count));
    const cl::Buffer other = buffer_of(counting(count));
    cl::UserEvent gate(context);
    add(held, 1, {gate});
    add(other, 2).wait();
    cl::Event marker;
    queue.enqueueMarkerWithWaitList(nullptr, &marker);
    add(other, 2).wait();
    queue.enqueueBarrierWithWaitList();
    const cl::Event behind = add(other, 2);
    EXPECT_EQ(state_of(marker), CL_QUEUED);
    EXPECT_EQ(state_of(behind), CL_QUEUED);
    gate.setStatus(CL_COMPLETE);
    queue.finish();
    EXPECT_EQ(contents(held), counting(count, 1));
    EXPECT_EQ(contents(other), counting(count, 6));
}

TEST_F(Events, ACallbackMayOpenAGateThatAnotherThreadWaitsAt) {
    const cl::Buffer values = buffer_of(counting(count));
    cl::UserEvent start(context);
    const cl::UserEvent gate(context);
    add(values, 1, {start})
        .setCallback(
            CL_COMPLETE,
            [](cl_event, cl_int, void* data) {
                clSetUserEventStatus(static_cast<cl_event>(data), CL_COMPLETE);
            },
            gate());
    add(values, 1, {gate});
    const std::jthread starter([&] { start.setStatus(CL_COMPLETE); });
    EXPECT_EQ(contents(values), counting(count, 2));
}

TEST_F(Events, AQueueSurvivesAUserEventThatIsReleasedWithoutBeingSet) {
    add(buffer_of(counting(count)), 1, {cl::UserEvent(context)});
    cl::Event marker;
    queue.enqueueMarkerWithWaitList(nullptr, &marker);
    EXPECT_EQ(marker.getInfo<CL_EVENT_COMMAND_EXECUTION_STATUS>(), CL_QUEUED);
}

TEST_F(Events, ALongQueueBehindAGateNeedsNoDeepStack) {
    cl::UserEvent gate(context);
    const std::vector<cl::Event> waits{gate};
    queue.enqueueBarrierWithWaitList(&waits);
    cl::Event last;
    for (int index = 0; index < 100000; ++index) queue.enqueueMarkerWithWaitList(nullptr, &last);
    gate.setStatus(CL_COMPLETE);
    EXPECT_EQ(state_of(last), CL_COMPLETE);
}

TEST_F(Events, ProfilesFollowEachOther) {
    const cl::Buffer values = buffer_of(counting(count));
    const cl::Event unprofiled = add(values, 1);
    unprofiled.wait();
    EXPECT_EQ(status_of([&] { unprofiled.getProfilingInfo<CL_PROFILING_COMMAND_END>(); }),
              CL_PROFILING_INFO_NOT_AVAILABLE);
    queue = cl::CommandQueue(context, device, cl::QueueProperties::Profiling);
    const std::array events{add(values, 1), add(values, 1), add(values, 1)};
    queue.finish();
    cl_ulong before = 0;
    for (const cl::Event& event : events) {
        const cl_ulong start = event.getProfilingInfo<CL_PROFILING_COMMAND_START>();
        EXPECT_LE(event.getProfilingInfo<CL_PROFILING_COMMAND_QUEUED>(),
                  event.getProfilingInfo<CL_PROFILING_COMMAND_SUBMIT>());
        EXPECT_LE(std::max(before, event.getProfilingInfo<CL_PROFILING_COMMAND_SUBMIT>()), start);
        before = event.getProfilingInfo<CL_PROFILING_COMMAND_END>();
        EXPECT_LT(start, before);
    }
}

TEST_F(Events, ThreadsShareAQueueAndABuffer) {
    const cl::Buffer values = buffer_of(counting(count));
    const auto work = [&] {
        for (int round = 0; round < 50; ++round) {
            const cl::Buffer own = buffer_of(counting(count));
            add(values, 1);
            add(own, round);
            EXPECT_EQ(contents(own), counting(count, round));
        }
    };
    { const std::array threads{std::jthread(work), std::jthread(work), std::jthread(work)}; }
    EXPECT_EQ(contents(values), counting(count, 150));
}

}  // namespace
}  // namespace chorus::client

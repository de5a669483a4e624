#include "client.hpp"

#include <random>

namespace chorus::client {
namespace {

using Buffers = Client;

cl::Buffer part_of(cl::Buffer whole, std::size_t first, std::size_t count) {
    const cl_buffer_region region{first * sizeof(int), count * sizeof(int)};
    return whole.createSubBuffer(0, CL_BUFFER_CREATE_TYPE_REGION, &region);
}

TEST_F(Buffers, SubBuffersAreTheirParentsBytesWhetherOrNotAKernelSplits) {
    const cl::Program prints = built(R"(kernel void add(global int* values, int amount) {
        if (amount < 0) printf("never");
        values[get_global_id(0)] += amount;
    })");
    const cl::Buffer whole = buffer_of(Ints(count));
    add(part_of(whole, 1024, 2048), 1);
    const cl::Buffer last = part_of(whole, 2048, 2048);
    queue.enqueueNDRangeKernel(kernel(prints, "add", last, 10), cl::NullRange, 2048);
    const Ints found = contents(whole);
    for (std::size_t index = 0; index < count; ++index)
        ASSERT_EQ(found[index], (Ints{0, 1, 11, 10}[index / 1024])) << index;
}

TEST_F(Buffers, AKernelOnTwoSubBuffersLeavesTheMappedOneBetweenThemAlone) {
    std::string many_stores;
    for (int store = 0; store < 70; ++store)
        many_stores += "if (at[0] < 0) a[i * " + std::to_string(store + 2) + " % 1024] = c[i * " +
                       std::to_string(store + 2) + "] = 0;";
    for (const std::string& stores :
         {std::string("a[at[i]] = c[at[i]] = 1;"), std::string("if (i == 0) *a = *c = 1;"),
          std::string("atomic_inc(a + at[i]); atomic_inc(c + at[i]);"), many_stores + "a[i] = c[i] = 1;"}) {
        const cl::Program program = built(
            "kernel void k(global int* a, global int* c, global const int* at) { int i = get_global_id(0); " +
            stores + '}');
        const cl::Buffer pool = buffer_of(Ints(3 * 1024));
        const std::array parts{part_of(pool, 0, 1024), part_of(pool, 1024, 1024), part_of(pool, 2048, 1024)};
        const cl::Buffer at = buffer_of(counting(1024));
        auto* const mapped =
            static_cast<int*>(queue.enqueueMapBuffer(parts[1], CL_TRUE, CL_MAP_WRITE, 0, 4096));
        queue.enqueueNDRangeKernel(kernel(program, "k", parts[0], parts[2], at), cl::NullRange, 1024, 16);
        cl::Event done;
        queue.enqueueMarkerWithWaitList(nullptr, &done);
        int rounds = 0;
        for (bool is_over = false; !is_over; ++rounds) {
            is_over = done.getInfo<CL_EVENT_COMMAND_EXECUTION_STATUS>() == CL_COMPLETE;
            for (int& value : std::span(mapped, 1024)) ++value;
        }
        queue.enqueueUnmapMemObject(parts[1], mapped);
        EXPECT_EQ(contents(parts[1]), Ints(1024, rounds)) << stores;
        EXPECT_EQ(contents(parts[2]).front(), 1);
    }
}

TEST_F(Buffers, AnArrayThatLiesPartlyUnderALentBufferIsTransferredInOrder) {
    for (const bool is_lent_twice : {false, true}) {
        Ints memory(2 * count);
        const cl::Buffer lent(context, CL_MEM_USE_HOST_PTR, bytes, memory.data());
        const cl::Buffer unused =
            is_lent_twice ? cl::Buffer(context, CL_MEM_USE_HOST_PTR, bytes / 4, &memory[8]) : cl::Buffer();
        const cl::Buffer both(context, 0, 2 * bytes);
        // All commands reach the driver at once, long before the first has ended.
        cl::UserEvent start(context);
        for (int round = 0; round < 10; ++round) add(lent, 1, {start});
        queue.enqueueReadBuffer(lent, CL_FALSE, 0, bytes, memory.data());
        queue.enqueueWriteBuffer(both, CL_FALSE, 0, 2 * bytes, memory.data());
        for (int round = 0; round < 10; ++round) add(both, 1);
        queue.enqueueReadBuffer(both, CL_FALSE, 0, 2 * bytes, memory.data());
        queue.enqueueWriteBuffer(lent, CL_FALSE, 0, bytes, memory.data());
        start.setStatus(CL_COMPLETE);
        EXPECT_EQ(contents(lent), Ints(count, 20));
    }
}

TEST_F(Buffers, ALargeWriteWaitsForASmallReadIntoItsSource) {
    const cl::Program program = built(R"(kernel void slowly(global int* v) {
        uint x = v[0];
        for (int i = 0; i < 1 << 22; ++i) x = x * x + i;
        v[1] = x;
        v[0] += 1;
    })");
    Ints host(64 * 1024);
    const cl::Buffer small = buffer_of({0, 0});
    const cl::Buffer large = buffer_of(host);
    for (int round = 1; round < 5; ++round) {
        queue.enqueueTask(kernel(program, "slowly", small));
        queue.enqueueReadBuffer(small, CL_FALSE, 0, sizeof(int), host.data());
        queue.enqueueWriteBuffer(large, CL_FALSE, 0, std::span(host).size_bytes(), host.data());
        EXPECT_EQ(contents(large).front(), round);
    }
}

TEST_F(Buffers, UnifiedMemoryIsReportedOnlyWhereCopiesCanBeSkipped) {
    // NOLINTBEGIN(concurrency-mt-unsafe): nothing sets variables
    const bool has_copies = std::getenv("CHORUS_CLONE") != nullptr ||
                            std::getenv("CHORUS_NO_ZERO_COPY") != nullptr ||
                            device.getInfo<CL_DEVICE_TYPE>() != CL_DEVICE_TYPE_CPU;
    // NOLINTEND(concurrency-mt-unsafe)
    ASSERT_EQ(device.getInfo<CL_DEVICE_HOST_UNIFIED_MEMORY>(), !has_copies);
    if (has_copies) return;
    Ints memory(count + 1);
    for (int* const start : {memory.data(), &memory[1]}) {
        const cl::Buffer lent(context, CL_MEM_USE_HOST_PTR, bytes, start);
        for (const int value : {1, 2}) {
            std::fill_n(start, count, value);
            add(lent, 5).wait();
            EXPECT_EQ(Ints(start, start + count), Ints(count, value + 5));
        }
        queue.enqueueFillBuffer(lent, 9, 0, bytes);
        queue.finish();
        EXPECT_EQ(Ints(start, start + count), Ints(count, 9));
    }
}

/// The specification leaves this undefined, but it is a common way to use pinned memory.
TEST_F(Buffers, EachCopyFromAStagingBufferThatStaysMappedTakesItsLatestBytes) {
    constexpr std::size_t size = count * sizeof(int);
    const cl::Program program = built("kernel void next(global int* x) { x[get_global_id(0)] += 1; }");
    const cl::Buffer staging(context, CL_MEM_ALLOC_HOST_PTR, size);
    const cl::Buffer work(context, 0, size);
    auto* const mapped = static_cast<int*>(queue.enqueueMapBuffer(staging, CL_TRUE, CL_MAP_WRITE, 0, size));
    for (int round = 0; round < 6; ++round) {
        std::fill_n(mapped, count, 10 * round);
        queue.enqueueCopyBuffer(staging, work, 0, 0, size);
        queue.enqueueNDRangeKernel(kernel(program, "next", work), cl::NullRange, {count}, {64});
        Ints found(count);
        queue.enqueueReadBuffer(work, CL_TRUE, 0, size, found.data());
        ASSERT_EQ(found, Ints(count, 10 * round + 1));
    }
    queue.enqueueUnmapMemObject(staging, mapped);
}

TEST_F(Buffers, ANullBufferIsANullPointer) {
    const cl::Buffer to(context, 0, bytes);
    queue.enqueueNDRangeKernel(kernel(common_program(), "reverse", cl::Buffer(), to), cl::NullRange, count);
    EXPECT_EQ(contents(to), Ints(count, -1));
}

TEST_F(Buffers, LentMemoryIsBroughtUpToDateByAMapOrAReadAndIsFreeAfterTheFarewell) {
    Ints memory = counting(count + 1, -1);
    int* const unaligned = &memory[1];
    bool said_farewell = false;
    {
        cl::Buffer lent(context, CL_MEM_USE_HOST_PTR, bytes, unaligned);
        lent.setDestructorCallback([](cl_mem, void* data) { *static_cast<bool*>(data) = true; },
                                   &said_farewell);
        add(lent, 3);
        EXPECT_EQ(queue.enqueueMapBuffer(lent, CL_TRUE, CL_MAP_WRITE, 0, bytes), unaligned);
        EXPECT_EQ(memory.back(), count + 2);
        memory.back() = 0;
        queue.enqueueUnmapMemObject(lent, unaligned);
        add(lent, 3);
        queue.enqueueReadBuffer(lent, CL_TRUE, 0, bytes, unaligned);
        EXPECT_EQ(memory[1], 6);
        EXPECT_EQ(memory.back(), 3);
        add(lent, 3);
    }
    EXPECT_TRUE(said_farewell);
}

TEST_F(Buffers, MemoryThatIsStillBeingReadIntoMayBeLent) {
    const cl::Buffer first = buffer_of(counting(count));
    for (int round = 0; round < 20; ++round) add(first, 1);
    Ints memory(count);
    queue.enqueueReadBuffer(first, CL_FALSE, 0, bytes, memory.data());
    const cl::Buffer lent(context, CL_MEM_USE_HOST_PTR, bytes, memory.data());
    add(lent, 1);
    EXPECT_EQ(contents(lent), counting(count, 21));
}

TEST_F(Buffers, TransfersThroughTheSameMemoryKeepTheirOrder) {
    const cl::Buffer pinned(context, CL_MEM_ALLOC_HOST_PTR, bytes);
    Ints heap(count);
    for (void* const between :
         {static_cast<void*>(heap.data()), queue.enqueueMapBuffer(pinned, CL_TRUE, CL_MAP_WRITE, 0, bytes)}) {
        const cl::Buffer first = buffer_of(counting(count));
        const cl::Buffer second(context, 0, bytes);
        for (int round = 0; round < 10; ++round) {
            add(first, 1);
            queue.enqueueReadBuffer(first, CL_FALSE, 0, bytes, between);
            queue.enqueueWriteBuffer(second, CL_FALSE, 0, bytes, between);
            add(second, 1);
            queue.enqueueReadBuffer(second, CL_FALSE, 0, bytes, between);
            queue.enqueueWriteBuffer(first, CL_FALSE, 0, bytes, between);
        }
        EXPECT_EQ(contents(first), counting(count, 20));
    }
}

TEST_F(Buffers, AnUnalignedSubBufferWorksOnNvidiasCardsAndIsRefusedElsewhere) {
    const cl::Buffer values(context, CL_MEM_READ_WRITE, bytes);
    if (device.getInfo<CL_DEVICE_VENDOR>().find("NVIDIA") == std::string::npos) {
        EXPECT_EQ(status_of([&] { part_of(values, 3, 256); }), CL_MISALIGNED_SUB_BUFFER_OFFSET);
        return;
    }
    queue.enqueueFillBuffer(values, 0, 0, bytes);
    add(part_of(values, 3, 256), 5);
    Ints expected(count);
    std::fill_n(expected.begin() + 3, 256, 5);
    EXPECT_EQ(contents(values), expected);
}

TEST_F(Buffers, BadCommandsGetTheSpecificationsStatus) {
    const cl::Buffer values(context, CL_MEM_HOST_WRITE_ONLY, bytes);
    Ints host(count);
    EXPECT_EQ(status_of([&] { contents(values); }), CL_INVALID_OPERATION);
    EXPECT_EQ(status_of([&] { queue.enqueueWriteBuffer(values, CL_TRUE, SIZE_MAX, 2, host.data()); }),
              CL_INVALID_VALUE);
    EXPECT_EQ(status_of([&] { queue.enqueueCopyBuffer(values, part_of(values, 1024, 1024), 4000, 0, 200); }),
              CL_MEM_COPY_OVERLAP);

    EXPECT_EQ(status_of([&] { queue.enqueueUnmapMemObject(values, host.data()); }), CL_INVALID_VALUE);
    EXPECT_EQ(status_of([&] { add(cl::Buffer(context, 0, 17 * sizeof(int)), 1); }),
              CL_INVALID_WORK_GROUP_SIZE);
    EXPECT_EQ(status_of([&] { kernel(common_program(), "add", values, 1.0); }), CL_INVALID_ARG_SIZE);
    EXPECT_EQ(status_of([&] { contents(cl::Buffer(cl::Context(device), 0, bytes)); }), CL_INVALID_CONTEXT);
    EXPECT_EQ(clRetainEvent(reinterpret_cast<cl_event>(values())), CL_INVALID_EVENT);
}

/// Any mix of commands leaves what the same mix leaves in plain arrays.
class RandomCommands : public Client {
protected:
    using Bytes = std::vector<std::uint8_t>;
    struct Pair {
        cl::Buffer buffer;
        Bytes model = Bytes(bytes);
    };
    /// A place for a region of at most 40 by 5 by 3.
    struct Spot {
        Triple origin;
        std::size_t row;
        std::size_t slice;

        std::size_t at(std::size_t x, std::size_t y, std::size_t z) const {
            return origin[0] + x + (origin[1] + y) * row + (origin[2] + z) * slice;
        }
    };

    std::size_t below(std::size_t limit) { return random_() % limit; }

    Spot spot(const Triple& region) {
        const std::size_t row = region[0] + below(2) * below(200);
        return {{below(50), below(8), below(4)}, row, row * (region[1] + below(2) * below(3))};
    }

    void move_rectangle(Pair& from, Pair& to) {
        const Triple region{1 + below(40), 1 + below(5), 1 + below(3)};
        const Spot source = spot(region);
        const Spot target = spot(region);
        for (std::size_t index = 0; index < region[0] * region[1] * region[2]; ++index) {
            const Triple at{index % region[0], index / region[0] % region[1], index / region[0] / region[1]};
            to.model[target.at(at[0], at[1], at[2])] = from.model[source.at(at[0], at[1], at[2])];
        }
        if (below(2) == 0)
            return void(queue.enqueueCopyBufferRect(from.buffer, to.buffer, source.origin, target.origin,
                                                    region, source.row, source.slice, target.row,
                                                    target.slice));
        const Spot host = spot(region);
        queue.enqueueReadBufferRect(from.buffer, CL_FALSE, source.origin, host.origin, region, source.row,
                                    source.slice, host.row, host.slice, scratch_.data());
        queue.enqueueWriteBufferRect(to.buffer, CL_FALSE, target.origin, host.origin, region, target.row,
                                     target.slice, host.row, host.slice, scratch_.data());
    }

    void move_range(Pair& from, Pair& to) {
        const std::size_t size = 1 + below(bytes / 2);
        const std::size_t source = below(bytes - size);
        const std::size_t target = below(bytes - size);
        std::copy_n(&from.model[source], size, &to.model[target]);
        const std::size_t way = below(3);
        if (way == 0) return void(queue.enqueueCopyBuffer(from.buffer, to.buffer, source, target, size));
        if (way == 1) {
            queue.enqueueReadBuffer(from.buffer, CL_FALSE, source, size, scratch_.data());
            return void(queue.enqueueWriteBuffer(to.buffer, CL_FALSE, target, size, scratch_.data()));
        }
        void* const mapped =
            queue.enqueueMapBuffer(to.buffer, CL_FALSE, CL_MAP_WRITE_INVALIDATE_REGION, target, size);
        queue.enqueueReadBuffer(from.buffer, CL_FALSE, source, size, mapped);
        queue.enqueueUnmapMemObject(to.buffer, mapped);
    }

    void change_ints(Pair& pair) {
        const std::size_t first = 1024 * below(4);
        const std::size_t length = 16 * (1 + below((count - first) / 16));
        const auto amount = static_cast<int>(below(1 << 20));
        const bool fills = below(3) == 0;
        if (fills) queue.enqueueFillBuffer(pair.buffer, amount, first * sizeof(int), length * sizeof(int));
        if (!fills) add(part_of(pair.buffer, first, length), amount);
        for (std::size_t index = first; index < first + length; ++index) {
            unsigned value = 0;
            if (!fills) std::memcpy(&value, &pair.model[index * sizeof value], sizeof value);
            value += static_cast<unsigned>(amount);
            std::memcpy(&pair.model[index * sizeof value], &value, sizeof value);
        }
    }

private:
    std::mt19937 random_{5};  // NOLINT(cert-msc32-c,cert-msc51-cpp): the same commands on every run
    Bytes scratch_ = Bytes(bytes);
};

TEST_F(RandomCommands, LeaveWhatTheyLeaveInPlainArrays) {
    std::array<Pair, 3> pairs;
    for (Pair& pair : pairs) pair.buffer = cl::Buffer(context, 0, bytes);
    for (int step = 0; step < 3000; ++step) {
        const std::size_t source = below(3);
        Pair& from = pairs[source];
        Pair& to = pairs[(source + 1 + below(2)) % 3];
        const std::size_t kind = below(4);
        if (kind == 0) move_rectangle(from, to);
        if (kind == 1) move_range(from, to);
        if (kind >= 2) change_ints(to);
        if (below(10) != 0) continue;
        ASSERT_EQ(std::memcmp(contents(to.buffer).data(), to.model.data(), bytes), 0) << "at step " << step;
    }
    queue.finish();
}

}  // namespace
}  // namespace chorus::client

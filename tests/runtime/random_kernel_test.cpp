/// `--gtest_random_seed=N` gives other kernels.
#include "support/random_kernel.hpp"

#include "analysis/inference.hpp"
#include "core/tuning.hpp"
#include "runtime/inspection.hpp"
#include "support/analysis.hpp"
#include "support/drivers.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>
#include <set>

namespace chorus::test {
namespace {

using Event = RandomKernel::Event;

/// One launch of a random kernel, on buffers just large enough.
struct Trial {
    RandomKernel::Inputs inputs;
    std::vector<Event> events;
    std::int64_t base = 0;
    std::size_t elements = 1;

    static std::optional<Trial> of(const RandomKernel& kernel, const RandomKernel::Inputs& inputs) {
        Trial trial{inputs, {}};
        auto events = kernel.interpret(trial.inputs);
        if (!events) return std::nullopt;
        trial.events = std::move(*events);
        for (const Event& event : trial.events) trial.base = std::max(trial.base, -event.index);
        for (const Event& event : trial.events)
            trial.elements = std::max(trial.elements, trial.position(event) + 1);
        return trial;
    }

    static std::optional<Trial> of(const RandomKernel& kernel, std::mt19937& random) {
        std::optional<Trial> trial = of(kernel, kernel.random_inputs(random));
        if (trial) trial->elements += random() % 2 * 200;
        return trial;
    }

    std::size_t position(const Event& event) const {
        return static_cast<std::size_t>(event.index + (event.kind == Event::Kind::look_up ? 0 : base));
    }

    std::string describe() const {
        const Shape& shape = inputs.shape;
        return fmt::format("global {} local {} offset {} a, b, n = {} base {} elements {}", shape.global,
                           shape.local, shape.offset, inputs.numbers, base, elements);
    }

    Call call(const KernelSummary& summary) const {
        Call call{&summary.accesses, SmallVector<std::span<const std::byte>, 8>(5), {}, {}, true};
        for (const int& number : inputs.numbers) call.values.push_back(std::as_bytes(std::span(&number, 1)));
        call.values.push_back(std::as_bytes(std::span(&base, 1)));
        for (std::size_t index = 0; index < 5; ++index) {
            const Bytes size = sizeof(int) * (index == 4   ? RandomKernel::hits_size
                                              : index == 3 ? RandomKernel::table_size
                                                           : elements);
            call.buffers.push_back({index, index, {0, size}, size});
        }
        return call;
    }
};

std::vector<RandomKernel> random_kernels(int count, std::mt19937& random, std::string& source) {
    source = RandomKernel::prelude;
    std::vector<RandomKernel> kernels;
    for (int index = 0; index < count; ++index)
        source += kernels.emplace_back(fmt::format("k{}", index), random).source();
    return kernels;
}

std::mt19937 seeded() {
    return std::mt19937(static_cast<unsigned>(GTEST_FLAG_GET(random_seed)));
}

/// What is wrong with the footprint of one buffer when the launch is cut in three at these slices. Empty if
/// nothing is.
std::string fault_in(const Trial& trial, const LaunchFootprint& footprint, Slot slot,
                     std::array<std::uint64_t, 4> cuts, bool may_split) {
    const Shape& shape = footprint.shape;
    ByteSet claimed;
    for (std::size_t part = 0; part < 3; ++part) {
        const SliceRange slices{cuts.at(part), cuts.at(part + 1)};
        const Touched said = footprint.touched(slot, slices);
        Touched real;
        for (const Event& event : trial.events) {
            const std::uint64_t slice =
                event.item.at(shape.axis()) / shape.local.at(shape.axis()) / shape.groups_per_slice;
            if (event.parameter() != slot || !slices.contains({slice, slice + 1})) continue;
            const ByteRange bytes{trial.position(event) * sizeof(int),
                                  (trial.position(event) + 1) * sizeof(int)};
            if (event.kind != Event::Kind::store && !real.written.contains(bytes)) real.needed.add(bytes);
            if (event.kind != Event::Kind::load && event.kind != Event::Kind::look_up)
                real.written.add(bytes);
        }
        const std::string where = fmt::format("in buffer {}, slices {} to {} of dimension {} ", slot,
                                              slices.begin, slices.end, shape.axis());
        if (!(real.needed - said.needed).empty()) return where + "read outside their footprint";
        if (!(real.written - said.written).empty()) return where + "write outside their footprint";
        if (!(said.written - said.needed - real.written).empty())
            return where + "leave out some of what they must write";
        if (may_split && !footprint.has_private_copies(slot) && !(claimed & said.written).empty())
            return where + "share written bytes with others";
        claimed.add(said.written);
    }
    return {};
}

std::string fault_in(const Trial& trial, const Inference& inference, std::mt19937& random) {
    const std::uint64_t slices = inference.footprint.shape.slices();
    std::array<std::uint64_t, 4> cuts{0, random() % slices, 0, slices};
    cuts[2] = cuts[1] + 1 + random() % 2 * (random() % (slices - cuts[1]));
    std::string faults = inference.mistake ? "a mistake is reported" : "";
    for (Slot slot = 0; slot < 4; ++slot)
        faults += fault_in(trial, inference.footprint, slot, cuts, inference.strategy() != Strategy::whole);
    return faults;
}

TEST(RandomKernels, TouchOnlyWhatIsInferredAndAllThatIsSaidToBeOverwritten) {
    std::mt19937 random = seeded();
    std::string source;
    const std::vector<RandomKernel> kernels = random_kernels(300, random, source);
    const std::vector<KernelSummary> summaries = summaries_of(source);
    ASSERT_EQ(summaries.size(), kernels.size());

    std::map<Strategy, int> strategies;
    for (std::size_t index = 0; index < kernels.size(); ++index) {
        ASSERT_EQ(summaries[index].unread_reason, "") << kernels[index].source();
        for (int round = 0; round < 5; ++round) {
            const std::optional<Trial> trial = Trial::of(kernels[index], random);
            if (!trial) continue;
            const Inference inference = infer_best_cut(trial->call(summaries[index]), trial->inputs.shape);
            ++strategies[inference.strategy()];
            ASSERT_EQ(fault_in(*trial, inference, random), "")
                << kernels[index].source() << trial->describe();
        }
    }
    // Footprints that cover everything would pass the checks above.
    EXPECT_GT(strategies[Strategy::disjoint], 250);
    EXPECT_GT(strategies[Strategy::merge], 50);
    EXPECT_GT(strategies[Strategy::reduce], 10);
    EXPECT_GT(strategies[Strategy::speculate], 5);
}

TEST(RandomKernels, TouchOnlyWhatTheirInspectorsFindAndLittleLess) {
    const Override any_size(tuning::least_inspected, 0);
    std::mt19937 random = seeded();
    std::string source;
    const std::vector<RandomKernel> kernels = random_kernels(60, random, source);
    const std::vector<KernelSummary> summaries = summaries_of(source);
    const auto runtime = std::make_shared<detail::RuntimeState>(apart(1));
    int left = 10;
    int tightened = 0;
    for (std::size_t index = 0; index < kernels.size() && left > 0; ++index) {
        const Inspector& inspector = summaries[index].accesses.inspector;
        std::optional<Trial> trial =
            inspector.code.empty() ? std::nullopt : Trial::of(kernels[index], random);
        if (!trial) continue;
        --left;
        const bool is_compact = left % 2 == 0;
        const Override form(tuning::largest_inlined_inspector, is_compact ? 0 : mebibyte);
        const auto table = std::make_unique<detail::BufferState>(
            runtime, detail::type_of<int>(), RandomKernel::table_size, trial->inputs.table.data());
        Call call = trial->call(summaries[index]);
        const Inference proved = infer_best_cut(call, trial->inputs.shape);
        detail::InspectedLaunch launch{summaries[index], call, proved.footprint.shape, {}, {DeviceId(0)}};
        for (const std::uint32_t parameter : inspector.index_buffers)
            launch.indices.push_back(parameter == 3 ? table.get() : nullptr);
        const InspectedSets sets = inspect(*runtime, launch, *inspector_for(*runtime, launch, true)).sets;
        ASSERT_FALSE(sets.by_access.empty()) << kernels[index].source();
        call.inspected = &sets;
        const Inference inspected = infer_best_cut(call, sets.shape);
        for (int round = 0; round < 8; ++round)
            ASSERT_EQ(fault_in(*trial, inspected, random), "")
                << kernels[index].source() << trial->describe();
        const auto size_of = [](const Inference& inference) {
            Bytes total = 0;
            for (const Use& use : inference.footprint.uses) total += use.extent.bytes({0, 1}).size();
            return total;
        };
        tightened += size_of(inspected) < size_of(proved) ? 1 : 0;
    }
    EXPECT_GE(tightened, 3);
}

/// Launches each trial on the same buffers. Returns the elements of `out`, with zeros where work-items race,
/// then those of `bins`, and then the hits in order.
std::vector<int> run_trials(const Runtime& runtime, const Kernel& kernel, std::span<const Trial> trials,
                            std::size_t& devices) {
    const std::vector<int> start = counting<int>(std::ranges::max(trials, {}, &Trial::elements).elements);
    const Buffer<int> out(runtime, start);
    const Buffer<int> in(runtime, start);
    const Buffer<int> bins(runtime, start.size());
    Buffer<int> table(runtime, RandomKernel::table_size);
    const Buffer<int> hits(runtime, RandomKernel::hits_size);
    std::set<std::size_t> raced;
    for (const Trial& trial : trials) {
        const Shape& shape = trial.inputs.shape;
        const auto [x, y, z] = shape.global;
        const auto [lx, ly, lz] = shape.local;
        const auto [ox, oy, oz] = shape.offset;
        const std::array ranges{Range(x).local(lx).offset(ox), Range(x, y).local(lx, ly).offset(ox, oy),
                                Range(x, y, z).local(lx, ly, lz).offset(ox, oy, oz)};
        const auto [a, b, n] = trial.inputs.numbers;
        std::ranges::copy(trial.inputs.table, table.overwrite().begin());
        devices = devices_used(
            kernel(ranges.at(shape.dimensions - 1), out, in, bins, table, hits, a, b, n, trial.base).wait());
        std::map<std::size_t, Sizes> writers;
        for (const Event& event : trial.events) {
            if (event.parameter() == 0 &&
                writers.try_emplace(trial.position(event), event.item).first->second != event.item)
                raced.insert(trial.position(event));
        }
    }
    std::vector<int> result = contents(out);
    for (const std::size_t position : raced) result[position] = 0;
    std::ranges::copy(bins.read(), std::back_inserter(result));
    std::vector<int> ids = contents(hits);
    ids.resize(ids.front() < RandomKernel::hits_size ? ids.size() : 1);
    std::sort(ids.begin() + 1, ids.end());
    std::ranges::copy(ids, std::back_inserter(result));
    return result;
}

TEST(RandomKernels, GiveTheSameSplitAsWhole) {
    const Override any_size(tuning::least_inspected, 0);
    std::mt19937 random = seeded();
    std::string source;
    const std::vector<RandomKernel> kernels = random_kernels(14, random, source);
    Options never = apart(1);
    never.split = Split::never;
    const Runtime single(never);
    const Program whole = single.build(source);
    const Program split = clones().build(source);

    int shared = 0;
    for (std::size_t index = 0; index < kernels.size(); ++index) {
        std::optional<Trial> trial;
        for (int attempt = 0; attempt < 20 && (!trial || !trial->inputs.shape.uniform()); ++attempt)
            trial = Trial::of(kernels[index], random);
        if (!trial) continue;
        // The second launch differs from the first only in what the table holds.
        RandomKernel::Inputs changed = trial->inputs;
        std::ranges::shuffle(changed.table, random);
        std::vector trials{*trial};
        if (std::optional<Trial> next = Trial::of(kernels[index], changed))
            trials.push_back(std::move(*next));
        const std::string name = fmt::format("k{}", index);
        std::size_t devices = 0;
        const std::vector<int> expected = run_trials(single, whole.kernel(name), trials, devices);
        ASSERT_EQ(run_trials(clones(), split.kernel(name), trials, devices), expected)
            << kernels[index].source() << trial->describe();
        shared += devices > 1 ? 1 : 0;
    }
    EXPECT_GT(shared, 7);
}

}  // namespace
}  // namespace chorus::test

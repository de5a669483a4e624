/// Random programs on random machines, against plain arrays.
#include "base/threads.hpp"
#include "support/checks.hpp"
#include "support/rig.hpp"

#include <cstring>
#include <random>

namespace chorus::test {
namespace {

using Word = Rig::Word;

class Dice {
public:
    explicit Dice(std::uint64_t seed) : engine_(seed) {}
    std::uint64_t between(std::uint64_t least, std::uint64_t most) {
        return least + engine_() % (most - least + 1);
    }
    bool one_in(std::uint64_t odds) { return between(1, odds) == 1; }

private:
    std::mt19937_64 engine_;
};

constexpr std::uint64_t most_words = 3000;

/// These follow from the draws that have been made, so that a seed keeps its program.
void add_features(std::vector<Spec>& specs) {
    for (Spec& spec : specs) {
        if (specs.front().jitter >= 3 && spec.jitter >= 1) spec.peer_rate = 1e11;
        if (specs.back().jitter >= 2 && !spec.traits.zero_copy)
            spec.joins = spec.traits.memory.pins_in_place = true;
        spec.traits.overlaps_kernels = spec.joins && spec.traits.overlaps;
        if (spec.jitter == 2) spec.traits.memory.pinning_domain = 1;
        if (spec.traits.memory.capacity % 2 == 1) spec.traits.memory.page = window_alignment;
        spec.traits.memory.reaches_host = spec.traits.memory.capacity % 3 == 0;
        if (spec.jitter == 4 && spec.traits.zero_copy) spec.traits.zero_copy_line = 64;
    }
}

Rig any_rig(Dice& dice, Rig::Mode mode, const std::function<void(std::vector<Spec>&, Policy&)>& spoil = {}) {
    std::vector<Spec> specs(dice.between(1, 8));
    Policy policy{
        dice.one_in(2) ? Split::always : Split::automatic, {}, dice.one_in(3) ? dice.between(64, 4000) : 0};
    const bool fixed = dice.one_in(4);
    for (Spec& spec : specs) {
        const double speed = real(dice.between(1, 20));
        spec = dice.one_in(4) ? processor(speed)
                              : card(speed, dice.one_in(3) ? gibibyte : dice.between(1500, 12 * most_words));
        if (dice.one_in(3))
            spec.traits.memory.largest_block =
                std::min(spec.traits.memory.capacity, dice.between(1000, 4 * most_words));
        spec.traits.overlaps = spec.traits.overlaps && !dice.one_in(3);
        spec.traits.memory.shares_blocks = spec.traits.zero_copy || !spec.traits.overlaps || dice.one_in(2);
        spec.traits.link.upload_rate = spec.traits.link.download_rate = dice.one_in(2) ? 2e7 : 2e10;
        spec.jitter = real(dice.between(0, 5));
        if (fixed) policy.shares.push_back(real(dice.between(1, 9)));
    }
    add_features(specs);
    if (spoil) spoil(specs, policy);
    return {dice.one_in(3) ? specs : unlike(specs), mode, policy};
}

/// Under even seeds, private copies of any size are made on the devices.
Override<Bytes> place_private_copies(std::uint64_t seed) {
    return {tuning::least_compared_on_device, seed % 2 == 0 ? 0 : tuning::least_compared_on_device};
}

class Model {
public:
    Model(Rig& rig, std::uint64_t seed, Seconds per_item)
        : rig_(rig), dice_(seed), uses_rows_(seed % 2 == 0) {
        for (Mirror& mirror : mirrors_) mirror = new_buffer();
        for (Rig::Kernel& kernel : kernels_) {
            kernel = rig.kernel(per_item * real(dice_.between(0, 10)));
            kernel.may_be_replayed = true;
        }
    }

    /// Since each kernel's last timed launch.
    std::uint64_t replayed() const {
        std::uint64_t count = 0;
        rig_.engine().inspect([&] {
            for (const Rig::Kernel& kernel : kernels_) count += kernel.profile->replayed;
        });
        return count;
    }

    void play(int moves) {
        constexpr std::array choices{&Model::update,  &Model::stencil,   &Model::stencil, &Model::gather,
                                     &Model::reverse, &Model::alternate, &Model::count,   &Model::scramble,
                                     &Model::read,    &Model::edit,      &Model::fill,    &Model::copy,
                                     &Model::relay,   &Model::replace,   &Model::columns, &Model::scatter,
                                     &Model::maximise};
        for (int move = 0; move < moves && !testing::Test::HasFailure(); ++move) {
            const std::size_t first = dice_.between(0, 3);
            const auto choice = choices.at(dice_.between(0, choices.size() - 1));
            attempt(
                [&] { (this->*choice)(mirrors_.at(first), mirrors_.at((first + dice_.between(1, 3)) % 4)); });
        }
        if (!uses_rows_) attempt([&] { chain(mirrors_[0], mirrors_[1]); });
        attempt([&] { rig_.engine().wait_for_all(); });
        for (const Mirror& mirror : mirrors_)
            attempt(
                [&] { EXPECT_TRUE(std::ranges::equal(rig_.host(mirror.id, Access::read), mirror.words)); });
    }

    std::vector<std::string> errors;
    int launches() const { return launches_; }

private:
    struct Mirror {
        BufferId id = 0;
        std::vector<Word> words;
    };

    /// Gives an element of the kernel's argument number 0 or 1.
    using At = std::function<Word&(std::size_t argument, std::uint64_t index)>;
    using Body = std::function<void(const At&, std::uint64_t item)>;

    template <class Action>
    void attempt(Action action) {
        try {
            action();
        } catch (const Error& error) {
            errors.emplace_back(error.what());
        }
    }

    Mirror new_buffer() {
        const std::uint64_t size = dice_.between(200, most_words);
        return {rig_.buffer(size, dice_.one_in(2)), std::vector<Word>(size)};
    }

    Word any_word() { return static_cast<Word>(dice_.between(0, UINT32_MAX)); }

    Elements any_part(std::uint64_t size) {
        const std::uint64_t begin = dice_.one_in(2) ? 0 : dice_.between(0, size - 1);
        return {begin, dice_.one_in(2) ? size : dice_.between(begin + 1, size)};
    }

    /// Runs `body` for each of `items` on the devices, and on the mirrors unless no device has room.
    void launch(std::size_t kind, Elements items, std::array<Mirror*, 2> mirrors,
                const std::vector<Rig::Argument>& arguments, const Body& body) {
        Shape shape = line_of(items.end - items.begin, dice_.between(12, 40));
        shape.offset[0] = items.begin;
        Rig::Kernel& kernel = kernels_.at(kind);
        kernel.code.body = [body](const SimulatedChunk& chunk) {
            const At at = [&](std::size_t argument, std::uint64_t index) -> Word& {
                return chunk.at<Word>(argument, index);
            };
            for (std::uint64_t item = chunk.ids.begin[0]; item < chunk.ids.end[0]; ++item) body(at, item);
        };
        const At at = [&](std::size_t argument, std::uint64_t index) -> Word& {
            return mirrors.at(argument)->words.at(index);
        };
        for (std::uint64_t times = dice_.one_in(4) ? 4 : 1;
             times > 0 && rig_.launch(kernel, shape, arguments); --times) {
            for (std::uint64_t item = items.begin; item < items.end; ++item) body(at, item);
            ++launches_;
        }
    }

    void update(Mirror& a, Mirror& /*b*/) {
        launch(0, any_part(a.words.size()), {&a}, {{a.id, Access::update, each()}},
               [salt = any_word()](const At& at, std::uint64_t i) {
                   if ((i + salt) % 3 != 0) at(0, i) = at(0, i) * 5 + salt;
               });
    }

    void stencil(Mirror& a, Mirror& b) {
        const std::uint64_t size = std::min(a.words.size(), b.words.size());
        const std::uint64_t halo = dice_.between(0, 50);
        launch(1, any_part(size), {&a, &b},
               {{a.id, Access::read, each().halo(halo)}, {b.id, Access::overwrite, each()}},
               [=](const At& at, std::uint64_t i) {
                   at(1, i) =
                       at(0, saturating_subtract(i, halo)) * 3 + at(0, std::min(size - 1, i + halo)) + 1;
               });
    }

    void gather(Mirror& a, Mirror& b) {
        launch(2, any_part(b.words.size()), {&a, &b},
               {{a.id, Access::read, all()}, {b.id, Access::update, each()}},
               [size = a.words.size()](const At& at, std::uint64_t i) {
                   at(1, i) += at(0, (i * 7919 + at(1, i)) % size);
               });
    }

    void reverse(Mirror& a, Mirror& b) {
        const std::uint64_t size = std::min(a.words.size(), b.words.size());
        const Footprint mirrored = by_chunk([=](const Chunk& chunk) {
            return Elements{size - chunk.end[0], size - chunk.begin[0]};
        });
        launch(3, any_part(size), {&a, &b},
               {{a.id, Access::read, each()}, {b.id, Access::overwrite, mirrored}},
               [=](const At& at, std::uint64_t i) { at(1, size - 1 - i) = at(0, i) ^ 0x55U; });
    }

    /// Red-black, through two arguments for one buffer.
    void alternate(Mirror& a, Mirror& /*b*/) {
        launch(4, {1, a.words.size() - 1}, {&a, &a},
               {{a.id, Access::read, each().halo(1)}, {a.id, Access::update, each()}},
               [colour = dice_.between(0, 1)](const At& at, std::uint64_t i) {
                   if (i % 2 == colour) at(1, i) += at(0, i - 1) * 3 + at(0, i + 1);
               });
    }

    void count(Mirror& a, Mirror& b) {
        const auto sum = std::make_shared<detail::Combiner>(detail::Combiner{
            std::vector<std::byte>(sizeof(Word)),
            [](std::byte* into, const std::byte* from, std::size_t bytes) {
                for (std::size_t i = 0; i < bytes / sizeof(Word); ++i)
                    reinterpret_cast<Word*>(into)[i] += reinterpret_cast<const Word*>(from)[i];
            }});
        launch(5, any_part(a.words.size()), {&a, &b},
               {{a.id, Access::read, each()}, {b.id, Access::accumulate, all(), sum}},
               [size = b.words.size()](const At& at, std::uint64_t i) { ++at(1, (at(0, i) + i) % size); });
    }

    /// Each item has a column of a matrix, so chunks touch strided boxes.
    void columns(Mirror& a, Mirror& b) {
        const std::uint64_t size = std::min(a.words.size(), b.words.size());
        const std::uint64_t height = dice_.between(2, 9);
        const std::uint64_t pitch = size / height;
        const auto sweep = [=](const Shape& shape) {
            const auto bytes = [](std::uint64_t words) {
                return static_cast<std::int64_t>(words * sizeof(Word));
            };
            return Sweep{shape.whole(),
                         bytes(shape.local[0]),
                         bytes(shape.offset[0]),
                         bytes(shape.offset[0] + shape.local[0]),
                         0,
                         bytes(shape.offset[0] + shape.global[0]),
                         {{pitch * sizeof(Word), height}},
                         {0, size * sizeof(Word)}};
        };
        const bool keeps = dice_.one_in(2);
        launch(7, any_part(pitch), {&a, &b},
               {{a.id, Access::read, all(), nullptr, sweep},
                {b.id, keeps ? Access::update : Access::overwrite, all(), nullptr, sweep}},
               [=](const At& at, std::uint64_t i) {
                   for (std::uint64_t cell = i; cell < height * pitch; cell += pitch)
                       at(1, cell) = at(0, cell) * 7 + (keeps ? at(1, cell) : 1);
               });
    }

    /// Each item changes an element of its own, but no footprint says which.
    void scatter(Mirror& a, Mirror& b) {
        const std::uint64_t size = b.words.size();
        const bool stays_near = uses_rows_ && size % 2 == 0;
        launch(8, any_part(std::min(a.words.size(), size)), {&a, &b},
               {{a.id, Access::read, each()},
                {b.id,
                 Access::merge,
                 stays_near ? each().halo(7) : all(),
                 nullptr,
                 {},
                 {sizeof(Word), sizeof(Word), ByteRange{0, size * sizeof(Word)}}}},
               [=](const At& at, std::uint64_t i) {
                   at(1, stays_near ? ((i ^ 5U) < size ? i ^ 5U : i) : i * 7919 % size) += at(0, i) % 3;
               });
    }

    void maximise(Mirror& a, Mirror& b) {
        const Merging merging{sizeof(Word), sizeof(Word), ByteRange{0, b.words.size() * sizeof(Word)},
                              Reduction::unsigned_max};
        launch(
            9, any_part(a.words.size()), {&a, &b},
            {{a.id, Access::read, each()}, {b.id, Access::accumulate, fixed(20, 50), nullptr, {}, merging}},
            [](const At& at, std::uint64_t i) {
                at(1, 20 + i % 50) = std::max(at(1, 20 + i % 50), at(0, i));
            });
    }

    /// Stencils in a row, through buffers that are freed on the way.
    void chain(Mirror& a, Mirror& b) {
        Mirror last = new_buffer();
        stencil(a, last);
        for (std::uint64_t left = dice_.between(0, 3); left > 0; --left) {
            Mirror next = new_buffer();
            stencil(last, next);
            if (dice_.one_in(2)) stencil(next, last);
            rig_.engine().remove_buffer(std::exchange(last, std::move(next)).id);
        }
        stencil(last, b);
        rig_.engine().remove_buffer(last.id);
    }

    /// It cannot be split.
    void scramble(Mirror& a, Mirror& /*b*/) {
        launch(6, {0, 100}, {&a}, {{a.id, Access::update, all()}},
               [size = a.words.size()](const At& at, std::uint64_t i) {
                   std::swap(at(0, i), at(0, i * 31 % size));
               });
    }

    void read(Mirror& a, Mirror& /*b*/) {
        const auto [begin, end] = any_part(a.words.size());
        EXPECT_TRUE(std::ranges::equal(rig_.host(a.id, Access::read, begin, end - begin),
                                       std::span(a.words).subspan(begin, end - begin)));
    }

    void edit(Mirror& a, Mirror& /*b*/) {
        const auto [begin, end] = any_part(a.words.size());
        const bool keeps = dice_.one_in(2);
        const std::span<Word> words =
            rig_.host(a.id, keeps ? Access::update : Access::overwrite, begin, end - begin);
        for (std::size_t i = 0; i < words.size(); i += keeps ? 2 : 1)
            words[i] = a.words[begin + i] = any_word();
    }

    void fill(Mirror& a, Mirror& /*b*/) {
        const auto [begin, end] = any_part(a.words.size());
        const Word value = any_word();
        const auto bytes = std::as_bytes(std::span(&value, 1));
        rig_.engine().fill(a.id, ByteRange{4 * begin, 4 * end},
                           std::make_shared<std::vector<std::byte>>(bytes.begin(), bytes.end()));
        std::ranges::fill(std::span(a.words).subspan(begin, end - begin), value);
    }

    /// Evenly spaced rows of this shape, somewhere in so many words.
    Box any_rows(std::uint64_t width, std::uint64_t rows, std::uint64_t words) {
        const std::uint64_t pitch = dice_.between(width, words / rows);
        const std::uint64_t first = dice_.between(0, words - pitch * rows);
        return {{4 * first, 4 * (first + width)}, rows, 4 * pitch};
    }

    static void copy_rows(const Mirror& a, const Box& from, Mirror& b, const Box& to) {
        for (std::uint64_t row = 0; row < from.rows; ++row)
            std::memcpy(&b.words[to.row(row).begin / 4], &a.words[from.row(row).begin / 4],
                        from.first.size());
    }

    std::pair<Box, Box> any_ends(const Mirror& a, const Mirror& b) {
        const std::uint64_t width = dice_.between(1, 4);
        const std::uint64_t rows = dice_.between(2, 50);
        return {any_rows(width, rows, a.words.size()), any_rows(width, rows, b.words.size())};
    }

    void copy(Mirror& a, Mirror& b) {
        if (uses_rows_ && dice_.one_in(2)) {
            const auto [from, to] = any_ends(a, b);
            rig_.engine().transfer({Transfer::Kind::copy, {{a.id, from, b.id, to}}}, nullptr);
            return copy_rows(a, from, b, to);
        }
        const bool within = dice_.one_in(4);
        Mirror& target = within ? a : b;
        const auto [begin, end] =
            any_part(within ? a.words.size() / 2 : std::min(a.words.size(), b.words.size()));
        const std::uint64_t to = dice_.between(within ? end : 0, target.words.size() - (end - begin));
        rig_.engine().copy(a.id, {4 * begin, 4 * end}, target.id, 4 * to);
        std::memcpy(&target.words[to], &a.words[begin], 4 * (end - begin));
    }

    /// Through memory of the program's, which the next such call uses again without waiting.
    void relay(Mirror& a, Mirror& b) {
        const auto [begin, end] = any_part(std::min({a.words.size(), b.words.size(), relayed_.size()}));
        const std::uint64_t to = dice_.between(0, b.words.size() - (end - begin));
        Box taken(ByteRange{4 * begin, 4 * end});
        Box landing = taken.at(4 * to);
        if (uses_rows_ && dice_.one_in(2)) std::tie(taken, landing) = any_ends(a, b);
        const Box between = Box(taken.first, taken.rows, taken.first.size())
                                .at(reinterpret_cast<std::uintptr_t>(relayed_.data()));
        Engine& engine = rig_.engine();
        struct Listener final : Observer {
            std::shared_ptr<std::atomic<bool>> failed = std::make_shared<std::atomic<bool>>();
            void finished(const Outcome& outcome) override { *failed = !outcome.error.empty(); }
        };
        auto listener = std::make_unique<Listener>();
        const auto failed = listener->failed;
        engine.transfer({Transfer::Kind::read, {{a.id, taken, engine.address_space(), between}}},
                        std::move(listener));
        if (*failed) return;
        engine.transfer({Transfer::Kind::write, {{engine.address_space(), between, b.id, landing}}}, nullptr);
        copy_rows(a, taken, b, landing);
    }

    void replace(Mirror& a, Mirror& /*b*/) {
        if (!dice_.one_in(3)) return;
        rig_.engine().remove_buffer(a.id);
        a = new_buffer();
    }

    Rig& rig_;
    Dice dice_;
    bool uses_rows_;
    std::array<Mirror, 4> mirrors_;
    std::array<Rig::Kernel, 10> kernels_;
    int launches_ = 0;
    std::vector<Word> relayed_ = std::vector<Word>(4096);
};

/// More seeds are a matter of --gtest_repeat with --gtest_shuffle.
std::uint64_t first_seed() {
    return std::uint64_t{1000} * shuffle_seed();
}

TEST(Model, AnyProgramOnAnyMachineGivesWhatPlainArraysGive) {
    int launches = 0;
    for (std::uint64_t seed = first_seed(); seed < first_seed() + 100 && !HasFailure(); ++seed) {
        SCOPED_TRACE(seed);
        const Override merges = place_private_copies(seed);
        Dice dice(seed);
        Rig rig = any_rig(dice, Rig::Mode::with_data);
        Model model(rig, seed, 5 * microsecond);
        model.play(60);
        EXPECT_THAT(model.errors, IsEmpty());
        launches += model.launches();
    }
    EXPECT_GT(launches, 3000);
}

TEST(Model, SoDoSeveralThreadsAtOnceOnRealWorkers) {
    for (std::uint64_t seed = first_seed(); seed < first_seed() + 8 && !HasFailure(); ++seed) {
        SCOPED_TRACE(seed);
        Dice dice(seed);
        Rig rig = any_rig(dice, Rig::Mode::threaded);
        in_parallel(3, [&](std::size_t thread) {
            Model model(rig, 3 * seed + thread, 0.05 * microsecond);
            model.play(40);
            EXPECT_THAT(model.errors, IsEmpty());
        });
    }
}

TEST(Model, SoDoesOneDeviceThatReplaysItsShortLaunchesUntilItFails) {
    const Override timed(tuning::first_timed_launches, 0);
    const Override busy(tuning::tasks_before_replay, 1);
    for (std::uint64_t seed = first_seed(); seed < first_seed() + 60 && !HasFailure(); ++seed) {
        SCOPED_TRACE(seed);
        const bool fails = seed % 3 == 0;
        const Rig::Mode mode = seed % 5 == 0 ? Rig::Mode::threaded : Rig::Mode::with_data;
        Spec spec = seed % 4 == 0 ? processor() : card();
        if (fails) spec.failing_command = 100 + 3 * (seed % 100);
        Rig rig({spec}, mode);
        Model model(rig, seed, 1e-10);
        model.play(200);
        EXPECT_THAT(model.errors, Each(HasSubstr(" failed: ")));
        EXPECT_TRUE(fails || model.errors.empty());
    }
}

TEST(Model, SoDoSeveralDevicesThatReplayTheirShares) {
    const Override timed(tuning::first_timed_launches, 0);
    const Override busy(tuning::tasks_before_replay, 1);
    std::uint64_t replayed = 0;
    for (std::uint64_t seed = first_seed(); seed < first_seed() + 30 && !HasFailure(); ++seed) {
        SCOPED_TRACE(seed);
        const bool fails = seed % 3 == 0;
        Dice dice(seed);
        Rig rig = any_rig(dice, seed % 5 == 0 ? Rig::Mode::threaded : Rig::Mode::with_data,
                          [&](std::vector<Spec>& specs, Policy& policy) {
                              policy.split = Split::always;
                              for (Spec& spec : specs)
                                  spec.traits.memory.capacity = spec.traits.memory.largest_block = gibibyte;
                              if (fails) specs.back().failing_command = dice.between(50, 400);
                          });
        Model model(rig, seed, 1e-10);
        model.play(150);
        EXPECT_THAT(model.errors, Each(HasSubstr(" failed: ")));
        EXPECT_TRUE(fails || model.errors.empty());
        if (rig.engine().devices().size() > 1) replayed += model.replayed();
    }
    EXPECT_GT(replayed, 100U);
}

/// Any command fails, is refused, blocks for a while or hangs. Whatever can be read afterwards is right.
void play_with_faults(std::uint64_t seed, Rig::Mode mode, int& with_errors) {
    SCOPED_TRACE(seed);
    const Override merges = place_private_copies(seed);
    Dice dice(seed);
    bool is_safe = false;
    Rig rig = any_rig(dice, mode, [&](std::vector<Spec>& specs, Policy& policy) {
        policy.keep_host_copy = dice.one_in(2);
        policy.deadline = mode != Rig::Mode::threaded && dice.one_in(2) ? 100 : 0;
        for (Spec& spec : specs) {
            spec.traits.memory.always_staged = policy.deadline > 0;
            spec.traits.zero_copy = spec.traits.zero_copy && !spec.traits.memory.always_staged;
            spec.traits.memory.reaches_host &= !spec.traits.memory.always_staged;
            (dice.one_in(2) ? spec.failing_command : spec.stalling_command) =
                dice.between(1, dice.one_in(2) ? 15 : 100);
            spec.stall = policy.deadline > 0 && !dice.one_in(3) ? real(dice.between(120, 400)) : millisecond;
            spec.refuses = seed % 4 == 0;
            spec.can_pin = dice.one_in(2);
        }
        is_safe = policy.keep_host_copy && !dice.one_in(4);
        if (is_safe) specs.at(dice.between(0, specs.size() - 1)) = card();
    });
    Model model(rig, seed, mode == Rig::Mode::threaded ? 0.05 * microsecond : 5 * microsecond);
    model.play(12);
    with_errors += model.errors.empty() ? 0 : 1;
    EXPECT_THAT(model.errors, Each(HasSubstr(" failed: ")));
    EXPECT_TRUE(!is_safe || model.errors.empty()) << model.errors.front();
}

TEST(Model, AnyFaultEndsInTheRightResultOrAClearError) {
    int with_errors = 0;
    // Rare interleavings: a refusal after a launch that runs again, an eviction by another launch, a failed
    // relay, a failure just after the host has read a launch's result.
    for (const std::uint64_t seed : {149U, 4087U, 5883U, 8231U, 11015U})
        play_with_faults(seed, Rig::Mode::with_data, with_errors);
    for (std::uint64_t seed = first_seed(); seed < first_seed() + 1000 && !HasFailure(); ++seed)
        play_with_faults(seed, Rig::Mode::with_data, with_errors);
    RecordProperty("schedules_with_errors", with_errors);
    EXPECT_THAT(with_errors, AllOf(testing::Gt(50), testing::Lt(600)));
}

TEST(Model, SoDoesOneOnRealWorkers) {
    int with_errors = 0;
    for (std::uint64_t seed = first_seed(); seed < first_seed() + 40 && !HasFailure(); ++seed)
        play_with_faults(seed, Rig::Mode::threaded, with_errors);
}

}  // namespace
}  // namespace chorus::test

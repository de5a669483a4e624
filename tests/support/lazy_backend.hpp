/// A backend that runs each command as late as it may, so an order that was not asked for is never kept by
/// luck.
#pragma once

#include <chorus/backend.hpp>
#include <chorus/reduce.hpp>
#include <cstring>
#include <mutex>
#include <numeric>
#include <utility>

namespace chorus::test {

using detail::Backend;

class LazyBackend final : public Backend {
public:
    LazyBackend(std::string type, std::size_t failing_command)
        : type_(std::move(type)), failing_(failing_command) {}

    Facts facts() const override {
        DeviceInfo info;
        info.name = info.type = type_;
        info.compute_units = 1;
        info.memory = info.largest_allocation = 1 << 22;
        info.largest_group = 64;
        return {info, {64, 64, 64}, 1};
    }

    std::shared_ptr<std::byte> allocate(std::size_t size, bool /*pinned*/) override {
        const auto bytes = std::make_shared<std::vector<std::byte>>(size);
        return {bytes, bytes->data()};
    }

    Started copy(const Order& order, std::byte* to, const std::byte* from, std::size_t size) override {
        return submit(order, [=] { std::memcpy(to, from, size); });
    }

    Started fill(const Order& order, std::byte* to, std::size_t size,
                 std::span<const std::byte> pattern) override {
        return submit(order, [=] {
            for (std::size_t at = 0; at < size; ++at) to[at] = pattern[at % pattern.size()];
        });
    }

    Started submit(const Order& order, std::function<void()> work) {
        const std::lock_guard lock(mutex_);
        const auto command = std::make_shared<Lazy>(mutex_);
        command->work = std::move(work);
        command->earlier.assign(order.after.begin(), order.after.end());
        if (last_.at(order.queue)) command->earlier.push_back(last_.at(order.queue));
        command->is_eager = order.queue != 0;
        return last_.at(order.queue) = command;
    }

    bool fails_now() { return ++launches_ == failing_; }

private:
    struct Lazy final : Pending {
        explicit Lazy(std::recursive_mutex& shared) : mutex(shared) {}

        /// Uploads hold back until they have been asked after several times, so the other queues overtake
        /// them.
        bool is_done() override { return is_eager || ++polls > 3; }
        void wait() override {
            const std::lock_guard lock(mutex);
            for (const Started& before : std::exchange(earlier, {})) before->wait();
            if (work) std::exchange(work, nullptr)();
        }
        std::optional<std::array<std::uint64_t, 2>> stamps() override { return std::nullopt; }

        std::recursive_mutex& mutex;
        std::function<void()> work;
        std::vector<Started> earlier;
        bool is_eager = false;
        int polls = 0;
    };

    std::string type_;
    std::size_t failing_;
    std::size_t launches_ = 0;
    std::recursive_mutex mutex_;
    std::array<Started, queues> last_;
};

class Smoother : public detail::BackendRuntime {
public:
    static constexpr std::size_t count = 20'000;

    explicit Smoother(std::size_t failing_launch)
        : BackendRuntime(
              {std::make_shared<LazyBackend>("gpu", failing_launch), std::make_shared<LazyBackend>("cpu", 0)},
              {.shares = {1, 1}, .piece_size = 8192, .cache = false, .keep_host_copy = failing_launch > 0}) {}

    explicit Smoother(std::shared_ptr<detail::RuntimeState> state) : BackendRuntime(std::move(state)) {}

    static unsigned smoothed(const unsigned* from, std::size_t at) {
        return 3 * from[at == 0 ? 0 : at - 1] + from[at + 1 < count ? at + 1 : at];
    }

    Launch step(const Buffer<unsigned>& from, const Buffer<unsigned>& to) const {
        constexpr detail::Type type = detail::type_of<unsigned>();
        static constexpr std::array<detail::BackendKernel::Pointee, 2> pointees{
            {{type, type, 1, true}, {type, type, 1, false}}};
        const detail::Declared in = reads(from, each().halo(1));
        const detail::Declared out = overwrites(to, each());
        return launch({"smooth", "", pointees, largest_group, start}, count,
                      std::array{detail::argument(in), detail::argument(out), detail::argument(count)});
    }

private:
    static std::uint64_t largest_group(Backend& /*backend*/) { return 64; }

    static Backend::Started start(Backend& backend, const Backend::Order& order,
                                  const detail::BackendKernel::Piece& piece) {
        auto& lazy = static_cast<LazyBackend&>(backend);
        return lazy.submit(order, [chunk = piece.chunk, in = piece.windows[0], out = piece.windows[1],
                                   fails = lazy.fails_now()] {
            if (fails) throw std::runtime_error("the card fell off the bus");
            const auto element = [](const detail::BackendKernel::Window& window,
                                    std::size_t at) -> unsigned& {
                return reinterpret_cast<unsigned*>(window.start)[at - window.bias / sizeof(unsigned)];
            };
            for (std::size_t at = chunk.begin[0]; at < chunk.end[0]; ++at)
                element(out, at) =
                    3 * element(in, at == 0 ? 0 : at - 1) + element(in, at + 1 < count ? at + 1 : at);
        });
    }
};

}  // namespace chorus::test

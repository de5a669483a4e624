/// An unmodified program must start as quickly as it does natively, and most of its kernels never gain from a
/// split. So its source is compiled in tiers, as a JIT compiler's is:
///
/// 1. As written, for the first lead device. This is the one build that the first launch waits for.
/// 2. Analysed and rewritten, for all lead devices. Launches can then be split, and overlap with their
/// transfers.
/// 3. The same for the minor devices too, which are opened only now.
///
/// A later tier is built in the background, once the time lost without it has reached its cost. With several
/// lead cards the second starts at once. A launch that an earlier tier cannot run, as for want of memory,
/// waits for the next. Each tier is a ProgramState that never changes, so launches in flight are not
/// disturbed. Thread-safe.
#pragma once

#include "runtime/background_build.hpp"
#include "runtime/kernel_state.hpp"
#include "sched/forgone_gain.hpp"

namespace chorus::detail {

/// Reads the headers that a unit includes into `unit.headers`, so that it no longer depends on their files.
/// Returns the preprocessed text, or none if the preprocessor has failed.
std::optional<std::string> keep_headers(RuntimeState& runtime, Source& unit);

class TieredProgram {
public:
    /// One kernel through all tiers.
    class Kernel {
    public:
        explicit Kernel(KernelState& in_first_tier) : first(in_first_tier), current_(&in_first_tier) {}
        /// What the program is told about the kernel comes from here, and so never changes.
        KernelState& first;

    private:
        friend class TieredProgram;
        std::atomic<KernelState*> current_;
    };

    enum class Origin : std::uint8_t {
        source,  ///< Its headers are still on disk.
        binary,  ///< It is a binary or compiled objects, and holds its headers. An earlier run may have saved
                 ///< its build.
    };

    /// Builds the first tier. Throws BuildError if the source does not build.
    TieredProgram(std::shared_ptr<RuntimeState> runtime, Source source, Origin origin);
    TieredProgram(const TieredProgram&) = delete;
    TieredProgram& operator=(const TieredProgram&) = delete;
    ~TieredProgram();

    const ProgramState& first_tier() const { return *first_; }
    /// With the headers that it included.
    const Source& source() const { return *source_; }
    /// Null if there is no such kernel.
    Kernel* kernel(std::string_view name);

    /// Prepares a launch in the best tier that can run it, and returns that tier's kernel too. `operands` is
    /// called for each attempt.
    std::pair<KernelState*, LaunchRequest> prepare(Kernel& kernel, const Invocation& call,
                                                   absl::FunctionRef<Operands()> operands);

    /// Gives a prepared launch its inspected spec. One that fits no device of its tier even then is prepared
    /// again in a later tier. Returns the kernel that it ends up with.
    KernelState& inspect(Kernel& kernel, KernelState& prepared_in, const Invocation& call,
                         LaunchRequest& request);

    /// What the finished launches lost. It outlives the program, and is guarded by the engine's lock.
    struct Account {
        ForgoneGain lost;
        Seconds rewriting_cost = tuning::least_rewriting_cost;
        Seconds minor_device_cost = tuning::least_minor_device_cost;
        std::atomic<bool> is_due = false;  ///< A loss has reached its cost.

        void add(std::span<const DeviceTraits> devices, Seconds busy, Seconds transfers);
    };
    /// Null once the last tier has been built.
    std::shared_ptr<Account> account() const { return is_final_ ? nullptr : account_; }

    /// Waits for a build that has begun, and moves the kernels to it.
    void await_builds();

    /// Saves the vendor's binary, so that the program's own binary loads as quickly as it would natively.
    void save_build() const;

private:
    enum class Tier : std::uint8_t { as_written, leads, all };

    std::optional<DeviceId> device_for_first_tier() const;
    void start_as_written(DeviceId device, Origin origin);
    void start_analyzed(Tier tier);
    std::string key_of(std::string_view entry) const;
    bool save(const DeviceBuild& build) const;
    Seconds cold_build_time() const;
    BuildPlan plan_for(Tier tier) const;

    // These need `mutex_`.
    void start(Tier tier);
    void advance(const Range& range);
    void await_several_leads();
    bool install_pending();
    bool advance_now();
    std::pair<KernelState*, LaunchRequest> prepare_in(KernelState& state, Invocation call, Operands operands,
                                                      bool is_last_resort) const;

    const std::shared_ptr<RuntimeState> runtime_;
    const Tier last_tier_;
    std::shared_ptr<const Source> source_;
    const ProgramState* first_ = nullptr;
    std::map<std::string, Kernel, std::less<>> kernels_;
    const std::shared_ptr<Account> account_ = std::make_shared<Account>();
    std::atomic<bool> is_final_ = false;
    std::atomic<bool> has_pending_ = false;

    std::mutex mutex_;
    std::vector<std::unique_ptr<ProgramState>> tiers_;
    Tier tier_ = Tier::as_written;  ///< Of the last attempt, which may be pending or have failed.
    std::shared_ptr<BackgroundBuild> pending_;
    Seconds build_time_ = 0;  ///< Of the first tier.
    bool may_wait_ = false;   ///< The next large launch may wait for the pending build.
};

}  // namespace chorus::detail

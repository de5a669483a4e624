/// A loop is the launches that work on one connected set of buffers. They run split, in the proportions of
/// one set of weights, or all on one device, and that is chosen for a whole step at a time.
///
/// No exact repetition is looked for, so waits, swapped or new buffers, changed scalars and rare branches do
/// no harm. A *step* is as many launches as the longest distance at which a kernel has lately recurred.
#pragma once

#include "sched/cost_model.hpp"
#include "sched/performance_model.hpp"
#include "sched/ski_rental.hpp"

#include <map>
#include <memory>
#include <optional>

namespace chorus {

class Loop {
public:
    /// How the launches run. It never changes, so a decision that was made for it stays good.
    struct Choice {
        std::vector<double> weights;  ///< By device, adding up to 1. On one device: those of the best split.
        std::optional<DeviceId> device;  ///< None for a split.
        // Of a step, when this choice replaced another.
        Seconds time_before = 0;
        Seconds time_expected = 0;
    };

    struct Launch {
        const StepCost& cost;
        const std::shared_ptr<PerformanceModel>& model;
        double items;
        /// How many launches ago this kernel last ran in the loop. 0 if it has not.
        std::uint64_t recurrence;
    };

    Loop(std::span<const DeviceTraits> devices, std::shared_ptr<const Choice> choice, bool must_split)
        : devices_(devices), choice_(std::move(choice)), must_split_(must_split), step_(devices.size()) {}

    /// A loop for a copy of this one's data. It starts as this one runs now, and any change must repay its
    /// price.
    std::shared_ptr<Loop> make_loop_for_copy() const;

    const std::shared_ptr<const Choice>& choice() const { return choice_; }
    void choose(Choice choice);

    std::uint64_t launches() const { return launches_; }
    /// Changes at the end of each step.
    std::uint64_t step_number() const { return step_began_; }
    /// On the fastest device, over the last step.
    Seconds mean_launch_time() const { return last_step_weight_ / real(period()); }
    /// The *lead* is the loop's heaviest kernel. It keeps the loop's timings, so that they outlast the run.
    bool is_led_by(const PerformanceModel& model) const { return lead_.model.get() == &model; }

    /// Counts bytes that would have to follow if the choice changed. Each buffer is to be counted once in a
    /// step.
    void add_resident(double bytes) { resident_ += bytes; }
    /// Counts a launch before it runs. If that ends a step, the choice may change.
    void add(const Launch& launch);
    /// Counts a launch whose cost is not known.
    void add_unknown() { ++launches_; }

    /// Keeps the prologue up to date. Call before `add` or `add_unknown`, if the launch has a choice of
    /// devices.
    void note_kernel(const std::shared_ptr<PerformanceModel>& model, double items, bool recurs);
    /// A launch has joined the other loop to this one.
    void absorb(Loop& other) { prologue_.merge(other.prologue_); }

    /// Counts the time of a launch that has run under the present choice.
    void learn(const PerformanceModel& model, double items, Seconds elapsed);
    /// Call in place of `learn` if the launch's time is not what the choice usually gives.
    void discard_sample() { sample_.reset(); }

    /// Set when a launch has joined this loop to another. The pointer is weak, or a program that makes a
    /// buffer in each round would leave an endless chain.
    std::weak_ptr<Loop> absorbed_by;
    std::vector<Seconds> load;  ///< Of its latest launch, by device.
    std::uint64_t in_flight = 0;
    Seconds last_finish = 0;

private:
    struct Lead {
        std::shared_ptr<PerformanceModel> model;
        Seconds weight = 0;
        double items = 0;  ///< In this step.
    };

    /// It begins and ends after a launch of the lead, so that it holds whole steps.
    struct Sample {
        std::uint64_t launches = 0;
        double lead_items = 0;
        Seconds elapsed = 0;
        Seconds longest = 0;  ///< Between two launches' ends.
    };

    std::uint64_t period() const { return std::max<std::uint64_t>({1, period_, last_period_}); }
    PerformanceModel::Timing& timing_of(const Choice& choice) const;
    Seconds predicted(const Choice& choice) const;
    Seconds price(const Choice& next) const;
    bool is_whole_step() const;
    Seconds time_of_step() const;
    Seconds expected(const Choice& choice, Seconds current) const;
    void equalize_within_classes(std::vector<double>& weights) const;
    void end_step();
    void inform_prologue();

    std::span<const DeviceTraits> devices_;
    std::shared_ptr<const Choice> choice_;
    bool must_split_;
    bool starts_on_host_ = true;  ///< Its data does, so its first launch may choose any devices for free.
    bool is_on_trial_ = false;  ///< The choice was made against the prediction, and stays until it is timed.
    SkiRental rental_;
    std::uint64_t launches_ = 0;

    // The step so far, and what is kept of the one before.
    StepCost step_;
    std::uint64_t step_began_ = 0;
    std::uint64_t period_ = 0;
    std::uint64_t last_period_ = 0;
    bool has_recurred_ = false;
    double resident_ = 0;
    Lead lead_;
    Lead heaviest_;  ///< Of this step. It takes the lead only if it is much heavier, or noise would swap the
                     ///< two.
    Seconds last_step_weight_ = 0;

    /// The *prologue*: the kernels that ran before any kernel recurred, and have not run since. They decide
    /// where the data starts, so they must know next time how the loop has turned out. Each has its number of
    /// work-items.
    std::map<std::shared_ptr<PerformanceModel>, double> prologue_;

    std::uint64_t finished_ = 0;  ///< Launches since the choice was made.
    std::optional<Sample> sample_;
};

}  // namespace chorus

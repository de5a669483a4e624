#include "sched/loop.hpp"

namespace chorus {

std::shared_ptr<Loop> Loop::make_loop_for_copy() const {
    auto loop = std::make_shared<Loop>(devices_, choice_, must_split_);
    loop->starts_on_host_ = false;
    return loop;
}

void Loop::choose(Choice choice) {
    choice_ = std::make_shared<const Choice>(std::move(choice));
    finished_ = 0;
    sample_.reset();
}

PerformanceModel::Timing& Loop::timing_of(const Choice& choice) const {
    auto& timings = lead_.model->loop_times;
    return choice.device ? timings[devices_[*choice.device].device_class] : timings.back();
}

Seconds Loop::predicted(const Choice& choice) const {
    return choice.device ? step_.alone[*choice.device] : step_.split(choice.weights);
}

/// The devices that lose data send it at the same time, and then those that gain it receive it.
Seconds Loop::price(const Choice& next) const {
    const auto share = [](const Choice& choice, DeviceId device) {
        return !choice.device ? choice.weights[device] : *choice.device == device ? 1.0 : 0.0;
    };
    Seconds out = 0;
    Seconds in = 0;
    for (DeviceId device = 0; device < devices_.size(); ++device) {
        if (devices_[device].zero_copy) continue;
        const double gained = resident_ * (share(next, device) - share(*choice_, device));
        out = std::max(out, -gained / devices_[device].link.download_rate);
        in = std::max(in, gained / devices_[device].link.upload_rate);
    }
    return out + in;
}

/// Timings are of whole steps, so they say nothing of one that a heavy launch has cut short, or that has
/// ended before all of its kernels were known.
bool Loop::is_whole_step() const {
    return 2 * (launches_ - step_began_) > std::max(period(), lead_.model->last_loop.period);
}

/// A stall must not move the data, so a quicker timing counts before the next one has borne it out.
Seconds Loop::time_of_step() const {
    const PerformanceModel::Timing& timing = timing_of(*choice_);
    if (!timing.is_trusted() || !is_whole_step()) return predicted(*choice_);
    return (timing.outlier > 0 ? std::min(timing.mean, timing.outlier) : timing.mean) * lead_.items;
}

/// A choice that has not been timed is expected to go as predicted, so a loop that does badly tries it. What
/// slows a single device is taken to slow all. Devices may also slow each other, so one alone is given the
/// benefit of the doubt once a trial is affordable. A timing expires in the same way.
Seconds Loop::expected(const Choice& choice, Seconds current) const {
    const PerformanceModel::Timing& timing = timing_of(choice);
    if (&timing == &timing_of(*choice_)) {
        const double ratio = predicted(choice) / predicted(*choice_);
        // An idle device's timings are stale, so one of the same class only seems a little faster.
        return choice.device && ratio * tuning::outlier_factor > 1 ? current * std::max(ratio, 1.0)
                                                                   : current * ratio;
    }
    if (!is_whole_step()) return predicted(choice);
    const Seconds unexplained = choice_->device ? std::max(0.0, current - predicted(*choice_)) : 0;
    const Seconds modelled = predicted(choice) + (choice.device ? 0 : unexplained);
    const Seconds likely = timing.is_trusted() ? timing.mean * lead_.items : modelled;
    const Seconds trial =
        4 * std::max(current, tuning::shortest_sample) * std::max(likely / current - 1, tuning::least_gain) +
        2 * price(choice) + tuning::least_move_price;
    const double patience = timing.is_trusted() ? tuning::retrial_patience : tuning::first_trial_patience;
    if (lead_.model->spent - timing.measured_at < patience * trial) return likely;
    return std::min(likely, choice_->device ? modelled : modelled / tuning::outlier_factor);
}

/// Gives devices of one class equal weights, unless their speeds are far apart. While a loop runs on one
/// device, small differences between them come only from stale timings and from other loops' passing work.
void Loop::equalize_within_classes(std::vector<double>& weights) const {
    const std::vector<double> unequal = weights;
    for (DeviceId device = 0; device < weights.size(); ++device) {
        double sum = 0;
        double alike = 0;
        for (DeviceId other = 0; other < weights.size(); ++other) {
            const auto [faster, slower] = std::minmax(step_.slope[device], step_.slope[other]);
            if (devices_[other].device_class != devices_[device].device_class ||
                slower > tuning::outlier_factor * faster)
                continue;
            sum += unequal[other];
            ++alike;
        }
        weights[device] = sum / alike;
    }
    const double total = std::reduce(weights.begin(), weights.end());
    for (double& weight : weights) weight /= total;
}

void Loop::add(const Launch& launch) {
    const Seconds weight = std::ranges::min(launch.cost.alone);
    step_.add(launch.cost);
    period_ = std::max(period_, std::min(launch.recurrence, tuning::longest_step));
    if (!heaviest_.model || (launch.model != heaviest_.model && weight > heaviest_.weight))
        heaviest_ = {launch.model};
    for (Lead* const one : {&lead_, &heaviest_}) {
        if (one->model != launch.model) continue;
        one->weight = std::max(one->weight, weight);
        one->items += launch.items;
    }
    // One kernel by itself may promise what its loop does not keep. So a loop that runs as it did last time
    // is given a whole step before it is judged.
    PerformanceModel::LastLoop& last = launch.model->last_loop;
    const bool is_as_last_time =
        last.period > 1 && last.is_split == !choice_->device && launches_ < last.period;
    if (is_as_last_time) period_ = std::max(period_, last.period);
    has_recurred_ = has_recurred_ || launch.recurrence > 0;
    // A launch that outweighs the whole last step must not wait for this one to end.
    if (++launches_ - step_began_ >= period() || (weight > 2 * last_step_weight_ && !is_as_last_time))
        end_step();
    if (has_recurred_ && last_period_ > 0) last = {last_period_, !choice_->device};
    if (has_recurred_ && step_began_ == launches_) inform_prologue();
}

void Loop::note_kernel(const std::shared_ptr<PerformanceModel>& model, double items, bool recurs) {
    if (recurs) prologue_.erase(model);
    if (!recurs && !has_recurred_) prologue_.emplace(model, items);
}

/// Records in each kernel of the prologue whether the loop is split, so that the next run starts that way. A
/// kernel that is long enough to repay a split by itself is not held to one device. The recorded period is at
/// least 2, since with 1 the next loop would be judged by its first kernel alone.
void Loop::inform_prologue() {
    for (const auto& [model, items] : prologue_) {
        const Seconds time = std::ranges::max(model->rates, {}, &Estimate::mean).mean * items;
        const bool follows = !choice_->device || time < tuning::least_move_price;
        model->last_loop = {follows ? std::max<std::uint64_t>(2, last_period_) : 0, !choice_->device};
    }
}

void Loop::end_step() {
    if (!lead_.model || heaviest_.weight > 2 * lead_.weight) {
        lead_ = heaviest_;
        sample_.reset();
        is_on_trial_ = false;
    }
    const Seconds current = time_of_step();
    Choice best{step_.level(must_split_), std::nullopt};
    if (choice_->device) equalize_within_classes(best.weights);
    // A split must gain clearly.
    Seconds least = expected(best, current) * (must_split_ ? 1 : 1 + tuning::least_gain);
    // Among single devices, the one that did most of the latest launch wins a tie, since it has that data.
    const auto busiest = static_cast<std::size_t>(std::ranges::max_element(load) - load.begin());
    for (std::size_t turn = 0; turn < devices_.size() && !must_split_; ++turn) {
        const DeviceId device((busiest + turn) % devices_.size());
        const Choice alone{{}, device};
        if (const Seconds time = expected(alone, current); time < least)
            std::tie(best.device, least) = std::pair(device, time);
    }

    const bool is_first = launches_ == 1 && starts_on_host_;
    // A new loop is likely to be joined to others, and that costs least if they are on the same device.
    if (is_first && choice_->device &&
        (!best.device || devices_[*best.device].device_class == devices_[*choice_->device].device_class) &&
        predicted(*choice_) - predicted(best) < tuning::short_launch)
        best.device = choice_->device;
    if (best.device) equalize_within_classes(best.weights);
    const bool stays_alone = best.device && best.device == choice_->device;
    is_on_trial_ = is_on_trial_ && !timing_of(*choice_).is_trusted();
    if (is_first) {
        choose(std::move(best));
    } else if (stays_alone && distance(best.weights, choice_->weights) > tuning::device_class_tolerance) {
        // The costs are linear only near the present weights, so a full move could swing for ever.
        std::ranges::transform(best.weights, choice_->weights, best.weights.begin(),
                               [](double a, double b) { return (a + b) / 2; });
        choose(std::move(best));
    } else if (!stays_alone && !is_on_trial_ &&
               rental_.is_due(current, expected(best, current), price(best) + tuning::least_move_price)) {
        is_on_trial_ = best.device && predicted(best) >= current;
        best.time_before = current;
        best.time_expected = expected(best, current);
        timing_of(best) = {{}, lead_.model->spent};
        choose(std::move(best));
    }

    last_step_weight_ = std::ranges::min(step_.alone);
    lead_ = {std::move(lead_.model)};
    heaviest_ = {};
    last_period_ = std::exchange(period_, 0);
    step_began_ = launches_;
    step_.clear();
    resident_ = 0;
}

void Loop::learn(const PerformanceModel& model, double items, Seconds elapsed) {
    if (sample_) {
        ++sample_->launches;
        sample_->elapsed += elapsed;
        sample_->longest = std::max(sample_->longest, elapsed);
    }
    if (++finished_ < period() || !is_led_by(model)) return;  // the first step moves the data
    if (sample_) {
        sample_->lead_items += items;
        const Seconds of_bursts =
            in_flight == 0 ? 0 : std::min(tuning::least_timings * sample_->longest, 2 * tuning::look_ahead);
        if (sample_->launches < period() || sample_->elapsed < std::max(tuning::shortest_sample, of_bursts))
            return;
        PerformanceModel::Timing& timing = timing_of(*choice_);
        const unsigned count = timing.count;
        timing.add_timing(sample_->elapsed / sample_->lead_items);
        // An estimate that starts again means that the work or the machine has changed.
        for (PerformanceModel::Timing& other : lead_.model->loop_times) {
            if (timing.count < count && &other != &timing) other = {{}, model.spent};
        }
        timing.measured_at = model.spent;
    }
    sample_ = Sample();
}

}  // namespace chorus
